"""Checking the commands of a point, each in a child of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from benchsys.kinds.command.metrics import CPU_SECONDS, METRICS, PEAK, sampled
from benchsys.kinds.kind import CheckOptions, JobKind
from benchsys.spec.case import Case
from benchsys.spec.metrics import SECONDS, SPEEDUP, MetricSpec
from benchsys.spec.result import Result
from benchsys.worker.calls import InChild
from benchsys.worker.child import ChildError
from benchsys.worker.phases import Phase
from benchsys.worker.slot import Slot

_SERVICES = "benchsys.kinds.command.services"
if TYPE_CHECKING:
    from benchsys.kinds.command import services
else:
    services = InChild(_SERVICES)


class CommandKind(JobKind[Result]):
    name, metrics, preload, needs_torch = "command", METRICS, (_SERVICES,), False
    timing = staticmethod(services.CommandService)
    not_profiled = "a command does its work in a process that benchsys cannot look into"
    paired_seconds = 0.2  # a run is noisier than a call, and a round begins with an untimed one

    def check(
        self, slot: Slot, cases: Sequence[Case], folder: Path, options: CheckOptions
    ) -> dict[str, Result]:
        return {case.impl: _check(slot, case, folder) for case in cases}

    def stored_spec(self, case: Case, metric: str, stored: MetricSpec) -> MetricSpec:
        return METRICS.get(metric) or sampled(stored)

    def columns(self, timed: bool) -> Sequence[str]:
        return (SECONDS, SPEEDUP, CPU_SECONDS, PEAK) if timed else (PEAK,)


def _check(slot: Slot, case: Case, folder: Path) -> Result:
    try:
        with (
            slot.case_child(services.CommandService, case, folder) as child,
            slot.phases.during(Phase.CHECKING),
        ):
            return child.timed.check()  # stopping the child would not stop the command
    except ChildError as error:
        return error.failure.of(case)
