"""Telling the shifts that all of a machine's series share from those of the code."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchsys.spec.alert import Change, Extent
from benchsys.stats.panel import Panel
from benchsys.tracking.timeline import Timeline
from benchsys.tracking.trends import WINDOW, DetectedChange, Trend

_FEWEST = 10  # cases: one commit may well slow down fewer, all alike
_POINTS = 3  # on each side: a machine may be slow for only a few runs
_MOST_STAYED = 0.05
_SPREADS = 4.0  # a machine does not slow every case by the same factor


@dataclass(frozen=True)
class _Event:
    first: Change
    """The change at whose place it was found."""
    span: tuple[int, int]
    most: float
    """The largest shift that it accounts for."""
    control_moved: bool | None
    """None if there is no control."""

    def part(self, change: Change) -> Change:
        runs = self.first.before_run, self.first.after_run
        placed = replace(change, before_run=runs[0], after_run=runs[1], kind=self.first.kind)
        return replace(placed, extent=Extent.NODE)


def attribute(
    detections: Sequence[DetectedChange], trends: Sequence[Trend], timeline: Timeline
) -> tuple[list[DetectedChange], list[Change]]:
    """The detections that stand, and the changes that a control shows to be a machine's.

    Without a control that is only likely, so such detections stand, marked as the node's.
    """
    by_hardware = defaultdict(list)
    for trend in trends:
        if trend.is_speed:
            by_hardware[trend.series.benchmark.hardware].append(trend)
    events = {
        id(detected): event
        for own in by_hardware.values()
        if len({trend.series.benchmark.id for trend in own}) >= _FEWEST
        for detected, event in _Machine(own, timeline).explains(detections)
    }
    places = {(timeline.commits_of(e.first), e.first.benchmark.hardware) for e in events.values()}
    machines = Counter(commits for commits, _ in places)
    standing, dropped = [], []
    for detected in detections:
        event = events.get(id(detected))
        if event is None or event.control_moved is False:
            standing.append(detected)
        elif event.control_moved:
            dropped.append(detected.change)
        elif machines[timeline.commits_of(event.first)] > 1:
            standing.append(detected)  # two machines do not slow down at the same commit
        else:
            standing.append(DetectedChange(event.part(detected.change), sharp=True))
    return standing, dropped


class _Machine:
    def __init__(self, trends: Sequence[Trend], timeline: Timeline) -> None:
        self._trends, self._timeline = trends, timeline
        self._panel = Panel([trend.logs for trend in trends])
        controls = list(filter(None, (trend.control_logs for trend in trends)))
        self._controls = Panel(controls) if controls else None

    def explains(
        self, detections: Sequence[DetectedChange]
    ) -> Iterator[tuple[DetectedChange, _Event]]:
        # A change in values from which the control is divided out goes beyond the node's.
        series = {trend.series.series_id for trend in self._trends if trend.values is trend.raw}
        own = [
            (d, self._timeline.span(d.change)) for d in detections if d.change.series_id in series
        ]
        events: list[_Event] = []
        firsts = {span: detected.change for detected, span in own}
        # The surest places come first, since noise puts some changes a few runs off.
        for span, _ in Counter(span for _, span in own).most_common():
            if all(_gap(span, event.span) > 1 for event in events):
                events += filter(None, [self._event(firsts[span], span)])
        for event in events:
            # Every series took part, so each one's nearest change is the event's.
            nearest = sorted(own, key=lambda pair: _gap(pair[1], event.span), reverse=True)
            for detected, span in {d.change.series_id: (d, at) for d, at in nearest}.values():
                later = detected.sharp and span[0] > event.span[1]
                size = abs(math.log(detected.change.effect or 1))
                if _gap(span, event.span) <= WINDOW and not later and size <= event.most:
                    yield detected, event

    def _event(self, change: Change, span: tuple[int, int]) -> _Event | None:
        shifts = self._panel.shifts(span, _POINTS, _POINTS)
        cases = {self._trends[row].series.benchmark.id for row in shifts.rows}
        common, threshold = shifts.common, math.log1p(self._trends[0].threshold)
        if len(cases) < _FEWEST or common < threshold or not shifts.rose:
            return None
        alike = shifts.spread <= math.hypot(common / 2, 1.5 * float(np.median(shifts.errors)))
        if not alike or shifts.stayed.mean() > _MOST_STAYED:
            return None
        control = self._controls and self._controls.shifts(span, _POINTS, _POINTS)
        most = common + max(common / 2, threshold, _SPREADS * shifts.spread)
        return _Event(change, span, most, control.common >= common / 2 if control else None)


def _gap(one: tuple[int, int], other: tuple[int, int]) -> int:
    """In runs: 0 if they overlap, and 1 if one ends where the other begins."""
    return max(one[0] - other[1] + 1, other[0] - one[1] + 1, 0)
