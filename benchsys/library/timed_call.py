"""A function on copies of the caller's tensors, ready to be called again and again."""

import contextlib
import functools
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from benchsys.check import probes
from benchsys.check.candidate import no_leaf
from benchsys.check.gradients import backward_pass
from benchsys.check.outputs import named
from benchsys.check.problem import Problem
from benchsys.check.state import same_values
from benchsys.devices.device import Device
from benchsys.errors import UsageError
from benchsys.library.arguments import Arguments, copies_of, copy_of, is_plain
from benchsys.library.closures import held_by
from benchsys.measure.clocks import Call, Clock
from benchsys.measure.timer import Block
from benchsys.spec.binding import Function
from benchsys.spec.inputs import Input
from benchsys.spec.metrics import END_TO_END, SECONDS

_PAGE, _LINE = 4096, 64


class Inputs:
    """The copies that all the functions share, so that none has luckier addresses."""

    def __init__(self, arguments: Arguments, device: Device) -> None:
        self.arguments, self.device, self._random = arguments, device, random.Random()
        self.originals = arguments.tensors | self._drawn()
        self.move()

    def _drawn(self) -> dict[str, Tensor]:
        declared = {name: x for name, x in self.arguments.leaves.items() if isinstance(x, Input)}
        problem = Problem(print, tuple(declared.values()), given_names=tuple(declared))
        pairs = zip(declared.items(), probes.draw(problem, "normal").inputs, strict=True)
        return {name: self.device.put(x).requires_grad_(item.grad) for (name, item), x in pairs}

    def move(self) -> None:
        """To other addresses. The spacers move the outputs too."""
        self.shared: dict[str, Tensor] = {}
        self._spacers = [self._spacer()]
        self.shared = copies_of(self.originals, self._copy_after_a_spacer)
        self._spacers.append(self._spacer())

    def _spacer(self) -> Tensor:
        return self.device.allocate(self._random.randrange(_PAGE, 16 * _PAGE, _LINE))

    def _copy_after_a_spacer(self, x: Tensor) -> Tensor:
        self._spacers.append(self._spacer())
        return _copy(x)

    def fresh(self) -> dict[str, Tensor]:
        return copies_of(self.originals, _copy)


def _copy(x: Tensor) -> Tensor:
    copy = copy_of(x).requires_grad_(x.requires_grad)
    return copy if x.is_leaf else no_leaf(copy)


class TimedCall:
    def __init__(self, name: Any, function: Function, inputs: Inputs) -> None:
        """It makes the first call, which may compile."""
        self._name, self._function, self._inputs = name, function, inputs
        tensors = inputs.fresh()
        versions = _versions(tensors)
        with self.blamed():
            outputs = _tensors(self._on(tensors)())
        self.devices = {y.device for y in outputs}
        """Those of its results."""
        self.in_place = _versions(tensors) != versions or not all(
            same_values(x.detach(), inputs.originals[n].detach())  # a kernel may bypass versions
            for n, x in tensors.items()
            if is_plain(x)
        )

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            error.add_note(f"while timing {self._name!r}")
            raise

    def _on(self, tensors: dict[str, Tensor]) -> Call:
        args, kwargs = self._inputs.arguments.replaced(tensors)
        return functools.partial(self._function, *args, **kwargs)

    def blocks(self, device: Device, restores: bool, backward: bool) -> dict[str, Block]:
        """By metric, as in a kernel job. If it `restores`, every call gets fresh copies."""
        inputs = self._inputs
        tensors = inputs.fresh if restores else lambda: inputs.shared
        passes = {"": lambda: self._on(tensors())}
        if backward:
            weights = [
                x for x in held_by(self._function).all_tensors() if x.requires_grad and x.is_leaf
            ]
            passes["backward_"] = lambda: self._backward(tensors(), weights)

        def block(clock: Clock, prefix: str) -> Block:
            if restores or prefix:
                return Block.preparing(clock, passes[prefix])
            return Block(lambda count: clock.block(passes[prefix](), count), clock)

        blocks = {}
        with self.blamed():
            for prefix, typical in passes.items():
                blocks[prefix + SECONDS] = block(device.clock(typical), prefix)
                if device.asynchronous:
                    blocks[prefix + END_TO_END] = block(device.clock(), prefix)
        return blocks

    @torch.enable_grad()
    def _backward(self, tensors: dict[str, Tensor], weights: list[Tensor]) -> Call:
        """The forward pass is not timed."""
        leaves = [x for x in (*tensors.values(), *weights) if x.requires_grad]
        outputs = [y for y in _tensors(self._on(tensors)()) if y.requires_grad]
        if not (outputs and leaves):
            raise UsageError(f"backward=True, but no output of {self._name!r} has a gradient")
        return functools.partial(backward_pass(outputs, leaves), [*map(torch.randn_like, outputs)])


def _tensors(returned: Any) -> list[Tensor]:
    return [y for y in named(returned).values() if isinstance(y, Tensor)]


def _versions(tensors: dict[str, Tensor]) -> list[int]:
    return [x._version for x in tensors.values() if not x.is_inference()]
