"""The children that check the implementations of a training job."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from benchsys.kinds.kind import CheckOptions, JobKind
from benchsys.kinds.training import verdicts
from benchsys.kinds.training.job import REFERENCE
from benchsys.kinds.training.metrics import METRICS, PARTS
from benchsys.kinds.training.records import Record
from benchsys.spec.case import Case
from benchsys.spec.comparison import Row, Verdict
from benchsys.spec.metrics import SECONDS, SPEEDUP
from benchsys.spec.result import Failure, Result
from benchsys.worker.calls import InChild
from benchsys.worker.child import Child, ChildError
from benchsys.worker.confirming import confirmed
from benchsys.worker.phases import Phase
from benchsys.worker.schedules import Effort
from benchsys.worker.slot import Slot

_MODULES = [f"benchsys.kinds.training.{name}" for name in ("recording", "timing", "trial")]
if TYPE_CHECKING:
    from benchsys.kinds.training import recording, timing, trial
else:
    recording, timing, trial = map(InChild, _MODULES)

T = TypeVar("T")
_DISTURBED_CURVES = 3


class TrainingKind(JobKind[Result]):
    name, metrics, preload, scored = "training", METRICS, _MODULES, True
    timing = staticmethod(timing.TrainingTiming)
    paired_seconds = 0.3  # its processes cost more to start

    def check(
        self, slot: Slot, cases: Sequence[Case], folder: Path, options: CheckOptions
    ) -> Mapping[str, Result]:
        point = _Point(slot, cases, folder)
        return {case.impl: point.result(case) for case in cases}

    def effort(self, cases: Sequence[Case], usual: Effort) -> Effort:
        return usual.for_a_model()

    def size(self, cases: Sequence[Case]) -> float:
        return math.inf

    def compare(
        self, results: tuple[Result, Result], shards: Any, threshold: float
    ) -> Iterable[Row]:
        """A change to the model or the optimizer changes the reference too, and only shows here."""
        base, head = results
        before, after = base.metrics["loss"], head.metrics["loss"]
        progress = max(abs(r.metrics["first_loss"] - r.metrics["loss"]) for r in results)
        if abs(after - before) > max(progress / 2, threshold * abs(before)):
            verdict = Verdict.BROKEN if after > before else Verdict.FIXED
            message = (
                f"the same steps end at a loss of {after:.4g}, and at {before:.4g} on the base"
            )
            ratio = after / before if before > 0 else None
            excuse = head.case.known if verdict is Verdict.BROKEN else ""
            row = Row(base, head, verdict, "loss", ratio, message=message, excuse=excuse)
            yield replace(row, threshold=threshold)

    def columns(self, timed: bool) -> Sequence[str]:
        if timed:
            return "loss", SECONDS, SPEEDUP, *PARTS, "peak_memory_bytes"
        return "loss", "gradient_error", "update_error"


class _NoReferenceError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _Point:
    """What the reference is asked for is found once, and only if a case needs it."""

    def __init__(self, slot: Slot, cases: Sequence[Case], folder: Path) -> None:
        self._slot, self._folder = slot, folder
        self._reference = replace(cases[0], impl=REFERENCE)
        self._has_others = any(case.impl != REFERENCE for case in cases)
        self._asked: dict[object, Any] = {}

    def result(self, case: Case) -> Result:
        try:
            record = self._record(True)
            if case.impl == REFERENCE:
                return verdicts.of_reference(case, record)
            attempt = functools.partial(self._judged, case)
            found, note = confirmed(self._slot, attempt, lambda r: r.message * r.status.failed)
        except _NoReferenceError as error:
            failure = error.failure
            return failure.of(case) if case.impl == REFERENCE else failure.of_reference(case)
        return replace(found, notes=(*found.notes, note)) if note else found

    def _judged(self, case: Case) -> Result:
        def run(dropout: bool) -> verdicts.Run:
            record = self._record(dropout)
            with self._slot.case_child(trial.Trial, case, self._folder) as child:
                # With dropout off, it matters whether any randomness is left.
                self._steps(child, dropout, record.random or not dropout)
                return verdicts.Run(child.service.finish(), record, dropout)

        try:
            return verdicts.judged(
                case, run(True), lambda: run(False), self._closer, self._disturbed
            )
        except ChildError as error:
            return error.failure.of(case)

    def _record(self, dropout: bool) -> Record:
        def record(child: Child["recording.Recorder"]) -> Record:
            self._steps(child, dropout, self._has_others)
            return child.service.finish()

        return self._ask(dropout, record)

    def _closer(self, dropout: bool) -> Record:
        record = self._record(dropout)
        return self._ask(("closer", dropout), lambda c: c.service.look_closer(dropout, record))

    def _disturbed(self) -> list[list[float]]:
        def curves(child: Child["recording.Recorder"]) -> list[list[float]]:
            return [child.service.disturbed_losses(draw + 1) for draw in range(_DISTURBED_CURVES)]

        return self._ask("curves", curves)

    def _ask(self, key: object, question: Callable[[Child["recording.Recorder"]], T]) -> T:
        def attempt() -> T | Failure:
            try:
                with self._slot.case_child(
                    recording.Recorder, self._reference, self._folder
                ) as child:
                    child.allow(self._slot.setup_seconds)
                    return question(child)
            except ChildError as error:
                return error.failure

        if key not in self._asked:
            self._asked[key], _ = confirmed(
                self._slot,
                attempt,
                lambda found: found.message if isinstance(found, Failure) else "",
            )
        answer: T | Failure = self._asked[key]
        if isinstance(answer, Failure):
            raise _NoReferenceError(answer)
        return answer

    def _steps(
        self, child: "Child[recording.Recorder] | Child[trial.Trial]", dropout: bool, wanted: bool
    ) -> None:
        with self._slot.phases.during(Phase.PREPARING):
            steps = child.service.start(dropout, wanted)
        with self._slot.phases.during(Phase.CHECKING):
            for step in range(steps):
                if not child.service.advance(step):
                    break
                self._slot.share()
