"""What setting two stored runs side by side found. Unlike a comparison's, they were not paired."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from benchsys.spec.comparison import Row
from benchsys.spec.result import Run, Status


class Evidence(StrEnum):
    """What tells how far equal runs may differ."""

    HISTORY = "history"
    """The series' other runs."""
    ROUNDS = "rounds"
    """The samples of these two runs, and an assumed drift between them."""
    INTERVALS = "intervals"
    """The two values' own intervals, for a score that no machine's state moves."""
    EXACT = "exact"
    """The metric is counted, and not measured."""


@dataclass(frozen=True)
class DiffRow(Row):
    evidence: Evidence | None = None
    speedup: tuple[float, ...] = ()
    """For the metric that stands for a case's speed: how many times faster the head is, and the
    ends of that range if it has one."""


@dataclass(frozen=True)
class Mean:
    """The geometric mean of the head's speed-ups over the base."""

    speedup: float
    low: float | None
    high: float | None
    cases: int
    left_out: int
    """The cases without a speed on both sides."""


@dataclass(frozen=True, kw_only=True)
class Diff:
    base: Run
    head: Run
    rows: list[DiffRow]
    nodes: dict[str, dict[str, dict[str, Any]]]
    """By side and node, hardware and package versions."""
    mean: Mean | None = None
    problems: list[str] = field(default_factory=list)
    strict: bool = False

    @property
    def counts(self) -> Counter[str]:
        return Counter(row.word for row in self.rows)

    @property
    def shared(self) -> bool:
        """Whether both runs tried any one case."""
        both = ((row.base, row.head) for row in self.rows)
        return any(all(r and r.status is not Status.SKIPPED for r in pair) for pair in both)

    @property
    def exit_code(self) -> int:
        if any(row.fails(self.strict) for row in self.rows):
            return 1
        return 0 if self.shared and self.base.state == self.head.state == "finished" else 3
