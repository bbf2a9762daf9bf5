"""The one record that feeds the store and every report."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from benchsys.spec.case import Case


class Status(StrEnum):
    PASS = "pass"
    IMPRECISE = "imprecise"
    WRONG = "wrong"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    SKIPPED = "skipped"

    @property
    def failed(self) -> bool:
        return self not in (Status.PASS, Status.SKIPPED)

    @property
    def timed(self) -> bool:
        """Whether a kernel with this status is right enough for its time to mean something."""
        return self in (Status.PASS, Status.IMPRECISE)


@dataclass(frozen=True, slots=True)
class Shrunk:
    """The smallest case found that fails like a drawn one."""

    case_id: str
    params: dict[str, object]
    message: str


@dataclass(frozen=True, slots=True)
class Result:
    case: Case
    status: Status
    message: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    samples: dict[str, list[float]] = field(default_factory=dict)
    """For each timed metric, one value per process."""
    ran: tuple[str, ...] = ()
    """The primitives that really ran."""
    fallback: bool = False
    """Whether the primitive that the implementation expects is missing from `ran`."""
    tried: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    log: str = ""
    shrunk: Shrunk | None = None
    seed: int = 0
    hardware: str = ""
    node: str = ""
    id: int | None = None
    """The id in the store."""

    @property
    def excuse(self) -> str:
        """Why this failure is not a finding; empty if it is one, or is no failure."""
        if self.status is Status.IMPRECISE:
            return self.case.accepted or self.case.known
        return self.case.known if self.status.failed else ""

    @property
    def finding(self) -> bool:
        return self.status.failed and not self.excuse

    @property
    def now_passes(self) -> bool:
        """Whether a case that is marked as a known defect passed."""
        return self.status is Status.PASS and bool(self.case.known)


@dataclass(frozen=True, kw_only=True)
class Run:
    """What a set of results has in common."""

    project: str
    suite: str
    seed: int
    started: datetime
    id: int | None = None
    finished: datetime | None = None
    state: str = "running"
    planned: int = 0
    commit: str | None = None
    branch: str | None = None
    dirty: bool = False
    paths: tuple[str, ...] = ()
    """The job paths that the command named."""


def exit_code(results: Iterable[Result], finished: bool) -> int:
    results = list(results)
    if not finished or all(result.status is Status.SKIPPED for result in results):
        return 3
    return int(any(result.finding for result in results))
