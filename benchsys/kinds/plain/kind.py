"""Plain benchmarks in the pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from benchsys.kinds.kind import CheckOptions, JobKind
from benchsys.kinds.plain.metrics import METRICS, PEAK, RATES
from benchsys.spec.case import Case
from benchsys.spec.metrics import SECONDS, SPEEDUP
from benchsys.spec.result import Result
from benchsys.worker.calls import InChild
from benchsys.worker.child import ChildError
from benchsys.worker.phases import Phase
from benchsys.worker.slot import Slot

_MODULES = "benchsys.kinds.plain.checking", "benchsys.kinds.plain.timing"
if TYPE_CHECKING:
    from benchsys.kinds.plain import checking
    from benchsys.kinds.plain import timing as rounds
else:
    checking, rounds = map(InChild, _MODULES)


class PlainKind(JobKind[Result]):
    name, metrics, preload, needs_torch = "benchmark", METRICS, _MODULES, False
    timing = staticmethod(rounds.PlainTiming)
    interpreters = 7  # one for each round of a comparison's first look

    def check(
        self, slot: Slot, cases: Sequence[Case], folder: Path, options: CheckOptions
    ) -> dict[str, Result]:
        return {case.impl: _check(slot, case, folder) for case in cases}

    def columns(self, timed: bool) -> Sequence[str]:
        return (SECONDS, SPEEDUP, *RATES.values(), PEAK) if timed else (PEAK,)


def _check(slot: Slot, case: Case, folder: Path) -> Result:
    try:
        with (
            slot.case_child(checking.Check, case, folder) as child,
            slot.phases.during(Phase.CHECKING),
        ):
            return replace(child.service.run(), log=child.log)
    except ChildError as error:
        return error.failure.of(case)
