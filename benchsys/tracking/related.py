"""A shift that is too small to see in one series, but that related cases share at one commit."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from benchsys.spec.alert import Change, Extent
from benchsys.spec.metrics import Direction, MetricSpec
from benchsys.stats.changes import Change as Step
from benchsys.stats.panel import Panel, Points, Shifts, pooled
from benchsys.stats.series import Floats
from benchsys.tracking.timeline import Span, Timeline
from benchsys.tracking.trends import SHARP, WINDOW, DetectedChange, Trend

FEWEST = 5  # series in a group
_LEAST = 1 / 3  # of the threshold, however many share it: below that, real levels sway
_MOST_STAYED = 1 / 3
MISPLACED = 3  # points, by which noise moves a faint step


def with_shared_changes(
    detections: Sequence[DetectedChange], trends: Sequence[Trend], timeline: Timeline
) -> list[DetectedChange]:
    """Each series that takes part gains a change, in place of a faint one of its own there."""
    alike, by_series = defaultdict(list), defaultdict(list)
    for detected in detections:
        by_series[detected.change.series_id].append(detected)
    for trend in trends:
        series, spec = trend.series, trend.series.spec
        if trend.is_speed and not spec.threshold:
            alike[series.benchmark.hardware, series.metric, spec.direction].append(trend)
    for own in alike.values():
        if len(own) >= FEWEST:
            _Search(own, timeline, by_series).run(len(trends))
    return [detected for own in by_series.values() for detected in own]


def part(trend: Trend, timeline: Timeline, span: Span, size: float) -> Change:
    """In a shift that it shares, with the size of all: the series' own is less exact."""
    last, first = timeline.aligned(trend.places).searchsorted([span[0] + 1, span[1]]) - [1, 0]
    before = float(np.median(trend.raw[: last + 1][-WINDOW:]))
    return Change(
        benchmark=trend.series.benchmark,
        kind="step",
        before_run=timeline.runs[trend.places[last]].id,
        after_run=timeline.runs[trend.places[min(first, len(trend.places) - 1)]].id,
        series_id=trend.series.series_id,
        metric=trend.series.metric,
        unit=trend.series.spec.unit,
        before=before,
        after=before * math.exp(trend.sign * size),
        extent=Extent.RELATED,
    )


def control_logs(trends: Iterable[Trend], timeline: Timeline) -> list[Points]:
    controls = (trend.control for trend in trends if trend.control and trend.steady is not None)
    return [(timeline.aligned(places), np.log(times)) for places, times in controls]


def family(job: str) -> str:
    """Its name without the last part: that of `test_mm[half]` is `test_mm`."""
    return re.sub(r"\[.*\]$|[/.:_ -]+[^]/.:_ -]+$", "", _without_numbers(job))


def stems(job: str) -> set[str]:
    return {_without_numbers(job), family(job)}


def _without_numbers(job: str) -> str:
    return re.sub(r"\d+", "0", job)


def _groups(trends: Sequence[Trend]) -> list[tuple[int, ...]]:
    """The smallest first, so that a shift is not blamed on cases that merely stand near it."""
    namesakes, others = (defaultdict[object, list[int]](list) for _ in range(2))
    for row, trend in enumerate(trends):
        case = trend.series.benchmark.case
        for name in {case.job, (case.job, case.impl), *stems(case.job)}:
            namesakes[name].append(row)
        for trait in (("impl", case.impl), ("dtype", case.dtype), "any"):
            others[trait].append(row)
    # What all cases share, however unlike, is the machine's unless a control says otherwise.
    controlled = any(trend.steady is not None for trend in trends)
    wider = (rows for rows in others.values() if controlled or len(rows) < len(trends))
    groups = {tuple(rows) for rows in (*namesakes.values(), *wider) if len(rows) >= FEWEST}
    return sorted(groups, key=lambda rows: (len(rows), rows))


class _Search:
    """Among the series of one metric on one hardware class."""

    def __init__(
        self,
        trends: Sequence[Trend],
        timeline: Timeline,
        by_series: Mapping[int | None, list[DetectedChange]],
    ) -> None:
        self._trends, self._timeline = trends, timeline
        self._found = [by_series[trend.series.series_id] for trend in trends]
        self._logs = [(timeline.aligned(t.places), _without_large_changes(t)) for t in trends]
        self._controls = [control_logs([trend], timeline) for trend in trends]
        self._panel = Panel(self._logs)

    def run(self, watched: int) -> None:
        for rows in _groups(self._trends):
            for step, whole in self._pool(rows).regressions(self._timeline, watched):
                movers = self._movers(rows, step, self._timeline.span(whole.change))
                if len(movers) >= FEWEST and movers.common >= self._least(len(movers)):
                    for row in movers.rows:
                        self._share(row, whole, movers.common)

    def _least(self, count: int) -> float:
        """A change counts for more, the more cases it slows."""
        return self._trends[0].threshold * max(_LEAST, 2 / math.sqrt(count))

    def _pool(self, rows: Sequence[int]) -> Trend:
        """The group as one series, in which a rise is for the worse."""
        places, means = pooled([self._logs[row] for row in rows], FEWEST)
        control = None
        if controls := [logs for row in rows for logs in self._controls[row]]:
            at, logs = pooled(controls, 1)
            control = at, np.exp(logs)
        first = self._trends[rows[0]].series
        series = replace(first, spec=MetricSpec(direction=Direction.LOWER))
        # The detector believes a fresh step only from one and a half times its threshold.
        return Trend(series, places, np.exp(means), control, self._least(len(rows)) / 1.5)

    def _movers(self, rows: Sequence[int], step: Step, span: tuple[int, int]) -> Shifts:
        """Each series is held against itself, as a pool also moves when its members change."""
        every = self._panel.shifts(span, 2 * WINDOW, min(step.points, 2 * WINDOW))
        inside = np.isin(every.rows, rows)
        others, own = every.where(~inside), every.where(inside)
        own = own.where(np.array([self._is_free(row, span[1]) for row in own.rows], bool))
        nobody = own.where(np.zeros(len(own), bool))
        if len(own) < FEWEST or not own.rose:
            return nobody
        if len(others) >= FEWEST and others.common >= own.common / 2:
            return nobody  # it is a larger group's, or the machine's
        return nobody if own.stayed.mean() > _MOST_STAYED else own.where(~own.stayed)

    def _is_free(self, row: int, place: int) -> bool:
        near = self._near(row, place, WINDOW)
        faint = (
            not (d.sharp or d.change.strong or d.change.extent is Extent.RELATED) for d in near
        )
        return all(faint) and near == self._near(row, place, MISPLACED)

    def _near(self, row: int, place: int, reach: int) -> list[DetectedChange]:
        """Its changes that lie within so many of its own points."""
        index, at = self._trends[row].places.searchsorted, self._logs[row][0].searchsorted(place)
        spans = ((own, index(self._timeline.span(own.change))) for own in self._found[row])
        return [own for own, (good, bad) in spans if good - reach < at <= bad + reach]

    def _share(self, row: int, whole: DetectedChange, size: float) -> None:
        span, pool = self._timeline.span(whole.change), whole.change
        for faint in self._near(row, span[1], MISPLACED):
            self._found[row].remove(faint)
        own = part(self._trends[row], self._timeline, span, size)
        own = replace(own, kind=pool.kind, strong=pool.strong, standing=pool.standing)
        self._found[row].append(DetectedChange(own, whole.sharp))


def _without_large_changes(trend: Trend) -> Floats:
    """Those would pull the pool along."""
    logs = trend.logs
    for found in trend.changes:
        if abs(found.after - found.before) >= max(
            SHARP * found.noise, trend.threshold * found.before
        ):
            size = trend.sign * math.log(found.after / found.before)
            logs = logs - np.interp(np.arange(len(logs)), [found.index - 1, found.end], [0, size])
    return logs
