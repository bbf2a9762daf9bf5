"""The service that checks a plain benchmark, and measures its memory."""

import contextlib
import gc
import time
import tracemalloc
from typing import cast

from benchsys.errors import UsageError
from benchsys.kinds.plain.arguments import asks_for_input
from benchsys.kinds.plain.finishing import Rest, finish, finishing
from benchsys.kinds.plain.inputs import has_changed, state_of, used_up
from benchsys.kinds.plain.job import Benchmark, PlainImpl
from benchsys.kinds.plain.metrics import METRICS, PEAK, RATES, RESIDENT
from benchsys.kinds.plain.subject import Subject
from benchsys.spec.result import UNCHECKED, Result, Status
from benchsys.spec.tracebacks import explain
from benchsys.worker.services import CaseService
from benchsys.worker.serving import announce, before_ending

_FEWEST_CALLS, _MOST_CALLS, _SECONDS = 2, 1000, 0.05
_TRACED_CALLS = 2
_TRACED_BELOW = 1.0  # CPU seconds a call; tracing can make it thirty times as slow
_CHANGES = "the call changes its input, so later calls may have other work to do: see fresh="
_ACCEPTS_ALL = "the check also accepts a meaningless object in place of the result"


class Check(CaseService):
    def run(self) -> Result:
        subject = Subject(cast(Benchmark, self.job), cast(PlainImpl, self.impl), self.values)
        before_ending(subject.tear_down)
        announce("in its set-up")
        subject.set_up()
        announce("while being checked")
        result = self._check(subject)
        if result.status is Status.PASS:
            announce("in its tear-down")
            subject.tear_down()
        return result

    def _check(self, subject: Subject) -> Result:
        call = subject.prepare()
        metrics = {rate: n for name, rate in RATES.items() if (n := subject.amount(name))}
        before = None if subject.fresh else state_of(subject.made)
        resident, start = self.device.watch_memory(), time.process_time()
        result, steps = finish(call())
        seconds, calls = time.process_time() - start, 1
        if (grown := resident()) and not {Rest.ITERATE, Rest.ITERATE_ASYNC} & set(steps):
            metrics[RESIDENT] = grown  # an iterator's items were kept, which timed calls do not
        if not subject.fresh and used_up(subject.made):
            raise UsageError("the call uses up the set-up's generator: make one in fresh= instead")
        caveats = [_CHANGES] if not subject.fresh and has_changed(subject.made, before) else []
        start = time.perf_counter()
        while not (fault := subject.fault(result)):
            late = time.perf_counter() - start > _SECONDS
            if calls >= (_FEWEST_CALLS if late else _MOST_CALLS):
                break
            result, calls = None, calls + 1
            try:
                result, own = finish(subject.prepare()())
            except Exception as error:
                if caveats:
                    raise UsageError(f"on call {calls:,}, {explain(error)}\n{_CHANGES}") from error
                raise
            if own != steps:
                raise UsageError(f"call {calls} returns another kind of result than the first did")
        if fault:
            which = "" if calls == 1 else f" on call {calls:,}, after the earlier ones passed"
            message = "\n".join([f"the check failed{which}: {fault}", *caveats])
            return Result(self.case, Status.WRONG, message)
        blind = (_ACCEPTS_ALL,) if result is not None and self._accepts_all(subject) else ()
        del result
        if seconds < _TRACED_BELOW:
            metrics |= _traced_peak(subject, steps)
        caveats += [] if subject.job.check else [UNCHECKED]
        return Result(
            self.case,
            Status.PASS,
            metrics=metrics,
            tried=("the job's check, on repeated calls",) if subject.job.check else (),
            notes=(*caveats, *blind, *(step.value for step in steps)),
            caveats=tuple(caveats),
            blind=blind,
        )

    def _accepts_all(self, subject: Subject) -> bool:
        """A check that is given the input may well judge that alone."""
        if subject.job.check is None or asks_for_input(subject.job.check, 1, self.values):
            return False
        with contextlib.suppress(UsageError):
            return not subject.fault(object())
        return False


def _traced_peak(subject: Subject, steps: tuple[Rest, ...]) -> dict[str, float]:
    """Nothing if the calls disagree, as those with threads can: that would raise false alarms."""
    announce("while its memory was traced")
    peaks = []
    for _ in range(_TRACED_CALLS):
        call = finishing(subject.prepare(), steps)
        gc.collect()
        tracemalloc.start()
        call()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    steady = max(peaks) - min(peaks) <= METRICS[PEAK].least_change(min(peaks), 0) / 2
    return {PEAK: min(peaks)} if steady else {}
