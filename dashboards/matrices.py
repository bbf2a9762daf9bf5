"""A run's results as matrices of speed-ups, or if they are scored, by accuracy and throughput."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchsys.kinds.registry import KINDS
from benchsys.report import numbers, wording
from benchsys.spec.case import describe
from benchsys.spec.result import Result

_FULL_TINT = math.log(4)  # a cell is at its darkest from a fourfold difference on


@dataclass(frozen=True)
class Matrix:
    job: str
    hardware: str
    impls: list[str]
    """The baseline first."""
    rows: dict[tuple[str, str], dict[str, Result]]
    """By shape and dtype, then by implementation."""

    @property
    def has_backward(self) -> bool:
        results = (result for row in self.rows.values() for result in row.values())
        return any("backward_seconds" in result.metrics for result in results)


@dataclass(frozen=True)
class Cell:
    speedup: str = ""
    time: str = ""
    trend: str = ""
    """`faster` or `slower`, if the interval excludes 1."""
    tint: float = 0.0
    interval: str = ""


def shape(result: Result) -> str:
    case = result.case
    words = [describe(case.params) or " ".join("x".join(map(str, s)) for s in case.shapes)]
    return " ".join(filter(None, words + ([f"threads={case.threads}"] if case.threads > 1 else [])))


def _by_job(results: Sequence[Result], scored: bool) -> dict[tuple[str, str], list[Result]]:
    found = defaultdict(list)
    for result in results:
        if (kind := KINDS.get(result.case.kind)) and kind.scored == scored:
            found[result.case.job, result.hardware].append(result)
    return found


def speedups(results: Sequence[Result]) -> list[Matrix]:
    found = []
    for (job, hardware), own in _by_job(results, scored=False).items():
        points: dict[str, dict[str, Result]] = defaultdict(dict)
        for result in sorted(own, key=lambda r: (sum(map(math.prod, r.case.shapes)), shape(r))):
            points[result.case.point][result.case.impl] = result
        ordered = sorted(own, key=lambda result: result.case.impl != result.case.baseline)
        impls = list(dict.fromkeys(result.case.impl for result in ordered))
        firsts = ((next(iter(row.values())), row) for row in points.values())
        rows = {(shape(first), first.case.dtype): row for first, row in firsts}
        found.append(Matrix(job, hardware, impls, rows))
    return found


def cell(result: Result, backward: bool = False) -> Cell:
    prefix = "backward_" if backward else ""
    seconds, speedup = (result.metrics.get(prefix + name) for name in ("seconds", "speedup"))
    time = "" if seconds is None else numbers.duration(seconds)
    if not speedup or result.case.impl == result.case.baseline:
        return Cell("baseline" if speedup else "", time)
    low, high = result.intervals.get(prefix + "speedup", (0.0, math.inf))
    trend = "faster" if low > 1 else "slower" if high < 1 else ""
    tint = round(min(abs(math.log(speedup)) / _FULL_TINT, 1), 2)
    interval = f"{low:.3g}× to {high:.3g}×" if low else ""
    return Cell(f"{numbers.three_digits(speedup)}×", time, trend, tint, interval)


def scored(results: Sequence[Result]) -> dict[tuple[str, str], list[Result]]:
    """By job and hardware class."""
    return _by_job(results, scored=True)


def frontier(results: Sequence[Result]) -> dict[str, Any] | None:
    """A model's chart: accuracy, or failing that loss, against throughput."""
    timed = [result for result in results if "samples_per_second" in result.metrics]
    several = len({shape(result) for result in timed}) > 1
    for score in ("accuracy", "loss"):
        points = [
            {
                "name": r.case.impl,
                "detail": shape(r) if several else "",
                "throughput": r.metrics["samples_per_second"],
                "score": r.metrics[score],
                "status": wording.status_word(r),
            }
            for r in timed
            if score in r.metrics
        ]
        if points:
            return {"score": score, "points": points}
    return None
