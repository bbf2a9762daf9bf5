"""What comparing two revisions found: the record that feeds the store and every report."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from benchsys.spec.case import FILE, Case
from benchsys.spec.causes import Explanation
from benchsys.spec.result import Result, Run, Status

BASE, HEAD = "base", "head"
BUILD = Case(file="build", job="build", kind=FILE)
"""The case of a revision whose build failed."""
JUDGED = (Status.PASS, Status.IMPRECISE, Status.WRONG)
"""The statuses of a case that gave an output."""


class Verdict(StrEnum):
    """In the order of their importance to a reader."""

    BROKEN = "broken"
    SLOWER = "slower"
    INCONCLUSIVE = "inconclusive"
    FIXED = "fixed"
    FASTER = "faster"
    REMOVED = "removed"
    NEW = "new"
    SAME = "same"


@dataclass(frozen=True)
class Row:
    """A verdict on one metric of a case, or on the whole case."""

    base: Result | None
    head: Result | None
    verdict: Verdict
    metric: str | None = None
    ratio: float | None = None
    """The head's value over the base's."""
    low: float | None = None
    high: float | None = None
    threshold: float | None = None
    samples: tuple[float, ...] = ()
    """The ratio in each round."""
    message: str = ""
    excuse: str = ""
    """Why this does not fail the comparison: a known defect, a label, or the base's own failure."""
    explanation: Explanation | None = None
    """Why a time is `slower`. A screen and the steps of a bisection take no profile."""
    id: int | None = field(default=None, compare=False)
    """The id in the store."""

    def __post_init__(self) -> None:
        if self.base is None and self.head is None:
            raise ValueError("a row needs a result on one side at least")

    @property
    def result(self) -> Result:
        """The head's, if the head has the case."""
        result = self.head or self.base
        assert result is not None
        return result

    @property
    def size(self) -> float:
        """Halving is as large as doubling, and what has no ratio, like a rise from 0, is larger."""
        return max(self.ratio, 1 / self.ratio) if self.ratio and self.ratio > 0 else math.inf

    @property
    def skipped(self) -> bool:
        return self.verdict is Verdict.INCONCLUSIVE and self.result.status is Status.SKIPPED

    @property
    def word(self) -> str:
        """The verdict, or what a reader should count the row as instead."""
        if self.skipped:
            return "skipped"
        if self.excuse:
            excused = {Verdict.SLOWER: "accepted", Verdict.BROKEN: "known"}
            return excused.get(self.verdict, "already broken")
        return self.verdict.value

    @property
    def blind(self) -> tuple[str, ...]:
        """What the head's check could not have seen a fault in."""
        return self.head.blind if self.head else ()

    def fails(self, strict: bool) -> bool:
        doubtful = self.word == "inconclusive" or bool(self.blind)
        return self.word in ("broken", "slower") or (strict and doubtful)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    base: Run
    head: Run
    """Their options hold `revision`, as it was given, and `python`, if it is not the workers'."""
    rows: list[Row]
    nodes: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    """By side and node, hardware and package versions."""
    problems: list[str] = field(default_factory=list)
    purpose: str = "compare"
    """Or `pull request`, `screen`, `unfinished screen`, `confirm` or `bisect`."""
    strict: bool = False
    unaffected: int = 0
    """How many cases `--changed` skipped. They have no row."""
    id: int | None = None

    @property
    def counts(self) -> Counter[str]:
        return Counter(row.word for row in self.rows)

    @property
    def blind_rows(self) -> list[Row]:
        """One row of each case whose head is blind."""
        return [*{(r.result.case.id, r.result.hardware): r for r in self.rows if r.blind}.values()]

    @property
    def blind_count(self) -> int:
        return len(self.blind_rows)

    @property
    def measured(self) -> bool:
        """Whether the head gave any result to judge."""
        return any(r.fails(False) or (r.head and r.head.status in JUDGED) for r in self.rows)

    @property
    def exit_code(self) -> int:
        if self.head.state != "finished" or not (self.measured or self.unaffected):
            return 3
        return int(any(row.fails(self.strict) for row in self.rows))

    def accepting(self, reason: str) -> "Comparison":
        """With its slowdowns excused for this reason; or, given none, with none excused."""
        rows = [replace(r, excuse=reason) if r.verdict is Verdict.SLOWER else r for r in self.rows]
        return replace(self, rows=rows)
