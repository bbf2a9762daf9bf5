"""Timing a whole step, and its parts."""

import contextlib
import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from benchsys.kinds.training.base import TrainingService
from benchsys.kinds.training.metrics import PARTS
from benchsys.measure.clocks import Call
from benchsys.measure.heap import shift_heap
from benchsys.measure.profile import Portion
from benchsys.measure.timer import Block, Timer
from benchsys.spec.metrics import SECONDS
from benchsys.worker.services import Timing

_TIMED_BATCHES = 3
_SPANS_OF_PARTS = slice(0, -1, 2), slice(1, None, 2), slice(-1, None)


class TrainingTiming(TrainingService, Timing):
    """Every timed step starts from the same weights, so that none meets a diverged model."""

    def timer(self) -> Timer:
        shift_heap()
        self._subject, self._clock = self.subject(self.trainer()), self.device.clock()
        self._rewind = self._subject.rewinder()
        batches = [self.batch(step) for step in range(_TIMED_BATCHES)]
        prepared = [functools.partial(self._prepared, batch) for batch in batches]
        self._blocks = [Block.preparing(self._clock, prepare) for prepare in prepared]
        self._for_parts = itertools.cycle(prepared)
        return Timer({SECONDS: self._blocks})

    def warm_up(self) -> dict[str, float]:
        self._last_parts = self._parts()
        return super().warm_up()

    def turn(self) -> dict[str, float]:
        """The parts come from a step of their own, since telling them apart stalls a device."""
        found = super().turn()
        if self._last_parts:  # a recorded graph has none
            self._last_parts = self._parts() or self._last_parts
        return found | self._last_parts

    def portions(self, mark: Call) -> dict[str, Portion]:
        """One step serves the whole and its parts, unless telling them apart stalls a device."""
        whole = super().portions(mark)[SECONDS]

        def marked(step: Call) -> Any:
            with _around_backward(mark):
                return step()

        parted = whole._replace(prepare=lambda: functools.partial(marked, whole.prepare()))
        parts = zip(PARTS, _SPANS_OF_PARTS, strict=True) if self._last_parts else ()
        found = {name: parted._replace(parts=own) for name, own in parts}
        return {SECONDS: parted if found and not self.device.asynchronous else whole, **found}

    def verify(self) -> str:
        losses = (float(block.last) for block in self._blocks if block.last is not None)
        return "" if all(map(math.isfinite, losses)) else "the loss of a timed step is not finite"

    def _prepared(self, batch: Any) -> Callable[[], Any]:
        self._rewind()
        return functools.partial(self._subject.step, self.put(batch))

    def _parts(self) -> dict[str, float]:
        """What precedes a backward pass is forward, and what follows the last is the optimizer."""
        marks: list[float] = []

        def mark() -> None:
            self.device.synchronize()
            marks.append(time.perf_counter())

        def marked() -> None:
            mark()
            step()
            mark()

        step = next(self._for_parts)()
        with _around_backward(mark):
            seconds, _ = self._clock.block(marked, 1)
        if len(marks) == 2:
            return {}
        spans = [end - start for start, end in itertools.pairwise(marks)]
        parts = (sum(spans[own]) for own in _SPANS_OF_PARTS)
        return {name: seconds * part / sum(spans) for name, part in zip(PARTS, parts, strict=True)}


@contextlib.contextmanager
def _around_backward(mark: Callable[[], None]) -> Iterator[None]:
    """`Tensor.backward` calls this function, whoever wrote the step."""
    original = torch.autograd.backward

    def backward(*args: Any, **kwargs: Any) -> None:
        torch.autograd.backward = original  # a reentrant checkpoint calls it too
        mark()
        original(*args, **kwargs)
        mark()
        torch.autograd.backward = marking

    eager: Any = torch.compiler.disable
    torch.autograd.backward = marking = eager(backward)
    try:
        yield
    finally:
        torch.autograd.backward = original
