"""The service that times a plain benchmark."""

import functools
import gc
import resource
from typing import Any, cast

from benchsys.kinds.plain.finishing import Rest, awaiting, finish, finishing, loop
from benchsys.kinds.plain.job import Benchmark, PlainImpl
from benchsys.kinds.plain.subject import Subject
from benchsys.measure.clocks import Call, WallClock, each_of_many
from benchsys.measure.heap import shift_heap, shift_objects
from benchsys.measure.timer import Block, Timer
from benchsys.spec.metrics import SECONDS
from benchsys.worker.forking import own_children
from benchsys.worker.services import Timing
from benchsys.worker.serving import before_ending


class PlainTiming(Timing):
    _steps: tuple[Rest, ...] | None = None
    _layout = 0

    def start(self, layout: int) -> None:
        self._layout = layout
        super().start(layout)

    def timer(self) -> Timer:
        job, impl = cast(Benchmark, self.job), cast(PlainImpl, self.impl)
        self._subject, self._clock = Subject(job, impl, self.values), WallClock()
        before_ending(self._subject.tear_down)
        shift_heap()
        shift_objects(self._layout)
        self._subject.set_up()
        self._block = Block(self._run, self._clock, self._to_profile)
        return Timer({SECONDS: [self._block]})

    def _run(self, count: int) -> tuple[float, Any]:
        if self._steps is None:
            self._first_call()
            return 0.0, None
        collecting = gc.isenabled()
        if count == 1:  # a long call, or the one before a block: each starts from the same state
            gc.collect()
        gc.enable() if self._subject.job.gc else gc.disable()
        try:
            return self._time(count, self._steps)
        finally:
            gc.enable() if collecting else gc.disable()

    def _to_profile(self) -> Call:
        gc.enable() if self._subject.job.gc else gc.disable()
        return finishing(self._subject.prepare(), self._steps or ())

    def _first_call(self) -> None:
        """It is never timed, and tells how the others are to be."""
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        _, self._steps = finish(self._subject.prepare()(), keep=False)
        if own_children() or resource.getrusage(resource.RUSAGE_CHILDREN) != ended:
            self._clock = WallClock(discounts=False)  # what takes the core is the call's own work

    def _time(self, count: int, steps: tuple[Rest, ...]) -> tuple[float, Any]:
        subject = self._subject
        if subject.fresh:
            each = self._clock.each if count == 1 else each_of_many
            return each(lambda: finishing(subject.prepare(), steps), count)
        if steps != (Rest.AWAIT,):
            return self._clock.block(finishing(subject.prepare(), steps), count)
        block = functools.partial(loop().run_until_complete, awaiting(subject.prepare(), count))
        seconds, result = self._clock.block(block, 1)
        return seconds / count, result

    def verify(self) -> str:
        subject, result = self._subject, self._block.last
        if subject.job.check and {Rest.ITERATE, Rest.ITERATE_ASYNC} & set(self._steps or ()):
            result, _ = finish(subject.prepare()())  # timed calls keep no items
        fault = subject.fault(result)
        return fault and f"the check passed at first, but failed after the timed calls: {fault}"
