"""Recognise a staircase of cuts as one slow drift, and take the drift out of the series."""

import math
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from benchsys.stats.cuts import CONTEXT, SHORTEST, prune
from benchsys.stats.series import Floats, Series, middle
from benchsys.stats.steps import Shift, inflation

_SHORTEST = 20  # points; a quicker ramp is reported as steps
_ENOUGH = 8.0  # standard errors; more than a step needs, as slow noise looks like drift
_TREAD = 8  # points in a stair: more than a burst lasts
_SHARP = 5.0  # standard errors, by which the jump at a cut must exceed what a slope explains
_CUT_COST = 20.0  # variances that two more parameters must save: over 2 ln n, as levels sway
_MANY = 6  # this many stairs with no sharp edge are a drift even when it is not straight
_GRID = np.linspace(0, 1, 17)


@dataclass(frozen=True)
class Drift(Shift):
    stairs: tuple[int, ...]
    """The edges of the segments that it stands for."""

    def explains(self, step: Shift) -> bool:
        """As a tooth of a sawtooth: the step is within one tooth of it, and no higher."""
        length, height = self.end - self.start, abs(self.after - self.before)
        near = self.start - length <= step.start <= self.end + length
        return near and abs(step.after - step.before) <= height


def find_drifts(series: Series, cuts: list[int], min_effect: float) -> list[Drift]:
    sums = np.concatenate(([0.0], (series.calm - series.calm[0]).cumsum()))

    def margin(low: int, cut: int, high: int) -> float:
        """Only firm stairs count, so that a burst or a sway does not break a staircase in two."""
        if min(cut - low, high - cut) < _TREAD:
            return -_ENOUGH - 1 / (1 + abs(_shift(sums, low, cut, high)))
        noise = series.noise.item(cut)
        variance = noise**2 * (1 / (cut - low) + 1 / (high - cut)) + series.wander(noise) ** 2 / 4
        return abs(_shift(sums, low, cut, high)) / math.sqrt(variance) - _ENOUGH

    cuts = prune(cuts, len(series.calm), margin)
    edges = [0, *cuts, len(series.calm)]
    slopes = [_slope(series, sums, *edges[i : i + 3]) for i in range(len(cuts))]
    drifts: list[Drift] = []
    first = 0
    for direction, group in groupby(slopes):
        count = len(list(group))
        stairs, first = edges[first : first + count + 2], first + count
        if drifts:  # a rise and the fall after it share a segment
            stairs[0] = max(stairs[0], min(drifts[-1].end, stairs[1] - 1))
        drift = _fit(series, stairs, min_effect) if direction else None
        if drift and (not drifts or drift.start >= drifts[-1].end):
            drifts.append(drift)
    return drifts


def teeth(series: Series, drifts: list[Drift]) -> set[Drift]:
    """Those that cover the same ground again and again: a sawtooth, as of a heap that fills."""
    found = {drift for drift in drifts if _retraces(series, drift)}
    for one, other in pairwise(drifts):
        rise = one.after - one.before
        alike = rise * (other.after - other.before) > 0 and other.start - one.start < CONTEXT
        if alike and (other.before - one.before) / rise < 0.5:
            found |= {one, other}
    return found


def without(series: Series, drifts: list[Drift]) -> tuple[Series, Floats]:
    """The series less its drifts, and how far they had moved it at each position."""
    moves = np.zeros(len(series.calm))
    for drift in drifts:
        moves[drift.start + 1 : drift.end + 1] = np.diff(_fitted_values(series, drift))
    trend = moves.cumsum()
    return replace(series, scaled=series.scaled - trend, calm=series.calm - trend), trend


def _retraces(series: Series, drift: Drift) -> bool:
    """A quick drift that is undone at once, or leads to where the series has lately been."""
    length, rise = drift.end - drift.start, drift.after - drift.before
    if length >= CONTEXT / 4:
        return False
    earlier = series.calm[max(drift.start - CONTEXT, 0) : drift.start]
    later = series.calm[drift.end : drift.end + length]
    seen = np.count_nonzero((earlier - drift.before) / rise > 0.5) > length
    return bool(seen or (middle(later) - drift.before) / rise < 0.5)


def _shift(sums: Floats, low: int, cut: int, high: int) -> float:
    here = sums.item(cut)
    return (sums.item(high) - here) / (high - cut) - (here - sums.item(low)) / (cut - low)


def _slope(series: Series, sums: Floats, low: int, cut: int, high: int) -> int:
    """1 or -1 for a cut that may lie on a rise or a fall; 0 for a sharp one."""
    width = max(SHORTEST, min(cut - low, high - cut) // 4)
    whole, near = _shift(sums, low, cut, high), _shift(sums, cut - width, cut, cut + width)
    direction = 1 if whole > 0 else -1
    # On a straight slope, the windows differ by their share of the segments' length.
    excess = direction * (near - whole * min(0.9, 3 * width / (high - low)))
    return 0 if excess > _SHARP * series.noise.item(cut) * math.sqrt(2 / width) else direction


def _fit(series: Series, stairs: list[int], min_effect: float) -> Drift | None:
    """A level, a ramp and another level, if they explain the stairs better than steps do."""
    low, high, count = stairs[0], stairs[-1], len(stairs) - 2
    size = high - low
    if size <= _SHORTEST:
        return None
    centre = float(series.calm[low:high].mean())
    points = series.calm[low:high] - centre
    start, end = _best_ramp(points)
    if end - start < _SHORTEST:
        return None
    ramp = np.clip((np.arange(size) - start) / (end - start), 0, 1)
    share = float(ramp.mean())
    ramp -= share
    spread = float(ramp @ ramp)
    rise = float(ramp @ points) / spread
    rest = points - rise * ramp
    squares = float(rest @ rest)
    noise = max(math.sqrt(squares / (size - 4)), series.floor)
    factor = inflation(float(rest[1:] @ rest[:-1]) / (size * noise**2))
    if count < _MANY:
        totals = np.add.reduceat(points, np.array(stairs[:-1]) - low)
        as_steps = float(points @ points - (totals**2 / np.diff(stairs)).sum())
        # A ramp has four parameters; steps have two each, and one more.
        if squares - as_steps > (count - 1.5) * factor * _CUT_COST * noise**2:
            return None
    before, after = centre - rise * share, centre + rise * (1 - share)
    evidence = abs(rise) / math.sqrt(noise**2 * factor / spread + series.wander(noise) ** 2)
    if evidence < _ENOUGH or not series.differ(before, after, min_effect):
        return None
    return Drift(low + start, low + end, before, after, noise, evidence, tuple(stairs))


def _best_ramp(points: Floats) -> tuple[int, int]:
    """The least-squares ends of a ramp through centred `points`, by ever finer grids."""
    size = len(points)
    sums, moments = points.cumsum(), (points * np.arange(size)).cumsum()
    start = end = reach = (size - 1) / 2
    while True:
        offsets = reach * (2 * _GRID - 1)
        starts = np.clip(np.rint(start + offsets), 0, size - 2).astype(int)[:, None]
        ends = np.maximum(np.clip(np.rint(end + offsets), 0, size - 1).astype(int), starts + 1)
        length, flat = ends - starts, size - 1 - ends
        sloped = moments[ends] - moments[starts] - starts * (sums[ends] - sums[starts])
        total = (length + 1) / 2 + flat
        spread = (length + 1) * (2 * length + 1) / (6 * length) + flat - total**2 / size
        row, column = divmod(
            int(((sloped / length - sums[ends]) ** 2 / spread).argmax()), len(_GRID)
        )
        start, end = int(starts[row, 0]), int(ends[row, column])
        if reach <= len(_GRID) // 2:
            return start, end
        reach = max(reach / 6, len(_GRID) // 2)


def _fitted_values(series: Series, drift: Drift) -> Floats:
    """The drift from start to end, bent through the stairs so as to follow a curve."""
    knots = [(float(drift.start), drift.before)]
    for low, high in pairwise(drift.stairs):
        if drift.start < low and high <= drift.end:
            knots.append(((low + high - 1) / 2, float(series.calm[low:high].mean())))
    at, levels = zip(*knots, (drift.end, drift.after), strict=True)
    fitted: Floats = np.interp(np.arange(drift.start, drift.end + 1), at, levels)
    return fitted
