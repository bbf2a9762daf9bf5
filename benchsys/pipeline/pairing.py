"""Which case of the base is which case of the head."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from benchsys.cluster.nodes import HardwareClass
from benchsys.pipeline.plan import Plan
from benchsys.spec.case import IDENTITY, Case, fingerprint
from benchsys.spec.result import Cause, Result, Status

_NOT_RUN = "not run, since the head has nothing to compare it with"

Planned = Case | Result
"""A case to run, or one whose result needs no worker."""


@dataclass(frozen=True)
class Match:
    hardware: str
    base: Planned | None
    head: Planned | None

    @property
    def case(self) -> Case:
        planned = self.head or self.base
        assert planned is not None
        return case_of(planned)

    @property
    def hardware_class(self) -> HardwareClass:
        return HardwareClass(self.case.device, self.hardware)

    def settled(self) -> tuple[Result | None, Result | None]:
        """Both results, if the head has nothing to run."""
        assert not isinstance(self.head, Case)
        if isinstance(self.base, Case):
            base = Result(self.base, Status.SKIPPED, _NOT_RUN, cause=Cause.NOT_RUN)
            return replace(base, hardware=self.hardware), self.head
        return self.base, self.head


def case_of(planned: Planned) -> Case:
    return planned if isinstance(planned, Case) else planned.case


def identity(case: Case, job: str) -> str:
    return fingerprint(job, case.choices, *(getattr(case, name) for name in IDENTITY))


def matches(base: Plan, head: Plan) -> list[Match]:
    """In the head's order. A case whose file no longer imports fails with that file's error."""
    heads = list(_planned(head))
    current = {case_of(planned).job for _, planned in heads}
    renamed = {
        former: case_of(planned).job
        for _, planned in heads
        for former in case_of(planned).former_names
        if former not in current
    }
    bases = {_key(hardware, planned, renamed): planned for hardware, planned in _planned(base)}
    found = []
    for hardware, planned in heads:
        twin = bases.pop(_key(hardware, planned, {}), None)
        found.append(Match(hardware, twin or _failure(base, hardware, planned), planned))
    found += [
        Match(hardware, planned, _failure(head, hardware, planned))
        for (hardware, _), planned in bases.items()
    ]
    with_cases = {match.case.file for match in found if not match.case.is_file}
    return [m for m in found if not m.case.is_file or m.case.file not in with_cases]


def _planned(plan: Plan) -> Iterator[tuple[str, Planned]]:
    every: list[tuple[str, Planned]] = [(r.hardware, r) for r in plan.settled]
    every += [(entry.hardware.name, case) for entry in plan.entries for case in entry.cases]
    return iter(sorted(every, key=lambda item: plan.order.get(case_of(item[1]).id, -1)))


def _key(hardware: str, planned: Planned, renamed: Mapping[str, str]) -> tuple[str, Any]:
    case = case_of(planned)
    return hardware, identity(case, renamed.get(case.job, case.job))


def _failure(other: Plan, hardware: str, planned: Planned) -> Result | None:
    case = case_of(planned)
    if isinstance(planned, Result) and planned.status is Status.SKIPPED:
        return None
    for result in other.settled:
        if result.case.is_file and result.case.file == case.file:
            return replace(result, case=case.unmarked(), hardware=hardware)
    return None
