"""What a bisection found."""

from dataclasses import dataclass

from benchsys.spec.comparison import Row
from benchsys.spec.result import Commit


@dataclass(frozen=True)
class Bracket:
    """The culprit comes after `good`, and is `bad` at the latest."""

    good: Commit
    bad: Commit
    skipped: tuple[str, ...] = ()


@dataclass(frozen=True)
class Suspect:
    """One thing that got worse."""

    key: tuple[str, str]
    """Its benchmark's hardware class and identity."""
    label: str
    metric: str | None = None
    effect: float | None = None
    """The ratio of after to before."""
    failure: tuple[str, str] | None = None
    """For a case that fails, its status and cause; without this or a metric, it has vanished."""
    timed: bool = False
    """Whether it takes timing to measure the metric."""
    shared: bool = False
    """Whether its change shows only in the pool of related cases."""


@dataclass(frozen=True)
class Finding:
    bracket: Bracket
    culprit: Commit | None
    explained: dict[Suspect, Row | None]
    """What this cause accounts for, each with its measurement across the bracket."""
    remark: str = ""
    comparison_id: int | None = None
