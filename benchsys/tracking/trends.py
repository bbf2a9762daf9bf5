"""What one series says: where it got worse, whether its node did, and whether it came back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from benchsys.spec.alert import Change, Extent, Standing
from benchsys.spec.metrics import Direction
from benchsys.stats import changes as detector
from benchsys.stats.panel import Points
from benchsys.stats.series import difference_noise
from benchsys.store.histories import Watched
from benchsys.tracking.timeline import Timeline

WINDOW = 10  # points on each side of a change that a level is taken from
SHARP = 5.0  # noise units; a smaller step is often placed a point or two off
_RELAPSE_POINTS = 3  # as for any large step; twice as many are strong evidence
_BACK = 4.0  # standard errors between the latest points and the worse level


@dataclass(frozen=True)
class DetectedChange:
    change: Change
    sharp: bool
    """Whether its place is certain."""


@dataclass(frozen=True)
class Trend:
    series: Watched
    places: NDArray[np.int32]
    raw: NDArray[np.float64]
    control: Points | None
    threshold: float

    @property
    def is_speed(self) -> bool:
        """Whether it is a time or a rate, which a machine can change, and has a logarithm."""
        unit = self.series.spec.unit
        return (unit == "s" or unit.endswith("/s")) and bool(self.raw.min() > 0)

    @property
    def sign(self) -> int:
        return 1 if self.series.spec.direction is Direction.LOWER else -1

    @property
    def logs(self) -> NDArray[np.float64]:
        """Of a speed. They rise when it gets worse."""
        return self.sign * np.log(self.raw)

    @cached_property
    def steady(self) -> NDArray[np.float64] | None:
        """The values as they would be if the node's speed had never changed."""
        if self.control is None or not self.control[1].all():
            return None
        places, times = self.control
        return self.raw / np.interp(self.places, places, times) * np.median(times)

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """The control has noise of its own, so it is divided out only where that helps."""
        quieter = self.steady is not None and difference_noise(self.steady) < difference_noise(
            self.raw
        )
        return self.steady if quieter and self.steady is not None else self.raw

    @cached_property
    def changes(self) -> list[detector.Change]:
        return self._changes_in(self.values)

    def _changes_in(self, values: NDArray[np.float64]) -> list[detector.Change]:
        effect = self.series.spec.threshold or self.threshold / 2
        return detector.detect_changes(values, min_effect=min(effect, detector.MIN_EFFECT))

    def marks(self) -> Iterator[tuple[detector.Change, bool]]:
        """For a chart of the raw values: each change, and whether it is the node's."""
        own = [found for found in self.changes if not self.of_the_node(found)]
        yield from ((found, False) for found in own)
        for found in self.changes if self.values is self.raw else self._changes_in(self.raw):
            if self.steady is not None and all(abs(found.index - o.index) > 2 for o in own):
                yield found, True

    def worse(self, before: float, after: float) -> float:
        """By how much, in the series' units; negative for an improvement."""
        return self.sign * (after - before)

    def of_the_node(self, found: detector.Change) -> bool:
        """A kernel's change shows, by half at least, both in its time and beside the control."""
        if self.steady is None or min(found.before, found.after) <= 0:
            return False
        bounds = [0, *(change.index for change in self.changes), len(self.raw)]
        start = max(found.index - WINDOW, *(b for b in bounds if b < found.index), 0)
        stop = min(found.end + WINDOW, *(b for b in bounds if b > found.end), len(self.raw))
        other = self.raw if self.values is self.steady else self.steady
        before, after = (
            np.median(other[start : max(found.index, 1)]),
            np.median(other[found.end : stop]),
        )
        return bool(np.log(after / before) / math.log(found.after / found.before) < 0.5)

    def regressions(
        self, timeline: Timeline, watched: int
    ) -> Iterator[tuple[detector.Change, DetectedChange]]:
        for found in self.changes:
            if not self._counts(found) or self._undoes(found) or self.of_the_node(found):
                continue
            good = max(found.index - 1, 0)
            over = self._recovered(good, found.end, found.before, found.after)
            change = Change(
                benchmark=self.series.benchmark,
                kind=found.kind,
                before_run=timeline.runs[self.places[good]].id,
                after_run=timeline.runs[self.places[found.end]].id,
                series_id=self.series.series_id,
                metric=self.series.metric,
                unit=self.series.spec.unit,
                before=found.before,
                after=found.after,
                strong=found.strong(watched),
                standing=Standing.FIXED if over else Standing.OPEN,
            )
            yield found, DetectedChange(change, self._sharp(found))

    def _sharp(self, found: detector.Change) -> bool:
        """An outlier beside a step can pass for its first point, and move it."""
        step, edge = abs(found.after - found.before), self.values[found.index - 1 : found.index + 1]
        clean = np.abs(edge - [found.before, found.after]).max() <= max(3 * found.noise, step / 8)
        return found.kind == "step" and step >= SHARP * found.noise and bool(clean)

    def _counts(self, found: detector.Change) -> bool:
        least = self.series.spec.least_change(found.before, self.threshold)
        step = self.worse(found.before, found.after)
        return step > 0 and step >= least

    def _undoes(self, found: detector.Change) -> bool:
        """The end of a few lucky points is no regression."""
        earlier = [change for change in self.changes if change.index < found.index]
        if not earlier or found.index - earlier[-1].index > 3:
            return False
        left = self.worse(earlier[-1].before, found.after)
        return left < self.worse(found.before, found.after) / 4

    def is_over(self, change: Change, timeline: Timeline) -> bool:
        """Whether the series has won two thirds of a known change back."""
        before, after = change.before or 0.0, change.after or 0.0
        if not timeline.holds(change):  # its commits were force-pushed away
            newer = timeline.runs[self.places[-1]].id > change.after_run
            return newer and self.worse(before, self.values[-1]) <= self.worse(before, after) / 3
        if change.extent is not Extent.OWN:
            return False  # only the pool that showed it can tell
        levels = self._in_history(change, timeline)
        return levels is not None and self._recovered(*levels)

    def relapse(self, change: Change, timeline: Timeline) -> DetectedChange | None:
        """A fault that comes back within a few runs of its fix is no new step to the detector."""
        if change.extent is not Extent.OWN:
            return None
        if not timeline.holds(change) or not (levels := self._in_history(change, timeline)):
            return None
        _, bad, before, after = levels
        step, noise = self.worse(before, after), difference_noise(self.values)
        sound = [
            i
            for i in range(bad, len(self.values))
            if self.worse(before, self.values[i]) <= step / 3
        ]
        since = self.values[sound[-1] + 1 :] if sound else self.values[:0]
        if len(since) < _RELAPSE_POINTS or step < SHARP * noise:
            return None
        if self.worse(before, float(np.median(since))) < 2 * step / 3:
            return None
        again = replace(
            change,
            id=None,
            before_run=timeline.runs[self.places[sound[-1]]].id,
            after_run=timeline.runs[self.places[sound[-1] + 1]].id,
            before=before,
            after=float(np.median(since)),
            standing=Standing.OPEN,
            strong=change.strong and len(since) >= 2 * _RELAPSE_POINTS,  # a burst may recur too
        )
        unmeasured = replace(
            again, kind="step", ratio=None, low=None, high=None, remark="", reason=None, told=False
        )
        return DetectedChange(unmeasured, sharp=True)

    def _in_history(
        self, change: Change, timeline: Timeline
    ) -> tuple[int, int, float, float] | None:
        """The indices of its last good and its first bad point, and the two levels."""
        start, end = timeline.span(change)
        good = int(np.searchsorted(self.places, start, side="right")) - 1
        before, after = change.before or 0.0, change.after or 0.0
        if good < 0:
            return None
        if change.kind == "step" and change.effect and before > 0:
            # Paired rounds give a true ratio, but their levels are those of another hour.
            window = self.values[self._level_start(good) : good + 1]
            alike = np.abs(window - window[-1]) <= abs(window[-1] * (change.effect - 1)) / 2
            before = float(np.median(window[alike]))
            after = before * change.effect
        return good, int(np.searchsorted(self.places, end)), before, after

    def _level_start(self, index: int) -> int:
        return max(index + 1 - WINDOW, 0, *(c.end for c in self.changes if c.end <= index))

    def _recovered(self, good: int, bad: int, before: float, after: float) -> bool:
        step = self.worse(before, after)
        for later in self.changes:
            back = self.worse(before, later.after) <= step / 3
            improved = self.worse(later.before, later.after) <= -step / 2
            if later.index > bad and back and improved and not self.of_the_node(later):
                return True
        if len(self.values) < WINDOW / 2:
            return False  # too short to know its noise
        since, known = self.values[bad + 1 :], good + 1 - self._level_start(good)
        noise = difference_noise(self.values)
        for count in range(1, min(len(since), WINDOW) + 1):
            level = float(np.median(since[-count:]))
            error = noise * math.sqrt(1 / count + 1 / known) * (2 if count < 3 else 1)
            if self.worse(before, level) <= step / 3 and self.worse(level, after) > _BACK * error:
                return True
        return False
