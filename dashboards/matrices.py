"""A run's results as matrices of speed-ups, or if they are scored, by score and cost."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchsys.kinds.registry import KINDS, unit_of
from benchsys.report import changes, numbers, wording
from benchsys.report.columns import Column, columns_for, of_job, own_scores, title
from benchsys.spec.case import describe
from benchsys.spec.metrics import (
    COLD,
    END_TO_END,
    GRAPH_BREAKS,
    RECOMPILATIONS,
    SECONDS,
    SPEEDUP,
    WARM,
)
from benchsys.spec.result import Result

_COMPILATION = COLD, WARM, GRAPH_BREAKS, RECOMPILATIONS
_MOST_COLUMNS = 7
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
    def has_dtypes(self) -> bool:
        return any(dtype for _, dtype in self.rows)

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
    factor, trend, interval = changes.speedup(speedup, result.intervals.get(prefix + "speedup", ()))
    tint = round(min(abs(math.log(speedup)) / _FULL_TINT, 1), 2)
    return Cell(factor, time, trend, tint, interval)


def costs_of(result: Result, backward: bool = False) -> list[str]:
    """What a pass has beside its time: rates, memory, other times, and the job's own metrics."""
    found, own = [], dict(result.case.directions)
    for name, value in result.metrics.items() if result.status.timed else ():
        unit, short = unit_of(result, name), name.removeprefix("backward_")
        if backward != (name != short and name not in own):
            continue
        if unit.endswith(("B/s", "FLOP/s")) and name not in own:
            found.append(numbers.with_unit(value, unit))
        elif name in own or unit in ("B", "1/s") or short == END_TO_END:
            label = title(short if backward else name).removesuffix("/s")
            found.append(f"{label} {numbers.with_unit(value, unit)}")
    return found


@dataclass(frozen=True)
class Scores:
    """The results of a job that is scored."""

    job: str
    hardware: str
    tables: list[list[Column]]
    """The columns of each. Scores and costs share one if they are few; compilation has its own."""
    points: dict[str, list[Result]]
    """By the words that tell them apart."""
    frontier: dict[str, Any] | None

    def filled(self, columns: Sequence[Column]) -> dict[str, list[Result]]:
        """The points with only those results that have a figure in these columns."""
        return {
            words: shown
            for words, own in self.points.items()
            if (shown := [r for r in own if any(column.cell(r) for column in columns)])
        }


def scored(results: Sequence[Result]) -> list[Scores]:
    found = []
    for (job, hardware), own in _by_job(results, scored=True).items():
        points = defaultdict(list)
        for result in sorted(own, key=_order):
            threads = numbers.plural(result.case.threads, "thread")
            points[", ".join(filter(None, [describe(result.case.params), threads]))].append(result)
        kind = KINDS[own[0].case.kind]
        rates = [name for name, spec in kind.metrics.items() if spec.unit == "1/s"]
        more = [SECONDS, *kind.columns(timed=False), *rates]
        scores, costs = of_job(own, timed=True, margins=False, more=more)
        chart = _frontier(points, scores, costs)
        apart = scores and costs and len(scores) + len(costs) > _MOST_COLUMNS
        compilation = columns_for(_COMPILATION, own)
        tables = [scores, costs] if apart else [scores + costs]
        tables += [compilation] if compilation else []
        found.append(Scores(job, hardware, tables, points, chart))
    return found


def _order(result: Result) -> tuple[Any, ...]:
    """Numbers by their size, as workers finish points in any order."""
    case = result.case
    parts = re.split(r"(\d+)", describe(case.params))
    params = [int(part) if place % 2 else part for place, part in enumerate(parts)]
    return params, case.threads, case.impl != case.baseline


def figure(result: Result, column: Column) -> tuple[str, str]:
    """The value, and its 95 % interval."""
    if column.metric == SPEEDUP:
        own = cell(result)
        return f"{own.speedup} {own.trend}".strip(), own.interval
    ends = result.intervals.get(column.metric, ())
    shown = (column.cell(replace(result, metrics={column.metric: end})) for end in ends)
    return column.cell(result), " to ".join(shown)


def _frontier(
    points: Mapping[str, Sequence[Result]], scores: Sequence[Column], costs: Sequence[Column]
) -> dict[str, Any] | None:
    """Accuracy, or else the job's first own score, or else its loss, against its throughput."""
    results = [(words, result) for words, own in points.items() for result in own]
    units = {name: unit_of(r, name) for _, r in results for name in r.metrics}
    shown = [column.metric for column in scores]
    own = own_scores(result for _, result in results)
    score = next((name for name in ("accuracy", *own, "loss") if name in shown), None)
    rate = next((c.metric for c in costs if units.get(c.metric) == "1/s"), None)
    marks = [
        {
            "name": result.case.impl,
            "detail": words,
            "throughput": result.metrics[rate],
            "score": result.metrics[score],
            "status": wording.status_word(result),
            "text": " at ".join(
                numbers.with_unit(result.metrics[n], units[n]) for n in (score, rate)
            ),
        }
        for words, result in results
        if rate and score and result.metrics.keys() >= {rate, score}
    ]
    if not marks:
        return None
    titles = {"score": title(score or ""), "rate": (rate or "").replace("_", " ")}
    return titles | {"percent": units[score or ""] == "fraction", "points": marks}
