"""The one record that feeds the store and every report."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from benchsys.spec.case import Case
from benchsys.spec.metrics import MetricSpec
from benchsys.spec.roofline import Counts, Place

UNCHECKED = "the job has no check, so its result was not judged"
"""The caveat of a pass that only says that the code ran."""
OF_OFF_ELEMENTS = "its errors are those of the elements that are off"
"""The note of a wrong kernel. Earlier releases stored its errors on normal input instead."""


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
        """Whether a case with this status is right enough for its time to mean something."""
        return self in (Status.PASS, Status.IMPRECISE)


class Cause(StrEnum):
    """What a failure is due to, if not to an exception in the implementation."""

    NOT_LOADED = "not loaded"
    """The job file does not import, or the case cannot be declared."""
    NO_REFERENCE = "no reference"
    NOT_RUN = "not run"
    """A comparison had nothing to hold it against."""
    REFUSED = "refused"
    """The job's code raised an exception at sizes that were drawn near its grid."""


@dataclass(frozen=True, slots=True)
class Shrunk:
    """The smallest case found that fails like a drawn one."""

    case_id: str
    params: dict[str, object]
    message: str


@dataclass(frozen=True, slots=True)
class Attempt:
    node: str
    status: Status
    message: str


@dataclass(frozen=True, slots=True)
class Result:
    case: Case
    status: Status
    message: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    specs: dict[str, MetricSpec] = field(default_factory=dict, compare=False)
    """For the metrics that the job itself names. Its kind declares the others."""
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    samples: dict[str, list[float]] = field(default_factory=dict)
    """For each timed metric, one value per process."""
    counts: dict[str, Counts] = field(default_factory=dict)
    """By the metric of a time, the work of the call. A sweep turns them into `roofline`."""
    roofline: dict[str, Place] = field(default_factory=dict)
    """By the metric of a time, such as `seconds`, how far the call is from the hardware's limit."""
    ran: tuple[str, ...] = ()
    """The primitives that really ran."""
    fallback: bool = False
    """Whether the primitive that the implementation expects is missing from `ran`."""
    tried: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    """Those of the notes that tell how the check was weaker than usual."""
    power: dict[str, float] = field(default_factory=dict)
    """For each output and gradient, the smallest relative error that the check would have caught.

    It is 0 where any error would be caught, and 1 where even a result of zeros might not be.
    """
    blind: tuple[str, ...] = ()
    """What the check could not have seen a fault in, and why: a sentence for each."""
    log: str = ""
    cause: str = ""
    """Of a failure: a `Cause`, or the type of the exception."""
    step: tuple[str, ...] = ()
    """Where in its check it failed, in the terms of its kind."""
    while_timed: bool = False
    """Whether it passed its check, and failed only when it was timed."""
    time_limit: float | None = None
    """Of a time-out: the `timeout` that was in force."""
    shrunk: Shrunk | None = None
    attempts: tuple[Attempt, ...] = ()
    """Every attempt, if a failure was repeated on another node."""
    duration: float = 0.0
    """Seconds that checking and timing the case's whole point took."""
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
    def unchecked(self) -> bool:
        return self.status is Status.PASS and UNCHECKED in self.caveats

    @property
    def refused(self) -> bool:
        return self.cause == Cause.REFUSED

    @property
    def disagreement(self) -> bool:
        return len({attempt.status for attempt in self.attempts}) > 1

    @property
    def now_passes(self) -> bool:
        """Whether a case that is marked as a known defect passed."""
        return self.status is Status.PASS and bool(self.case.known)


@dataclass(frozen=True)
class Failure:
    """Why some work gave nothing. The fields are those of a `Result`."""

    status: Status
    message: str
    log: str = ""
    cause: str = ""
    step: tuple[str, ...] = ()

    def of(self, case: Case) -> Result:
        return Result(case, **vars(self))

    def of_reference(self, case: Case) -> Result:
        """The oracle's fault is no verdict on any implementation."""
        if self.status is Status.SKIPPED:
            return self.of(case.unmarked())
        status = self.status if self.status is Status.TIMEOUT else Status.ERROR
        message = f"no reference to judge by: {self.message}"
        return Failure(status, message, self.log, Cause.NO_REFERENCE).of(case.unmarked())


class FailureError(Exception):
    """Raised in a child, to answer a call with this very failure."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


@dataclass(frozen=True, slots=True)
class LastResult:
    """How a case went the last time."""

    status: Status
    duration: float


@dataclass(frozen=True)
class Commit:
    sha: str
    first_parent: str | None
    subject: str | None
    committed_at: datetime | None

    @property
    def short(self) -> str:
        return self.sha[:10]


@dataclass(frozen=True, kw_only=True)
class Run:
    """What a set of results has in common."""

    project: str
    suite: str
    seed: int
    options: dict[str, Any]
    """What was asked for, in the terms of the command line."""
    uid: str = field(default_factory=lambda: uuid.uuid4().hex)
    id: int | None = None
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    finished: datetime | None = None
    state: str = "running"
    """Later `finished`, `incomplete` for want of a node, or `interrupted`."""
    planned: int = 0
    commit: Commit | None = None
    branch: str | None = None
    dirty: bool = False
    pull_request: str | None = None
    kind: str = "sweep"
    """Or `comparison`, for one side of one, or `import`."""


@dataclass(frozen=True)
class Outcome:
    """A run with all that it found."""

    run: Run
    results: list[Result]
    nodes: dict[str, dict[str, Any]]
    """Hardware and package versions, by node."""
    problems: list[str] = field(default_factory=list)
    """What went wrong around the cases: with nodes, or with the database."""
    strict: bool = False
    """Whether a blind pass fails the run."""

    def fails(self, result: Result) -> bool:
        return result.finding or (self.strict and bool(result.blind))

    @property
    def exit_code(self) -> int:
        if self.run.state != "finished" or all(r.status is Status.SKIPPED for r in self.results):
            return 3
        return int(any(map(self.fails, self.results)))
