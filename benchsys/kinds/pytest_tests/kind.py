"""A test is checked by running it, and timed from inside."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from benchsys.kinds.kind import CheckOptions, JobKind
from benchsys.kinds.pytest_tests.naming import KIND
from benchsys.spec.case import Case
from benchsys.spec.metrics import SECONDS, TIMES
from benchsys.spec.result import Result
from benchsys.worker.calls import InChild
from benchsys.worker.child import ChildError
from benchsys.worker.slot import Slot

if TYPE_CHECKING:
    from benchsys.kinds.pytest_tests import services
else:
    services = InChild("benchsys.kinds.pytest_tests.services")


class PytestKind(JobKind[Result]):
    """It has no `preload`, since only a file of tests may import pytest."""

    name, metrics, needs_torch, interpreters = KIND, TIMES, False, 7
    timing = staticmethod(services.TimeTest)

    def check(
        self, slot: Slot, cases: Sequence[Case], folder: Path, options: CheckOptions
    ) -> Mapping[str, Result]:
        (case,) = cases
        try:
            with slot.case_child(services.CheckTest, case, folder) as child:
                result = replace(child.service.run(), log=child.log)
        except ChildError as error:
            return {case.impl: error.failure.of(case)}
        result = result if result.status.failed else replace(result, log="")
        return {case.impl: result if options.known else replace(result, case=case)}

    def columns(self, timed: bool) -> Sequence[str]:
        return [SECONDS] if timed else []
