"""Find the steps and drifts in a history. docs/detection.md describes the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from benchsys.stats.cuts import SHORTEST, find_cuts
from benchsys.stats.series import as_floats, prepare
from benchsys.stats.steps import find_steps


@dataclass(frozen=True)
class Change:
    index: int
    """The position in the input of the first value after a step, or of a drift's first value."""
    end: int
    """The position of the first value at the new level: `index`, for a step."""
    kind: Literal["step", "drift"]
    before: float
    after: float
    points: int
    """How many finite values lie between `index` and the next change."""
    evidence: float
    """Roughly, the size of the change in standard errors."""
    noise: float
    """A robust standard deviation of single values, in their own units."""


def detect_changes(
    values: Sequence[float] | ArrayLike, *, min_effect: float = 0.01
) -> list[Change]:
    raw = as_floats(values)
    if np.count_nonzero(np.isfinite(raw)) < 2 * SHORTEST:
        return []
    series = prepare(raw, max(min_effect / 10, 1e-7))
    size = len(series.values)
    cuts = find_cuts(series)
    steps = find_steps(series, cuts, 0, size, min_effect) if cuts else []
    stops = [*(s.cut for s in steps[1:]), size]
    changes = []
    for s, stop in zip(steps, stops, strict=False):
        index = int(series.positions[s.cut])
        before, after = series.unscale(s.before), series.unscale(s.after)
        noise = s.noise * math.hypot(before, series.knee)
        changes.append(Change(index, index, "step", before, after, stop - s.cut, s.evidence, noise))
    return changes


def strong(change: Change, series_count: int) -> bool:
    return change.points >= 6 and change.evidence >= 2 + math.sqrt(2 * math.log(20 * series_count))
