"""Find the steps and drifts in a history. docs/detection.md describes the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from benchsys.stats.bursts import Excursion, find_bursts, flatten
from benchsys.stats.cuts import SHORTEST, find_cuts, subdivide
from benchsys.stats.drifts import Drift, find_drifts, teeth, without
from benchsys.stats.series import Series, as_floats, prepare
from benchsys.stats.steps import Judge, Shift

MIN_EFFECT = 0.01
_PASSES = 3  # flattening one burst can uncover another; seldom more than twice
_STRONG_POINTS = 6  # the bursts in quiet commit histories are shorter
_NIGHTS = 20  # to one false notification
_HEAVY_TAILS = 2.0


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
    """How many finite values there are from `index` up to the next change."""
    evidence: float
    """Larger is surer: about the size of the change in standard errors."""
    noise: float
    """A robust standard deviation of single values around `before`, in the values' units."""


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
    starts = [*(shift.start for shift in shifts), len(series.scaled)]
    return [_change(series, shift, stop) for shift, stop in zip(shifts, starts[1:], strict=True)]


def strong(change: Change, series_count: int) -> bool:
    """Whether to tell people without measuring again, when so many series are watched nightly."""
    if series_count < 1:
        raise ValueError(f"series_count must be at least 1; got {series_count}")
    # A normal variable passes sqrt(2 ln n) less than once in n tries.
    needed = math.sqrt(2 * math.log(_NIGHTS * series_count)) + _HEAVY_TAILS
    return change.points >= _STRONG_POINTS and change.evidence >= needed


def _shifts(series: Series, min_effect: float) -> list[Shift]:
    cuts = find_cuts(series)
    if not cuts:
        return []
    drifts = find_drifts(series, cuts, min_effect)
    cycle = teeth(drifts)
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
        if not within and series.differ(before, after, min_effect):
            steps.append(replace(step, before=before, after=after))
    return steps


def _steps(series: Series, cuts: list[int], min_effect: float) -> list[Shift]:
    judge = Judge(series, min_effect)
    steps = judge.steps(cuts)
    bursts: list[Excursion] = []
    for _ in range(_PASSES):
        if not (more := find_bursts(series, steps)):
            break
        bursts += more
        flat = flatten(series, bursts)
        steps = Judge(flat, min_effect).steps(subdivide(flat, [step.start for step in steps]))
    # Flattening shows where a step is, but would overstate the evidence for it.
    return judge.steps([step.start for step in steps], move=False) if bursts else steps


def _change(series: Series, shift: Shift, stop: int) -> Change:
    # Twelve digits undo the rounding of the logarithm, so that a constant comes back as itself.
    before, after = (float(f"{series.unscale(at):.12g}") for at in (shift.before, shift.after))
    return Change(
        index=int(series.positions[shift.start]),
        end=int(series.positions[shift.end]),
        kind="drift" if shift.end > shift.start else "step",
        before=before,
        after=after,
        points=stop - shift.start,
        evidence=shift.evidence,
        noise=shift.noise * math.hypot(before, series.knee),
    )
