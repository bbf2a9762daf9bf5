"""The range of a ratio between two runs that were measured apart.

A run's rounds follow each other within seconds, so they share the machine's state of the moment.
However well they agree, they say nothing of the drift between runs. That comes from the history
of each series, or is assumed. All figures here are natural logarithms of ratios.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from benchsys.spec.diff import Evidence
from benchsys.stats.ratios import TRIM
from benchsys.stats.sequential import ALPHA
from benchsys.stats.series import Floats

FEWEST_RUNS = 8
_ASSUMED = math.log(1.4)  # shared cores move a kernel by this much more than the control shows
_CALM, _CALM_CASES, _CALM_SPREADS = math.log(1.2), 10, 8.0
_LEAST = math.log(1.03)  # calm stretches of real histories have runs this far off their level
_BEYOND_SEEN = 1.5  # the next outlier may be larger than any so far
_CONTROL_GAIN = 1.5  # a busy neighbour slows kernels more than it slows the control workload
_QUARTILE = 1.15  # the upper quartile of |x|, for a standard normal x
_WIDEST = 300.0


@dataclass(frozen=True)
class Side:
    value: float
    """It must be positive."""
    samples: Sequence[float] = ()
    interval: tuple[float, float] | None = None
    history: Sequence[float] = ()
    """The series' values in the runs around this one, in order, without the two in question."""
    controls: Sequence[float] = ()
    """The control workload's in the same runs: as rates, if the values are rates."""

    def negated(self) -> "Side":
        """Two negative values have the same ratio as their sizes."""
        interval = self.interval and (-self.interval[1], -self.interval[0])
        samples, history = ([-value for value in own] for own in (self.samples, self.history))
        return Side(-self.value, samples, interval, history, self.controls)


@dataclass(frozen=True)
class Pair:
    base: Side
    head: Side
    drifts: bool = True
    """Whether the machine's state moves it, as it does a time and does not an accuracy."""
    control: float | None = None
    """How much the control workload's change would have moved it."""

    @property
    def change(self) -> float:
        return math.log(self.head.value) - math.log(self.base.value)


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    evidence: Evidence


@dataclass(frozen=True)
class _Noise:
    spread: float
    """The standard deviation of the ratio of two runs, were it normal."""
    outlier: float
    """The furthest that a run has strayed and come back."""
    runs: int


def ranges(pairs: Sequence[Pair]) -> list[Range | None]:
    """For each pair the ratios that the data allow, or None if they allow any.

    The ranges are meant to hold all at once, 19 times in 20.
    """
    level = 1 - ALPHA / 2 / max(len(pairs), 1)
    noises = [(_noise_of(pair.base, pair), _noise_of(pair.head, pair)) for pair in pairs]
    known = [noise for both in noises for noise in both if noise]
    # One short history says little of rare outliers, but all of them together do.
    tail = max((n.outlier / max(n.spread, _LEAST / 10) for n in known), default=0.0)
    assumed = _assumed(pairs)
    return [_range(p, n, level, tail, assumed) for p, n in zip(pairs, noises, strict=True)]


def _range(
    pair: Pair, noises: Sequence[_Noise | None], level: float, tail: float, assumed: float
) -> Range | None:
    drifts = [_drift(noise, level, tail, pair.control is not None) for noise in noises if noise]
    rounds = [_margin(side) for side in (pair.base, pair.head)]
    within = math.hypot(*(margin or 0.0 for margin in rounds))
    if len(drifts) == 2:
        margin, evidence = max(*drifts, within, _LEAST * pair.drifts), Evidence.HISTORY
    elif None in rounds:
        return None
    elif pair.drifts:
        margin, evidence = math.hypot(within, max([assumed, *drifts])), Evidence.ROUNDS
    else:
        margin, evidence = within * float(ndtri(level) / ndtri(1 - ALPHA / 2)), Evidence.INTERVALS
    ends = pair.change, pair.change - _CONTROL_GAIN * (pair.control or 0.0)
    low, high = (min(max(x, -_WIDEST), _WIDEST) for x in (min(ends) - margin, max(ends) + margin))
    return Range(math.exp(low), math.exp(high), evidence)


def _margin(side: Side) -> float | None:
    """Half of the value's own 95 % interval."""
    if len(side.samples) > 1 and min(side.samples) > 0:
        logs = np.sort(np.log(side.samples))
        cut = int(TRIM * len(logs))
        kept = len(logs) - 2 * cut
        variance = logs.clip(logs[cut], logs[-1 - cut]).var() * len(logs) / (kept * (kept - 1))
        return math.sqrt(variance) * float(stdtrit(kept - 1, 1 - ALPHA / 2))
    if side.interval and 0 < side.interval[0] < side.interval[1]:
        return max(abs(math.log(end / side.value)) for end in side.interval)
    return None


def _noise_of(side: Side, pair: Pair) -> _Noise | None:
    """A range covers the ratio with and without the control's share, so either noise will do."""
    if len(side.history) < FEWEST_RUNS or min(side.history) <= 0:
        return None
    logs = np.log(side.history)
    found = [_noise(logs)]
    if pair.control is not None and len(side.controls) == len(logs):
        found.append(_noise(logs - _CONTROL_GAIN * np.log(side.controls)))
    return min(found, key=lambda noise: noise.spread)


def _noise(logs: Floats) -> _Noise:
    """From the differences between near runs, which a lasting change disturbs only a few times."""
    lags = {1, len(logs) // 6}
    spread = max(_quartile(np.abs(logs[lag:] - logs[:-lag])) for lag in lags) / _QUARTILE
    return _Noise(spread, max(_highest_peak(logs), _highest_peak(-logs)), len(logs))


def _highest_peak(logs: Floats) -> float:
    """Above both an earlier and a later value, which a lasting step is not."""
    earlier, later = np.minimum.accumulate(logs), np.minimum.accumulate(logs[::-1])[::-1]
    return float((logs - np.maximum(earlier, later)).max())


def _quartile(values: Sequence[float] | Floats) -> float:
    return float(np.sort(values)[3 * (len(values) - 1) // 4])


def _drift(noise: _Noise, level: float, tail: float, controlled: bool) -> float:
    """A past outlier may have been a real change that was undone.

    Where the control would show a disturbed machine, it therefore counts only up to a point.
    """
    usual = noise.spread * float(stdtrit(noise.runs / 2, level))
    rare = min(_BEYOND_SEEN * max(tail * noise.spread, noise.outlier), _ASSUMED)
    return max(usual, rare, 0.0 if controlled else noise.outlier + 2 * noise.spread)


def _assumed(pairs: Sequence[Pair]) -> float:
    """Less, where many cases and their controls all agree between the two runs."""
    shown = [max(abs(p.change), abs(p.control)) for p in pairs if p.control is not None]
    if len(shown) < _CALM_CASES:
        return _ASSUMED
    return min(max(_CALM_SPREADS * _quartile(shown), _CALM), _ASSUMED)
