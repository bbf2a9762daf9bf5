"""Giving a timed call values that it has never seen, in one input at a time."""

import ctypes
import functools
import itertools
import random
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from benchsys.check import probes
from benchsys.check.float8 import roundable
from benchsys.check.outputs import comparable, named
from benchsys.check.problem import Problem
from benchsys.kinds.kernel.passes import Passes
from benchsys.measure.clocks import Call

_SHRINK = 31 / 32  # half such a step still changes every bfloat16 value
_REDRAWN = 16  # one in so many whole numbers, so that the rest take the branches that they took
_SNAPSHOT_BYTES = 1 << 22


class NewValues:
    """It overwrites the arguments of the timed call, so it is for after the last turn.

    Floating-point values are only scaled a little. That keeps their order, signs and zeros, so
    honest work takes as long as before, even for a sort whose branches the processor has learnt.
    """

    def __init__(self, passes: Passes, from_files: bool) -> None:
        """Nothing is known of the whole numbers that a kernel takes `from_files`."""
        self.candidate, self.problem = passes.candidate, passes.references.problem
        self.originals, self._from_files = passes.probe.inputs, from_files
        self._tensors = [self.candidate.device.put(x) for x in self.originals]
        call = passes.forward()
        assert isinstance(call, functools.partial)
        self._call: functools.partial[Any] = call
        self._writes: list[tuple[Tensor, Tensor]] = []
        self._replacement: functools.partial[Any] | None = None
        self._unwritten = False
        self._heeds_writes: dict[int, bool] = {}
        self._steps = [itertools.count(1) for _ in self.originals]
        self._random = random.Random()  # a cache may outlive the process

    def choose(self, position: int) -> bool:
        """Choose what `prepare` will write. Returns whether that changes any argument."""
        if (values := self._new(position)) is None:
            return False
        self._tensors[position] = self.candidate.device.put(values)
        if self.candidate.in_place:
            return not torch.equal(values, self.originals[position])
        # Only what differs is taken over, or all that a kernel keeps of the rest would be lost.
        fresh = self.candidate.prepare(self._tensors).args
        pairs = [_differing(old, new) for old, new in zip(self._call.args, fresh, strict=True)]
        self._writes, self._unwritten = list(itertools.chain(*pairs)), True
        if self._writes and self.candidate.setup is not None:
            if position not in self._heeds_writes:
                self._heeds_writes[position] = self._try_writing()
                return self.choose(position)
            if not self._heeds_writes[position]:
                args = zip(self._call.args, fresh, pairs, strict=True)
                mixed = [new if differs else old for old, new, differs in args]
                self._replacement = functools.partial(
                    self._call.func, *mixed, **self._call.keywords
                )
                self._writes = []
                return True
        return bool(self._writes)

    def _try_writing(self) -> bool:
        """A kernel may count on nobody changing what its own setup has made."""
        before = snapshot(self.results(self._call()))
        try:
            return snapshot(self.results(self.prepare()())) != before
        except RuntimeError:  # a packed or expanded tensor cannot be written to
            return False

    def warm_up(self) -> None:
        """Make a call that leaves the values last chosen unseen."""
        if self.candidate.in_place:
            self.candidate.prepare([self.candidate.device.put(x, True) for x in self.originals])()
        else:
            self._call()

    def prepare(self) -> Call:
        """The call on the values last chosen. It does the same untimed work each time."""
        if self.candidate.in_place:
            self._call = self.candidate.prepare([x.clone() for x in self._tensors])
        self._call, self._replacement = self._replacement or self._call, None
        for old, new in self._writes:
            (old if self._unwritten else old.data).copy_(new)  # `data` leaves the version as it is
        self._unwritten = False
        return self._call

    def results(self, returned: Any) -> list[Tensor]:
        """The tensors that the last call may have written to."""
        self.candidate.device.synchronize()
        leaves = named([returned, self._call.args if self.candidate.in_place else None])
        return [y for y in leaves.values() if isinstance(y, Tensor)]

    def _new(self, position: int) -> Tensor | None:
        item, x = self.problem.inputs[position], self.originals[position]
        fixed = position in self.problem.fixed
        if roundable(x):
            if fixed and position:  # a constant, unless it is the main input
                return None
            factor: float = _SHRINK ** (next(self._steps[position]) + self._random.random() / 2)
            if item.range is None:
                return x * factor
            return (x * factor).add_(sum(item.range) / 2 * (1 - factor)).clamp_(*x.aminmax())
        if fixed or self._from_files:
            return None
        alone = Problem(torch.clone, (item,), self.problem.dtype, self._random.getrandbits(32))
        values, drawn = x.contiguous().clone(), probes.draw(alone, "normal").inputs[0]
        step = _REDRAWN if x.numel() > _REDRAWN**2 else 1
        values.view(-1)[::step] = drawn.view(-1)[::step]
        return values


def _differing(old: Any, new: Any) -> list[tuple[Tensor, Tensor]]:
    """The tensors within one argument that a new setup gave other values."""
    return [
        (x, y)
        for x, y in zip(named(old).values(), named(new).values(), strict=True)
        if isinstance(x, Tensor) and not torch.equal(comparable(x), comparable(y))
    ]


def snapshot(tensors: Iterable[Tensor]) -> list[bytes]:
    """The last bytes of each. Where it can, it calls no operator, which would let threads run."""
    found = []
    for y in tensors:
        if not (type(y) is Tensor and y.is_cpu and y.layout is torch.strided and y.is_contiguous()):
            y = plain_copy(y, torch.device("cpu"))
        size = min(y.nbytes, _SNAPSHOT_BYTES)
        found.append(ctypes.string_at(y.data_ptr() + y.nbytes - size, size))
    return found


def plain_copy(tensor: Tensor, device: torch.device | None = None) -> Tensor:
    """A subclass has to give its values up for this."""
    source = comparable(tensor).detach()
    copy = torch.empty(source.shape, dtype=source.dtype, device=device or source.device)
    copy.copy_(source)
    return copy
