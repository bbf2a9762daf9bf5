"""Find the steps and drifts in a history. docs/detection.md describes the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from benchsys.stats.bursts import Excursion, find_bursts, flatten, may_be_a_burst
from benchsys.stats.cuts import SHORTEST, find_cuts, subdivide
from benchsys.stats.drifts import Drift, find_drifts, teeth, without
from benchsys.stats.series import Series, as_floats, prepare
from benchsys.stats.shapes import refined
from benchsys.stats.steps import FRESH, Judge, Shift

MIN_EFFECT = 0.01
_PASSES = 3  # flattening one burst can uncover another; seldom more than twice
_CLEAR = 7.0  # standard errors, for a step in mid-drift: less may be the drift's own unevenness
_STRONG_POINTS = 6  # the bursts in quiet commit histories are shorter
_UNSURE = 2.0  # evidence that is not strong even for a single series
_NIGHTS = 20  # to one false notification
_SWAY = 0.5  # noise units: autocorrelated noise holds a level this far off for tens of points


@dataclass(frozen=True)
class Change:
    index: int
    """The position in the input of the first value after a step, or where a drift starts."""
    end: int
    """`index` for a step. For a drift, where it ends: the last value, if it is still going."""
    kind: Literal["step", "drift"]
    before: float
    after: float
    """Robust levels, in the values' units."""
    points: int
    """How many values, from `index` to the next step, are nearer `after` than `before`."""
    evidence: float
    """A cautious z score: larger is surer."""
    noise: float
    """A robust standard deviation of single values around `before`, in the values' units."""

    def strong(self, series_count: int) -> bool:
        """Whether to tell people without measuring again, among so many watched series."""
        if series_count < 1:
            raise ValueError(f"series_count must be at least 1; got {series_count}")
        # A normal variable passes sqrt(2 ln n) less than once in n tries.
        needed = math.sqrt(2 * math.log(_NIGHTS * series_count))
        return self.points >= _STRONG_POINTS and self.evidence >= needed


def detect_changes(
    values: Sequence[float] | ArrayLike, *, min_effect: float = MIN_EFFECT
) -> list[Change]:
    """The changes in a history, oldest first, that move its level by `min_effect` (0.01 is 1 %).

    NaN, infinities and None are skipped; indices count them all the same.
    """
    if not 0 <= min_effect < math.inf:
        raise ValueError(f"min_effect is a fraction from 0 up, such as 0.01; got {min_effect}")
    raw = as_floats(values)
    if np.count_nonzero(np.isfinite(raw)) < 2 * SHORTEST:
        return []
    # The floor gives a constant history a finite score, and one at which any jump that counts is
    # ten noise units. Below 1e-7 lies the rounding of float32.
    series = prepare(raw, floor=max(min(min_effect, MIN_EFFECT) / 10, 1e-7))
    shifts = _shifts(series, min_effect)
    changes = []
    next_step = next_change = len(series.scaled)
    for previous, shift in reversed(list(zip([None, *shifts], shifts, strict=False))):
        is_step = shift.start == shift.end
        # A drift does not end the level that a step led to: it may set off from the same point.
        changes.append(_change(series, shift, previous, next_step if is_step else next_change))
        next_step, next_change = shift.start if is_step else next_step, shift.start
    return [change for change in reversed(changes) if change.points]


def _shifts(series: Series, min_effect: float) -> list[Shift]:
    cuts = find_cuts(series)
    if not cuts:
        return refined(series, [], min_effect)
    drifts = find_drifts(series, cuts, min_effect)
    cycle = teeth(series, drifts)
    drifts = [drift for drift in drifts if drift not in cycle]
    if drifts:
        steps = _steps_beside(series, drifts, min_effect)
    else:
        steps = _steps(series, cuts, min_effect)
    steps = [step for step in steps if not any(tooth.explains(step) for tooth in cycle)]
    # A drift that sets off from a step starts with the next value: no two changes share an index.
    taken = {step.start for step in steps}
    drifts = [replace(drift, start=drift.start + (drift.start in taken)) for drift in drifts]
    return sorted([*steps, *drifts], key=lambda shift: shift.start)


def _steps_beside(series: Series, drifts: list[Drift], min_effect: float) -> list[Shift]:
    level, trend = without(series, drifts)
    steps = []
    for step in _steps(level, find_cuts(level), min_effect):
        moved = float(trend[step.start])
        before, after = step.before + moved, step.after + moved
        within = any(drift.start < step.start <= drift.end for drift in drifts)
        sure = step.evidence >= _CLEAR or len(trend) - step.start <= FRESH
        if (sure or not within) and series.differ(before, after, min_effect):
            steps.append(replace(step, before=before, after=after))
    return steps


def _steps(series: Series, cuts: list[int], min_effect: float) -> list[Shift]:
    judge = latest = Judge(series, min_effect)
    steps = judge.steps(cuts)
    bursts: list[Excursion] = []
    for _ in range(_PASSES):
        if not (more := find_bursts(series, steps)):
            break
        bursts += more
        flat = flatten(series, bursts)
        latest = latest.revised(flat)
        steps = latest.steps(subdivide(flat, [step.start for step in steps]))
    # Flattening shows where a step is, but would overstate the evidence for it.
    if bursts:
        steps = judge.steps([step.start for step in steps], move=False)
    return refined(series, steps, min_effect)


def _cautious(shift: Shift, count: int) -> float:
    """The evidence, allowing for sway and for a noise that is known from `count` points only."""
    sway = _SWAY * shift.noise / (shift.after - shift.before)
    squared = 1 / (shift.evidence**-2 + sway**2)
    return math.sqrt(count * math.log1p(squared / count))  # Wallace's normal deviate for a t


def _undoes(shift: Shift, previous: Shift) -> bool:
    return abs(shift.after - previous.before) < abs(previous.after - previous.before) / 2


def _change(series: Series, shift: Shift, previous: Shift | None, stop: int) -> Change:
    since = previous.start if previous else 0
    points = series.scaled[since:stop]
    moved = np.abs(points - shift.after) < np.abs(points - shift.before)
    support = int(np.count_nonzero(moved[shift.start - since :]))
    stayed = int(np.count_nonzero(~moved[: shift.end - since]))
    evidence = _cautious(shift, len(points))
    if stayed < _STRONG_POINTS and (previous is None or _undoes(shift, previous)):
        evidence = min(evidence, _UNSURE)  # the end of a brief level is no surer than the level
    if may_be_a_burst(series, shift, since, stop):
        evidence = min(evidence, _UNSURE)
    # Twelve digits undo the rounding of the logarithm, so that a constant comes back as itself.
    before, after = (float(f"{series.unscale(at):.12g}") for at in (shift.before, shift.after))
    return Change(
        index=int(series.positions[shift.start]),
        end=int(series.positions[shift.end]),
        kind="drift" if shift.end > shift.start else "step",
        before=before,
        after=after,
        points=support,
        evidence=evidence,
        noise=shift.noise * math.hypot(before, series.knee),
    )
