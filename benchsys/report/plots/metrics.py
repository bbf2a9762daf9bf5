"""The metric that a plot shows, and what it says of the cases that have no value."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from benchsys.kinds.registry import spec_of, stored_spec
from benchsys.report import numbers, verdicts
from benchsys.report.plots.axes import one_line
from benchsys.report.plots.variables import Entry
from benchsys.spec.metrics import SECONDS, Aggregation, Direction, MetricSpec
from benchsys.spec.phrases import listed
from benchsys.spec.result import Result, Status

TIME, THROUGHPUT = "time", "throughput"
_CALLS = "calls_per_second"
_TITLES = {
    "gflops": THROUGHPUT,
    "gbytes_per_second": THROUGHPUT,
    "bytes_per_second": THROUGHPUT,
    "speedup": "speed-up",
}
_NOTES, _PLACES = 5, 4


@dataclass(frozen=True)
class Metric:
    name: str
    spec: MetricSpec

    @property
    def title(self) -> str:
        short = self.name.removesuffix("_per_second") if self.spec.unit == "1/s" else self.name
        return one_line(_TITLES.get(self.name) or verdicts.metric_name(short), 40)

    def read(self, result: Result) -> tuple[float, ...]:
        """The value, and the ends of its interval if it has one. Nothing for a wrong result."""
        value, seconds = result.metrics.get(self.name), result.metrics.get(SECONDS)
        if value is None and self.name == _CALLS and seconds:
            value = 1 / seconds
        if value is None or not result.status.timed:
            return ()
        ends: Sequence[float] = result.intervals.get(self.name, ())
        times = result.intervals.get(SECONDS, (0.0, 0.0))
        if not ends and self.spec.aggregation is Aggregation.RATE and seconds and min(times) > 0:
            ends = [value * seconds / time for time in times]
        figures = (value, *sorted(ends))
        return figures if all(abs(figure) < 1e100 for figure in figures) else ()

    def words(self, figures: Sequence[float]) -> str:
        value, *ends = (numbers.with_unit(figure, self.spec.unit) for figure in figures)
        return f"{value} ({' to '.join(ends)})" if ends else value


def metrics_in(results: Iterable[Result]) -> dict[str, Metric]:
    found = {}
    for name, result in {name: r for r in results for name in r.metrics}.items():
        own = spec_of(result, name) or MetricSpec()
        found[name] = Metric(name, stored_spec(result.case, name, own.unit, own.direction))
    return found


def chosen(results: Iterable[Result], name: str) -> Metric | None:
    """By its name, or as `time` or `throughput`. With no name, the time, or else the first."""
    found = metrics_in(results)
    if name in found:
        return found[name]
    if name == THROUGHPUT:
        rates = (metric for metric in found.values() if metric.spec.unit.endswith("/s"))
        calls = Metric(_CALLS, MetricSpec("1/s", Direction.HIGHER, Aggregation.RATE))
        first = min(rates, key=lambda metric: metric.name != "gflops", default=None)
        return first or (calls if SECONDS in found else None)
    if name in ("", TIME):
        times = (metric for metric in found.values() if metric.spec.unit == "s")
        time = found.get(SECONDS) or next(times, None)
        return time if time or name else next(iter(found.values()), None)
    return None


def why_none(result: Result) -> str:
    """The word for a case that a plot has no value of."""
    return "no value" if result.status.timed else result.status.value


def notes(
    entries: Iterable[Entry], has_value: Callable[[Result], bool], place: Callable[[Entry], str]
) -> list[str]:
    """They name the cases without a value, and the imprecise ones, the gravest first."""
    places = defaultdict(list)
    for one in entries:
        if not has_value(one.result):
            places[not one.result.status.failed, why_none(one.result), one.impl].append(place(one))
        elif one.result.status is Status.IMPRECISE:
            places[False, "imprecise", one.impl].append(place(one))
    lines = []
    for (_, word, impl), where in sorted(places.items(), key=lambda item: item[0][0]):
        at = f" at {listed(where, _PLACES, '; ')}" if any(where) else ""
        lines.append(one_line(f"{one_line(impl, 40)}: {word}{at}"))
    rest = len(lines) - _NOTES
    return [*lines[:_NOTES], f"and {rest:,} more such lines"] if rest > 1 else lines
