"""A run in few figures: geometric means of its speed-ups, and the fastest at each point."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from benchsys.kinds.registry import KINDS
from benchsys.spec.case import Case
from benchsys.spec.metrics import SECONDS, SPEEDUP
from benchsys.spec.result import Result, Status
from benchsys.stats.means import Ratio, geometric_mean, told_apart
from benchsys.stats.ratios import Estimate

MISSING, UNTIMED = "missing", "untimed"
Point = dict[str, Result]
"""By implementation."""


@dataclass(frozen=True)
class Mean:
    job: str | None
    impl: str | None
    """None stands for all of them."""
    speedup: float | None
    low: float | None
    high: float | None
    cases: int
    """Those in the mean."""
    left_out: dict[str, int]
    """The others by status, or as `untimed`, or as `missing` at a point of their job."""
    blind: int
    """How many of those in the mean are blind passes."""


@dataclass(frozen=True)
class Fastest:
    case: Case
    """One of the point's."""
    impls: list[str]
    """Several if the rounds do not tell them apart; none if no implementation has a time."""


@dataclass(frozen=True)
class Summary:
    """Of one pass, on one device of one hardware class."""

    hardware: str
    device: str
    metric: str
    """`speedup`, or `backward_speedup`."""
    means: list[Mean]
    fastest: list[Fastest]


def on_the_grid(case: Case) -> bool:
    """Random cases are not timed, and a file that does not load has no point."""
    return case.choices is None and not case.is_file


def _right(result: Result) -> bool:
    """Imprecise results keep their times, but earn by them only if the job accepts that."""
    accepted = result.status is Status.IMPRECISE and bool(result.case.accepted)
    return result.status is Status.PASS or accepted


def ratio_of(result: Result, metric: str) -> Ratio | None:
    if not _right(result) or not 0 < (value := result.metrics.get(metric, 0.0)) < math.inf:
        return None
    return Ratio(value, result.intervals.get(metric), result.samples.get(metric, ()))


def figures(mean: Estimate | None) -> tuple[float | None, float | None, float | None]:
    """The value and the two ends of its interval."""
    low, high = mean.interval if mean and mean.interval else (None, None)
    return mean.value if mean else None, low, high


def summaries(results: Iterable[Result]) -> list[Summary]:
    """Empty if nothing was timed, or if no job has a second implementation."""
    places: dict[tuple[str, str], dict[str, Point]] = defaultdict(lambda: defaultdict(dict))
    passes = {SECONDS: SPEEDUP}
    for result in results:
        if on_the_grid(case := result.case) and KINDS.get(case.kind):
            places[result.hardware, case.device][case.point][case.impl] = result
    for kind in KINDS.all().values():
        passes |= {name: spec.speedup for name, spec in kind.metrics.items() if spec.speedup}
    found = []
    for (hardware, device), every in places.items():
        for time, metric in passes.items():
            timed = [p for p in every.values() if any(time in r.metrics for r in p.values())]
            jobs = {_case(point).job for point in timed}
            points = [p for p in every.values() if time == SECONDS or _case(p).job in jobs]
            fastest = [_fastest(p, time, metric) for p in points if len({*p, _baseline(p)}) > 1]
            if timed and fastest:
                means = _means(points, metric)
                found.append(Summary(hardware, device, metric, means, fastest))
    return found


def _case(point: Point) -> Case:
    return next(iter(point.values())).case


def _baseline(point: Point) -> str:
    return _case(point).baseline or _case(point).impl


@dataclass
class _Tally:
    groups: dict[int, list[Ratio]] = field(default_factory=lambda: defaultdict(list))
    """By point: its cases share the baseline's rounds."""
    left_out: Counter[str] = field(default_factory=Counter)
    blind: int = 0

    def add(self, point: int, result: Result | None, ratio: Ratio | None) -> None:
        if result is None:
            self.left_out[MISSING] += 1
        elif ratio is None:
            self.left_out[UNTIMED if _right(result) else result.status.value] += 1
        else:
            self.groups[point].append(ratio)
            self.blind += bool(result.blind)

    def mean(self, job: str | None, impl: str | None) -> Mean:
        found = figures(geometric_mean(self.groups.values()))
        count, left_out = sum(map(len, self.groups.values())), dict(self.left_out.most_common())
        return Mean(job, impl, *found, count, left_out, self.blind)


def _means(points: Sequence[Point], metric: str) -> list[Mean]:
    """For each job and then for all jobs: each implementation, and then all but the baselines."""
    impls: dict[str, dict[str, None]] = defaultdict(dict)
    for point in points:
        impls[_case(point).job] |= dict.fromkeys(point)
    tallies: dict[str | None, dict[str | None, _Tally]] = defaultdict(lambda: defaultdict(_Tally))
    for number, point in enumerate(points):
        case = _case(point)
        for impl in (name for name in impls[case.job] if case.baseline not in ("", name)):
            result = point.get(impl)
            ratio = ratio_of(result, metric) if result else None
            for job in (case.job, None):
                for name in (impl, None):
                    tallies[job][name].add(number, result, ratio)
    return [
        tallies[job][impl].mean(job, impl)
        for job in _all_last(tallies)
        for impl in _all_last(tallies[job])
    ]


def _all_last(names: Iterable[str | None]) -> list[str | None]:
    return sorted(names, key=lambda name: name is None)


def _fastest(point: Point, time: str, metric: str) -> Fastest:
    """By speed-ups, whose turns are paired, or by times where the baseline has none."""
    case = _case(point)
    others = {impl: result for impl, result in point.items() if impl != case.baseline}
    ratios = {impl: r for impl, result in others.items() if (r := ratio_of(result, metric))}
    if by_speedup := bool(ratios):
        if case.baseline not in point or _right(point[case.baseline]):
            rounds = len(next(iter(ratios.values())).rounds)
            ratios[case.baseline] = Ratio(1.0, (1.0, 1.0), [1.0] * rounds)
    else:
        ratios = {impl: r for impl, result in point.items() if (r := ratio_of(result, time))}
    order = sorted(ratios, key=lambda impl: ratios[impl].value, reverse=by_speedup)
    tied = [impl for impl in order[1:] if not told_apart(ratios[order[0]], ratios[impl])]
    return Fastest(case, order[:1] + tied)
