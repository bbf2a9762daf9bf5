"""An alert: one cause, and the changes in the history that it brought about."""

import math
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal

from benchsys.spec.case import Case
from benchsys.spec.causes import Explanation
from benchsys.spec.comparison import Row
from benchsys.spec.forge import Forge
from benchsys.spec.result import Commit


class State(StrEnum):
    OPEN = "open"
    CONFIRMED = "confirmed"
    NOT_REPRODUCED = "not reproduced"
    ACKNOWLEDGED = "acknowledged"
    IGNORED = "ignored"
    FIXED = "fixed"

    @property
    def live(self) -> bool:
        return self in (State.OPEN, State.CONFIRMED, State.ACKNOWLEDGED)

    @property
    def settled(self) -> bool:
        """Whether it asks for nobody's attention."""
        return self not in (State.OPEN, State.CONFIRMED)


class Standing(StrEnum):
    """How far one change has come."""

    OPEN = "open"
    UNCONFIRMED = "unconfirmed"
    """It cannot be measured again."""
    CONFIRMED = "confirmed"
    LOCATED = "located"
    """Confirmed, and bisected as far as it can be."""
    NOT_REPRODUCED = "not reproduced"
    FIXED = "fixed"

    @property
    def live(self) -> bool:
        return self not in (Standing.NOT_REPRODUCED, Standing.FIXED)

    @property
    def proven(self) -> bool:
        return self in (Standing.CONFIRMED, Standing.LOCATED)


class Reason(StrEnum):
    """Why a change is set aside, where a later night may take it up again. Each is its remark."""

    NO_NODE = "no node of its hardware class is there now"
    NO_COMMITS = "this clone lacks its commits: `git fetch --unshallow`"
    CRASHED = "it crashed when it was measured again"
    WITHDRAWN = "later points do not bear it out"


class Extent(StrEnum):
    """Which series a change was seen in."""

    OWN = "own"
    RELATED = "related"
    """Only in those of related cases, taken together."""
    NODE = "node"
    """In all of its machine's alike, where no control could clear the machine."""


COSTS = "s", "1/s", "B", "count"
"""The units of time, speed, memory and graph breaks."""

_LARGER, _MARGIN = 1.5, 0.03  # on a log scale: 11 % is much larger than 5 %, and 3× than 2×


@dataclass(frozen=True)
class Benchmark:
    id: int
    case: Case
    """Its identity alone: no file, and no marks."""
    hardware: str
    scored: bool = False
    """Whether its metrics, other than `COSTS`, tell the quality of its answers."""

    @property
    def machine(self) -> tuple[str, str]:
        """An import tells the hosts of one hardware class apart by a parameter."""
        return self.hardware, str(self.case.params.get("node", ""))


@dataclass(frozen=True, kw_only=True)
class Change:
    """For the worse: in one series, or without one in a benchmark's status."""

    benchmark: Benchmark
    kind: Literal["step", "drift", "status", "vanished"]
    before_run: int
    after_run: int
    series_id: int | None = None
    metric: str | None = None
    unit: str = ""
    before: float | None = None
    after: float | None = None
    standing: Standing = Standing.OPEN
    extent: Extent = Extent.OWN
    status: str = ""
    """What the benchmark turned into."""
    message: str = ""
    cause: str = ""
    """The message and the cause are those of its first failed result. A series may have a
    message too, such as the place of a new graph break."""
    suite: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    """Those of the run after it that shaped its result, such as `seed` and `timeout`."""
    strong: bool = False
    """Whether the history alone is evidence enough to notify."""
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    """As paired rounds measured it, with a 95 % interval."""
    remark: str = ""
    """What came of measuring again."""
    reason: Reason | None = None
    told: bool = False
    """Whether it was part of its alert when that was sent."""
    explanation: Explanation | None = None
    verdict_id: int | None = None
    """The comparison's row that has that explanation, and the traces."""
    id: int | None = None

    def explained_by(self, row: Row | None) -> "Change":
        """A later profile replaces an earlier one, unless it explains less."""
        if row is None or row.explanation is None or row.metric != self.metric:
            return self
        found, known = row.explanation, self.explanation or Explanation()
        if (found.explained, bool(found.causes)) < (known.explained, bool(known.causes)):
            return self
        return replace(self, explanation=replace(found, traces={}), verdict_id=row.id)

    @property
    def of_the_node(self) -> bool:
        """Whether the machine is its likely cause. Only paired rounds can blame the code then."""
        return self.extent is Extent.NODE and self.ratio is None

    @property
    def effect(self) -> float | None:
        """The ratio of after to before, as well as it is known."""
        if self.ratio is not None or not self.before or self.after is None:
            return self.ratio
        return self.after / self.before

    @property
    def severity(self) -> tuple[int, float]:
        """Wrong results first, then lost accuracy, then costs by their size."""
        if self.series_id is None:
            return (3, float(self.status == "wrong")) if self.kind == "status" else (0, 0.0)
        size = abs(math.log(self.effect)) if (self.effect or 0) > 0 and self.effect else math.inf
        scored = self.benchmark.scored and self.unit not in COSTS
        return 1 + scored, size

    def outweighs(self, other: "Change") -> bool:
        """Whether it is of a graver sort, or much larger."""
        sort, size = other.severity
        return self.severity > (sort, _LARGER * size + _MARGIN)

    def is_like(self, other: "Change") -> bool:
        """Whether a decision on one can stand for the other, size aside."""
        if "status" in (self.kind, other.kind):
            return (self.benchmark.id, self.status) == (other.benchmark.id, other.status)
        own, others = ((c.benchmark.hardware, c.unit, c.severity[0]) for c in (self, other))
        return own == others


@dataclass(frozen=True)
class Event:
    at: datetime
    state: State | None
    note: str | None


@dataclass(frozen=True, kw_only=True)
class Alert:
    cause: str
    """A key that no other alert of the project has."""
    changes: tuple[Change, ...]
    state: State = State.OPEN
    opened_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    last_good: Commit | None = None
    first_bad: Commit | None = None
    """Bisection narrows the two, night after night."""
    commit_count: int | None = None
    """Those after the last good one, up to the first bad one. The store works it out."""
    forge: Forge = field(default_factory=Forge)
    culprit: Commit | None = None
    versions: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """The packages and drivers that differ between the two runs."""
    comparison_id: int | None = None
    """The latest paired measurement that bears it out."""
    lead: str = ""
    """The case that bisection follows."""
    skipped: tuple[str, ...] = ()
    """The commits that bisection could not judge."""
    delivered: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    """The channels that it has reached, and those that it has failed to at some time."""
    notified_at: datetime | None = None
    """When it had reached every channel that was set."""
    posting: str = ""
    """The message about it that is on its way to the webhook: `SECONDS-NAME`, by when it left."""
    may_repeat: bool = False
    """Whether a message about it got no answer, and so may have arrived."""
    events: tuple[Event, ...] = ()
    id: int | None = None

    @property
    def ranked(self) -> list[Change]:
        """The gravest first; those that are over come last."""
        return sorted(self.changes, key=lambda c: (c.standing.live, c.severity), reverse=True)

    @property
    def live_changes(self) -> list[Change]:
        return [change for change in self.ranked if change.standing.live]

    @property
    def profiled(self) -> Change | None:
        """The gravest change that has causes, or else one that says why it has none."""
        changes = [(c, c.explanation) for c in self.live_changes or self.ranked if c.explanation]
        return max(changes, key=lambda pair: bool(pair[1].causes))[0] if changes else None

    @property
    def severity(self) -> tuple[int, float]:
        return self.ranked[0].severity

    @property
    def due(self) -> bool:
        """Whether people should have heard of it by now."""
        return not self.state.settled and any(
            c.standing.proven or (c.standing is Standing.UNCONFIRMED and c.strong)
            for c in self.changes
        )

    @property
    def quiet(self) -> bool:
        """Whether nobody would hear of a change that joined it."""
        return self.state.settled or bool(self.delivered or self.notified_at)

    def covers(self, change: Change) -> bool:
        """Whether the change tells nothing new to those who know this alert."""
        alike = (c for c in self.changes if c.is_like(change))
        known = alike if self.state.settled else self.live_changes
        return not change.standing.live or any(not change.outweighs(c) for c in known)

    def reached(self, channel: str) -> bool:
        """Earlier releases kept no channels for an alert that they merged with a sent one."""
        return channel in self.delivered or bool(self.notified_at and not self.delivered)

    def moved_to(self, state: State | None, note: str | None = None) -> "Alert":
        state = None if state is self.state else state
        if state is None and not note:
            return self
        event = Event(datetime.now(UTC), state, note or None)
        return replace(self, state=state or self.state, events=(*self.events, event))

    def with_changes(self, changes: tuple[Change, ...]) -> "Alert":
        """Its state follows them, but never back from a closed one or from what a person set."""
        alert = replace(self, changes=changes)
        standings = {change.standing for change in changes}
        if not self.state.live:
            return alert
        if not any(standing.live for standing in standings):
            return alert.moved_to(
                State.FIXED if Standing.FIXED in standings else State.NOT_REPRODUCED
            )
        proven = self.state is State.OPEN and any(standing.proven for standing in standings)
        return alert.moved_to(State.CONFIRMED) if proven else alert
