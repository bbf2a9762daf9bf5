"""A function on copies of the caller's tensors, ready to be called again and again."""

import contextlib
import functools
import inspect
import operator
import random
from collections.abc import Callable, Iterator
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from benchsys.check import probes
from benchsys.check.candidate import no_leaf
from benchsys.check.gradients import backward_pass
from benchsys.check.outputs import named
from benchsys.check.problem import Problem
from benchsys.check.state import same_values
from benchsys.devices.device import Device
from benchsys.errors import UsageError
from benchsys.library.arguments import Arguments
from benchsys.library.closures import Saved, held_by
from benchsys.library.tensors import copies_of, copy_of, is_plain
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
        self._inside_objects = Saved(held_by(*arguments.state.holders))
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

    def restore_objects(self) -> bool:
        """Whether a call had changed an argument that is passed as it is."""
        return self.arguments.state.restore() | bool(self._inside_objects.restore_values())

    def fresh(self) -> dict[str, Tensor]:
        self.restore_objects()
        return copies_of(self.originals, _copy)


def _copy(x: Tensor) -> Tensor:
    copy = copy_of(x).requires_grad_(x.requires_grad)
    return copy if x.is_leaf else no_leaf(copy)


class TimedCall:
    def __init__(self, name: Any, function: Function, inputs: Inputs) -> None:
        """It makes the first call, which may compile."""
        self._name, self._function, self._inputs = name, function, inputs
        tensors = inputs.fresh()
        versions, call = _versions(tensors), self._on(tensors)
        leaves = tree_leaves((call.args, call.keywords))
        with self.blamed():
            returned = call()
        _require_finished(name, returned)
        self.devices = {y.device for y in _tensors(returned)}
        """Those of its results."""
        after = tree_leaves((call.args, call.keywords))
        rearranged = len(after) != len(leaves) or any(map(operator.is_not, after, leaves))
        changed = inputs.restore_objects() or rearranged or _versions(tensors) != versions
        self.in_place = changed or not all(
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

    def _on(self, tensors: dict[str, Tensor]) -> functools.partial[Any]:
        args, kwargs = self._inputs.arguments.replaced(tensors)
        return functools.partial(self._function, *args, **kwargs)

    def blocks(self, device: Device, restores: bool, backward: bool) -> dict[str, Block]:
        """By metric, as in a kernel job. If it `restores`, every call gets fresh copies."""
        inputs = self._inputs
        tensors = inputs.fresh if restores else lambda: inputs.shared
        passes: dict[str, Callable[[], Call]] = {"": lambda: self._on(tensors())}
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


def _require_finished(name: Any, returned: Any) -> None:
    if inspect.iscoroutine(returned):
        returned.close()  # or Python would warn that it was never awaited
    if isinstance(returned, GeneratorType | CoroutineType | AsyncGeneratorType):
        raise UsageError(
            f"{name!r} returns a {type(returned).__name__}, whose work would not be timed: "
            "have the function run it to its end"
        )


def _tensors(returned: Any) -> list[Tensor]:
    return [y for y in named(returned).values() if isinstance(y, Tensor)]


def _versions(tensors: dict[str, Tensor]) -> list[int]:
    return [x._version for x in tensors.values() if not x.is_inference()]
