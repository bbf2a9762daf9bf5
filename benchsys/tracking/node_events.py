"""Finding the shifts that all of a machine's series share, and taking them out of each."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchsys.spec.alert import Extent, Standing
from benchsys.stats.changes import Change as Step
from benchsys.stats.changes import detect_changes
from benchsys.stats.panel import Panel, Points, Shifts, pooled
from benchsys.stats.series import Floats
from benchsys.tracking import related
from benchsys.tracking.timeline import Span, Timeline, overlap
from benchsys.tracking.trends import WINDOW, DetectedChange, Trend

_FEWEST = 10  # cases: one commit may well slow down fewer, all alike
_MOST_STAYED = 0.05
_SPREADS = 4.0  # a machine does not slow every case by the same factor
_SIDE = 6  # points on each side of a change
_FINEST = 1 / 9  # of the threshold, as in the largest group of related cases
_WANDERING = 3  # shifts within three windows of each other


@dataclass(frozen=True)
class _Shift:
    """Of all of a machine's series."""

    step: Step
    span: Span
    size: float
    """A logarithm, positive for the worse."""
    movers: Shifts
    control: float | None
    """How far the control moved, if there is one."""


class NodeEvents:
    def __init__(self, trends: Sequence[Trend], timeline: Timeline) -> None:
        by_machine = defaultdict(list)
        for trend in trends:
            if trend.is_speed:
                by_machine[trend.series.benchmark.machine].append(trend)
        self._machines = {
            name: _Machine(own, timeline)
            for name, own in by_machine.items()
            if len({trend.series.benchmark.id for trend in own}) >= _FEWEST
        }
        every = [(machine, s) for machine in self._machines.values() for s in machine.shifts]
        for machine in self._machines.values():
            machine.acquit([shift for other, shift in every if other is not machine])
        steadied = {t.series.series_id: t for m in self._machines.values() for t in m.steadied()}
        self.trends = [steadied.get(trend.series.series_id, trend) for trend in trends]
        """As they would be without the events."""

    def parts(self, watched: int) -> Iterator[tuple[DetectedChange, bool]]:
        """Each series' part in each slowdown, and whether a control proves it the machine's."""
        for machine in self._machines.values():
            yield from machine.slowdowns(watched)

    def explain(self, detected: DetectedChange) -> bool:
        """Whether it is only what remains of an event: not every case feels one alike."""
        machine = self._machines.get(detected.change.benchmark.machine)
        return machine is not None and machine.explains(detected)


class _Machine:
    def __init__(self, trends: Sequence[Trend], timeline: Timeline) -> None:
        self._trends, self._timeline = trends, timeline
        self._rows = {trend.series.series_id: row for row, trend in enumerate(trends)}
        names = [related.family(trend.series.benchmark.case.job) for trend in trends]
        _, families, sizes = np.unique(names, return_inverse=True, return_counts=True)
        self._families = np.where(sizes[families] < related.FEWEST, len(sizes), families)
        """The small ones count as one."""
        self._threshold = math.log1p(trends[0].threshold)
        logs = [(timeline.aligned(trend.places), trend.logs) for trend in trends]
        self._panel = Panel(logs)
        controls = related.control_logs(trends, timeline)
        self._controls = Panel(controls) if controls else None
        places, course = pooled(logs, _FEWEST)
        steps = detect_changes(np.exp(course), min_effect=trends[0].threshold * _FINEST)
        self._steps = {s: (int(places[max(s.index - 1, 0)]), int(places[s.end])) for s in steps}
        self.shifts = list(self._shifts(len(course)))
        if not controls:
            self.shifts = list(filter(self._is_no_small_step, self.shifts))

    def _shifts(self, length: int) -> Iterator[_Shift]:
        edges = [0, *(step.index for step in self._steps), length]
        for (step, span), since, stop in zip(self._steps.items(), edges, edges[2:], strict=False):
            reach = [min(max(count, 1), WINDOW) for count in (step.index - since, stop - step.end)]
            sign = 1 if step.after > step.before else -1
            shifts = self._panel.shifts(span, *reach).times(sign)
            shifts = shifts.where((shifts.errors > 0) | (shifts.sizes != 0))  # not the constants
            controls = self._controls and self._controls.shifts(span, *reach)
            control = controls.common if controls else None
            steady = control is not None and sign * control < shifts.common / 2
            if not steady and self._all_moved(shifts):
                yield _Shift(
                    step, span, sign * shifts.common, shifts.where(~shifts.stayed), control
                )

    def _all_moved(self, shifts: Shifts) -> bool:
        cases = {self._trends[row].series.benchmark.id for row in shifts.rows}
        if len(cases) < _FEWEST or not shifts.rose:
            return False
        alike = shifts.spread <= math.hypot(shifts.common / 2, 1.5 * np.median(shifts.errors))
        return bool(alike and shifts.stayed_with(self._families).mean() <= _MOST_STAYED)

    def _is_no_small_step(self, shift: _Shift) -> bool:
        """Such a step is left to the search among related cases, unless the level wanders."""
        near = sum(abs(other.step.index - shift.step.index) <= 3 * WINDOW for other in self.shifts)
        alone = any(stairs[0] is shift is stairs[-1] for stairs in _staircases(self.shifts))
        return abs(shift.size) >= self._threshold or near >= _WANDERING or not alone

    def acquit(self, elsewhere: Sequence[_Shift]) -> None:
        """Two machines do not change their speed at the same commit."""

        def coincide(one: _Shift, other: _Shift) -> bool:
            ranks = self._timeline.ranks
            return overlap(ranks(one.span), ranks(other.span)) and 1 / 3 < other.size / one.size < 3

        self.shifts = [
            shift
            for shift in self.shifts
            if shift.control is not None or not any(coincide(shift, other) for other in elsewhere)
        ]

    def steadied(self) -> list[Trend]:
        taken = defaultdict(list)
        for shift in self.shifts:
            for row in shift.movers.rows.tolist():
                taken[row].append(shift)
        trends = list(self._trends)
        for row, shifts in taken.items():
            trend = trends[row]
            control = trend.control and (
                trend.control[0],
                self._without(trend.control, [(s.span, s.control or 0) for s in shifts]),
            )
            sizes = [(shift.span, trend.sign * shift.size) for shift in shifts]
            raw = self._without((trend.places, trend.raw), sizes)
            trends[row] = replace(trend, raw=raw, control=control)
        return trends

    def _without(self, points: Points, sizes: Sequence[tuple[Span, float]]) -> Floats:
        places = self._timeline.aligned(points[0])
        moved = sum(np.interp(places, span, [0, size]) for span, size in sizes)
        return np.asarray(points[1] / np.exp(moved))

    def explains(self, detected: DetectedChange) -> bool:
        row = self._rows.get(detected.change.series_id or 0)
        if row is None:
            return False
        places, size = self._trends[row].places, detected.change.severity[1]
        aligned = self._timeline.aligned(places)
        start, end = places.searchsorted(self._timeline.span(detected.change))

        def near(span: Span, reach: int) -> bool:
            first, last = aligned.searchsorted(span)
            return overlap((start, end), (first, last), reach)

        for shift in self.shifts:
            most = max(abs(shift.size) / 3, _SPREADS * shift.movers.spread)
            if size <= most and near(shift.span, 0 if detected.sharp else related.MISPLACED):
                return True
        if self._controls or any(near(span, related.MISPLACED) for span in self._steps.values()):
            return False
        # All moved, yet their course has no step here: it is a burst, or a rise that goes on.
        around = self._panel.shifts((aligned[start], aligned[end]), _SIDE, _SIDE)
        if len(around) < _FEWEST or not around.rose or around.common < size / 2:
            return False
        return bool(around.stayed_with(self._families).mean() <= 4 * _MOST_STAYED)

    def slowdowns(self, watched: int) -> Iterator[tuple[DetectedChange, bool]]:
        done = 0
        for stairs in _staircases(self.shifts):
            done += len(stairs)
            first, size = stairs[0], sum(shift.size for shift in stairs)
            if size < self._threshold:
                continue
            since = itertools.accumulate(shift.size for shift in self.shifts[done:])
            over = any(change <= -2 * size / 3 for change in since)
            for row in first.movers.rows:
                span = first.span[0], stairs[-1].span[1]
                change = replace(
                    related.part(self._trends[row], self._timeline, span, size),
                    kind=first.step.kind if len(stairs) == 1 else "drift",
                    extent=Extent.NODE,
                    strong=any(shift.step.strong(watched) for shift in stairs),
                    standing=Standing.FIXED if over else Standing.OPEN,
                )
                yield DetectedChange(change, sharp=True), first.control is not None


def _staircases(shifts: Sequence[_Shift]) -> list[list[_Shift]]:
    """A machine that slows down gradually gives several steps, which are one event."""
    found: list[list[_Shift]] = []
    for previous, shift in zip([None, *shifts], shifts, strict=False):
        follows = previous and shift.step.index - previous.step.end <= WINDOW
        if previous and follows and previous.size * shift.size > 0:
            found[-1].append(shift)
        else:
            found.append([shift])
    return found
