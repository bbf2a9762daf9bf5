"""Which figures stand for a result in a table, on a terminal and in the dashboard alike."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchsys.kinds.kind import JobKind
from benchsys.kinds.registry import KINDS, spec_of
from benchsys.report import numbers, verdicts
from benchsys.spec.metrics import END_TO_END, SECONDS, SPEEDUP, TIMES, MetricSpec
from benchsys.spec.result import Result

_SCORE_UNITS = "", "fraction"


@dataclass(frozen=True)
class Column:
    title: str
    width: int
    cell: Callable[[Result], str]
    left: bool = False
    metric: str = ""

    def fit(self, text: str) -> str:
        return f"  {text}".ljust(self.width) if self.left else f" {text}".rjust(self.width)


def _metric(name: str, unit: str, digits: int | None = None) -> Callable[[Result], str]:
    return lambda r: numbers.with_unit(r.metrics[name], unit, digits) if name in r.metrics else ""


def _margin(result: Result, name: str) -> str:
    """Half of its 95 % interval: as a share of a time or a ratio, and in a score's own unit."""
    if name not in result.intervals:
        return ""
    low, high = result.intervals[name]
    if name not in result.samples or low <= 0:
        half = (high - low) / 2 * (100 if _spec(result, name).unit == "fraction" else 1)
        return f" ±{numbers.with_unit(half, '', 2)}"
    margin = (high / low) ** 0.5 - 1
    return f" ±{numbers.share(round(margin, 3 if margin < 0.0095 else 2))}"


def _speedup(result: Result) -> str:
    if SPEEDUP not in result.metrics or result.case.impl == result.case.baseline:
        return "baseline" if SPEEDUP in result.metrics else ""
    return numbers.with_unit(result.metrics[SPEEDUP], "x") + _margin(result, SPEEDUP)


def _power(result: Result) -> str:
    return numbers.power(max(result.power.values())) if result.power else ""


def _error(result: Result) -> str:
    """A wrong result has only the error that failed it, which may be a gradient's."""
    error = result.metrics.get("error", result.metrics.get("gradient_error"))
    return "" if error is None else numbers.with_unit(error, "ratio", 2)


def _rate(result: Result) -> str:
    for name, unit in (("gflops", "GFLOP/s"), ("gbytes_per_second", "GB/s")):
        if name in result.metrics:
            return numbers.with_unit(result.metrics[name], unit)
    return ""


def _ran(result: Result) -> str:
    forward = [name for name in result.ran if not name.startswith("backward:")]
    library = [name for name in forward if not name.startswith("aten::")]
    return ", ".join(name.removeprefix("aten::") for name in library or forward)


_COLUMNS = {
    SECONDS: Column("forward", 8, _metric(SECONDS, "s")),
    SPEEDUP: Column("speed-up", 13, _speedup),
    END_TO_END: Column("with host", 10, _metric(END_TO_END, "s")),
    "backward_seconds": Column("backward", 9, _metric("backward_seconds", "s")),
    "gflops": Column("rate", 13, _rate),
    "peak_memory_bytes": Column("memory", 9, _metric("peak_memory_bytes", "B")),
    "error": Column("error", 8, _error),
    "error_sigmas": Column("sigmas", 9, _metric("error_sigmas", "ratio", 2)),
    "power": Column("power", 8, _power),
    "ran": Column("ran", 0, _ran, left=True),
}


def _spec(result: Result, name: str) -> MetricSpec:
    return spec_of(result, name) or MetricSpec()


def title(metric: str) -> str:
    short = metric.removesuffix("_seconds").replace("_per_second", "/s")
    return numbers.printable(verdicts.metric_name(short)).removeprefix("peak ").replace("\n", " ")


def _column(name: str, results: Sequence[Result], margins: bool) -> Column:
    """In the metric's unit, and as wide as these results need."""

    def cell(result: Result) -> str:
        if name not in result.metrics:
            return ""
        value, unit = result.metrics[name], _spec(result, name).unit
        return numbers.with_unit(value, unit) + (_margin(result, name) if margins else "")

    column = Column(title(name), 0, cell, metric=name)
    if name == SPEEDUP or (name in _COLUMNS and not any(name in r.metrics for r in results)):
        column = replace(_COLUMNS[name], metric=name)
    width = max(map(len, (column.title, *map(column.cell, results)))) + 2
    return column if column.left else replace(column, width=width)


def fixed(kind: JobKind[Any], results: Sequence[Result], timed: bool) -> list[Column]:
    """The same for all of a kind's jobs."""
    if not kind.needs_torch:  # they have no forward pass, and often only one implementation
        rivals = any(result.case.impl != result.case.baseline for result in results)
        return columns_for((n for n in kind.columns(timed) if rivals or n != SPEEDUP), results)
    on_card = any(END_TO_END in result.metrics for result in results)
    names = (name for name in kind.columns(timed) if on_card or name != END_TO_END)
    return [_COLUMNS.get(name) or _column(name, results, False) for name in names]


def own_scores(results: Iterable[Result]) -> list[str]:
    """The metrics and losses that the jobs name, and their kinds do not."""
    return list(
        {
            name: None
            for result in results
            if (kind := KINDS.get(result.case.kind))
            for name in result.metrics
            if name not in kind.metrics and not name.endswith("_p_value")
            if _spec(result, name).unit in _SCORE_UNITS
        }
    )


def of_job(
    results: Sequence[Result], timed: bool, margins: bool = True, more: Sequence[str] = ()
) -> tuple[list[Column], list[Column]]:
    """For a job that is scored: what tells the quality of its answers, and what tells their cost.

    With several outputs, each has its own scores. A speed-up has its margin in any case.
    """
    kind, own = KINDS[results[0].case.kind], own_scores(results)
    stored = dict.fromkeys(name for result in results for name in result.metrics)
    scores, costs = list[str](), list[str]()
    for name in dict.fromkeys([*kind.columns(timed), *more]):
        spec = kind.metrics.get(name, MetricSpec())
        if spec.timing or spec.unit == "B" or name in TIMES:
            costs.append(name)
        else:
            scores += [
                name,
                *(n for n in stored if n.endswith(f"_{name}") and n not in kind.metrics),
            ]
    scores = [name for name in (*scores, *own) if name in stored or name in _COLUMNS]
    scores.sort(key=lambda name: any(_spec(r, name).unit not in _SCORE_UNITS for r in results))
    return columns_for(scores, results, margins), columns_for(costs, results, margins)


def columns_for(
    names: Iterable[str], results: Sequence[Result], margins: bool = False
) -> list[Column]:
    """Without those that would be empty."""
    columns = (_column(name, results, margins) for name in dict.fromkeys(names))
    return [column for column in columns if any(map(column.cell, results))]
