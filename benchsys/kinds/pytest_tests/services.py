"""Running one test in a child: once for its verdict, and again in each round."""

import functools
import itertools
import math
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pytest

from benchsys.errors import BenchsysError, SkipError
from benchsys.kinds.pytest_tests.job import PytestJob
from benchsys.kinds.pytest_tests.outcomes import Verdict
from benchsys.kinds.pytest_tests.stand_in import FIXTURE
from benchsys.measure.clocks import Call, Clock, WallClock
from benchsys.measure.heap import shift_heap, shift_objects
from benchsys.measure.profile import Portion
from benchsys.measure.timer import Block, Timer
from benchsys.spec.case import fingerprint
from benchsys.spec.metrics import SECONDS, MetricSpec
from benchsys.spec.result import Result, Status
from benchsys.worker.forking import own_children
from benchsys.worker.services import CaseService, Timing
from benchsys.worker.serving import Nested, announce, before_ending

_CHECK_CALLS, _CHECK_SECONDS = 5, 0.05  # a test may look at `stats`, and the first call is cold
_RERUN_SECONDS = 0.003  # of a pedantic test's rounds, in each turn


class _TestService(CaseService):
    """It is also the `Measuring` of the test's fixture."""

    job: PytestJob

    @functools.cached_property
    def test(self) -> pytest.Function:
        if (test := self.job.tests.get(fingerprint(self.case.params))) is None:
            raise BenchsysError(f"pytest no longer collects {self.case.label}: do its ids vary?")
        return test

    def run_test(self, last: bool) -> Verdict:
        return self.job.session.run(self.test, self, self.folder, last)

    def clock(self, call: Call) -> Clock:
        """If the test has started processes, what takes the core from it may be its own work."""
        ended = any(resource.getrusage(resource.RUSAGE_CHILDREN))
        return WallClock(discounts=not (ended or own_children()))

    def repeat(self, call: Call) -> tuple[list[float], Any]:
        seconds, clock = list[float](), self.clock(call)
        while len(seconds) < _CHECK_CALLS and sum(seconds) < _CHECK_SECONDS:
            each, result = clock.block(call, 1)
            seconds.append(each)
        return seconds[1:] or seconds, result

    def follow(self, rounds: Iterator[float]) -> list[float]:
        return list(rounds)


class CheckTest(_TestService):
    def run(self) -> Result:
        announce("while the test ran")
        verdict, fixture = self.run_test(last=True), self.test.stash.get(FIXTURE, None)
        print(f"\n{verdict.account}")
        case = replace(self.case, known=verdict.known)
        if verdict.status is not Status.PASS:
            return Result(case, verdict.status, verdict.message, cause=verdict.cause)
        if fixture is None or fixture.stats is None:
            return Result(self.case, Status.SKIPPED, "the test passes, but times nothing")
        specs = dict.fromkeys(numbers := fixture.numbers(), MetricSpec())
        return Result(case, Status.PASS, metrics=numbers, specs=specs)


class TimeTest(_TestService, Timing):
    """The test stands still in `benchmark(...)` during the turns, so all it has set up holds.

    `pedantic` allows only so many calls after a set-up. Such a test is run anew for each turn.
    """

    _blocks: Callable[[], Block] | None = None
    _block: Block | None = None
    _answer: Callable[[], None] | None = None
    _mark: Call | None = None
    _wanted = _layout = 0

    def start(self, layout: int) -> None:
        self._layout = layout
        super().start(layout)

    def timer(self) -> Timer:
        if self._blocks is None:
            raise Nested(self._run_with_turns, last=self.verify.__name__)
        self._block = self._blocks()
        return Timer({SECONDS: [self._block]})

    def portions(self, mark: Call) -> dict[str, Portion]:
        """Of a whole run of a pedantic test, only the last call of its target counts."""
        found = super().portions(mark)
        if not isinstance(self._block, _Reruns):
            return found
        self._mark = mark
        return {SECONDS: found[SECONDS]._replace(parts=slice(-2, -1))}

    def clock(self, call: Call) -> Clock:
        return _MarkingClock(self._mark) if self._mark else super().clock(call)

    def _run_with_turns(self, answer: Callable[[], None]) -> str:
        """Returns what is wrong, as `verify` would."""
        before_ending(self.job.session.tear_down)
        shift_heap()
        shift_objects(self._layout)
        self._answer = answer
        verdict = self.run_test(last=False)
        if pedantic := self._blocks is not None and self._answer is not None:
            answer()
        if self._blocks is None or (verdict.status is Status.ERROR and not pedantic):
            raise _untimed(verdict)
        wrong = verdict.status is Status.WRONG and not pedantic
        return f"after repeated calls: {verdict.message}" if wrong else ""

    def repeat(self, call: Call) -> tuple[list[float], Any]:
        answer, self._answer = self._answer, None
        self._blocks = functools.partial(self._repeating, call)
        assert answer, "the test used `pedantic` before, and no longer does"
        answer()
        if self._block is None or self._block.each == math.inf:  # no turn was taken
            pytest.skip()
        return [self._block.each], self._block.last

    def _repeating(self, call: Call) -> Block:
        call()  # it may start processes, which decides the clock
        return Block.repeating(self.clock(call), call)

    def follow(self, rounds: Iterator[float]) -> list[float]:
        self._blocks = lambda: _Reruns(self._rerun, self.device.clock())
        start, seconds = time.perf_counter(), list(itertools.islice(rounds, self._wanted))
        if seconds:
            self._rounds = statistics.median(seconds), (time.perf_counter() - start) / len(seconds)
        pytest.skip()  # the rest of the test expects every round, and the check has run it

    def _rerun(self, count: int) -> tuple[float, float]:
        """The seconds of a call, and those of a round with its set-up."""
        self._wanted, self._rounds = count, (0.0, 0.0)
        verdict = self.run_test(last=False)
        if not self._rounds[1]:
            raise _untimed(verdict)
        return self._rounds


class _MarkingClock(WallClock):
    def __init__(self, mark: Call) -> None:
        super().__init__()
        self._mark = mark

    def block(self, call: Call, count: int) -> tuple[float, Any]:
        def marked() -> Any:
            self._mark()
            result = call()
            self._mark()
            return result

        return super().block(marked, count)


class _Reruns(Block):
    """Its `each` is the time of a round, and decides how many rounds a run of the test makes."""

    def warm_up(self) -> float:
        self.each = float(self._run(1)[1])
        if self._count > 1:
            self.each = float(self._run(self._count)[1])
        return self.each

    def time(self) -> float:
        return self._run(self._count)[0]

    @property
    def _count(self) -> int:
        return max(1, round(_RERUN_SECONDS / self.each))


def _untimed(verdict: Verdict) -> Exception:
    print(verdict.account)
    if verdict.status.failed:
        return BenchsysError(f"when it was run again to be timed: {verdict.message}")
    return SkipError(verdict.message or "it timed nothing when it was run again")
