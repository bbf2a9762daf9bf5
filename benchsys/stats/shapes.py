"""Judging a step by the whole shape of the noise, where means would drown in its outliers.

Timings from a shared machine often have a narrow core among many outliers, or several modes. A
change in the code moves that whole shape along. A busy spell only moves points between its modes.
"""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d

from benchsys.stats.cuts import CONTEXT, SHORTEST, likeliest
from benchsys.stats.series import Floats, Series, middle
from benchsys.stats.steps import ENOUGH, Judge, Shift, inflation

Bins = NDArray[np.intp]

_SHAPE = 10  # points on a side: fewer show no shape
_KNOWN_SHAPE = 12  # and from this many, the shape may refute a step
_SEARCHED = 50  # points, from which a stretch is searched for a step
_CORE = 0.545  # the 0.3 quantile of |a - b|, for independent standard normal a and b
_BINS_IN_CORE = 3
_MOST_BINS = 200
_MARGIN = 20  # bins, beyond which the farthest outliers all count alike
_KERNEL = np.exp(-(np.arange(-6, 7) ** 2) / 8)
_STRAY = 0.015  # the least density, as a share of all points: one point is never proof
_CLEAR = 1.5  # times the distance from their level within which two thirds of the points lie
_MIXED = 0.1  # of the points, on the wrong side
_REFUTED = 4.0  # standard errors
_OUTLIER = 4.0  # widths of the core
_OUTLYING = 0.15  # of the differences between neighbours


def refined(series: Series, steps: list[Shift], min_effect: float) -> list[Shift]:
    """The steps, better placed; without mere changes of mode, and with those that outliers hid."""
    judge, size = Judge(series, min_effect), len(series.scaled)
    edges, kept = [0, *(step.start for step in steps), size], list[Shift]()
    for i, step in enumerate(steps, 1):
        start = kept[-1].start if kept else 0
        low, high = max(start, step.start - CONTEXT), min(edges[i + 1], step.start + CONTEXT)
        points, at = series.scaled[low:high], step.start - low
        if (shorter := min(at, len(points) - at)) < _SHAPE:
            kept.append(step)
            continue
        # How far each point lies towards the other side's level, as a share of the step.
        astray = (points - step.before) / (step.after - step.before)
        astray[at:] = 1 - astray[at:]
        mixed = np.count_nonzero(astray > 0.5) > _MIXED * len(points)
        if mixed or np.abs(astray[at - 3 : at + 3]).max() > 0.4:
            cut, height, evidence = _Shape(points, series.floor).step_near(at)
            between_modes = mixed and abs(step.after - step.before) > _OUTLIER * _core(points)
            if between_modes and shorter >= _KNOWN_SHAPE and evidence < _REFUTED:
                continue
            if height * (step.after - step.before) > 0 and cut != at:
                step = judge.shift(low, low + cut, high)
        kept.append(step)
    stretches = pairwise([0, *(step.start for step in kept), size])
    hidden = [step for low, high in stretches for step in _hidden(series, low, high, min_effect)]
    return sorted([*kept, *hidden], key=lambda step: step.start)


def _core(points: Floats) -> float:
    gaps = np.sort(np.abs(points[1:] - points[:-1]))
    return float(gaps[int(0.3 * len(gaps))]) / _CORE


def _has_outliers(points: Floats, floor: float) -> bool:
    """Among few, means miss nothing that the shape would show."""
    far = np.abs(points[1:] - points[:-1]) > _OUTLIER * max(_core(points), floor)
    return bool(np.count_nonzero(far) > _OUTLYING * len(points))


def _hidden(series: Series, low: int, high: int, min_effect: float) -> list[Shift]:
    points = series.scaled[low:high]
    if len(points) < _SEARCHED or not _has_outliers(points, series.floor):
        return []
    shape = _Shape(points, series.floor)
    cut, height, evidence = shape.step_near(shape.most_unlike())
    if evidence < ENOUGH or min(cut, len(points) - cut) < _SHAPE:
        return []
    aligned = points - height * (np.arange(len(points)) >= cut)
    before = middle(aligned)
    off = np.sort(np.abs(aligned - before))
    clear = abs(height) >= _CLEAR * off[2 * len(off) // 3]
    if not clear or not series.differ(before, before + height, min_effect):
        return []
    at, noise = low + cut, max(1.483 * middle(off), series.floor)
    return [
        *_hidden(series, low, at, min_effect),
        Shift(at, at, before, before + height, noise, evidence),
        *_hidden(series, at, high, min_effect),
    ]


class _Shape:
    """Points in bins that resolve their core. The density at a point leaves that point out."""

    def __init__(self, points: Floats, floor: float) -> None:
        ordered, tail = np.sort(points), len(points) // 25
        low, high = ordered.item(tail), ordered.item(-1 - tail)
        self._width = max(max(_core(points), floor) / _BINS_IN_CORE, (high - low) / _MOST_BINS)
        self._size = int((high - low) / self._width) + 2 * _MARGIN
        bins = np.clip(np.rint((points - low) / self._width) + _MARGIN, 0, self._size - 1)
        self._bins: Bins = bins.astype(np.intp)

    def most_unlike(self) -> int:
        """The cut at which the two sides' densities differ most."""
        count = len(self._bins)
        table = np.zeros((count, self._size // 2 + 1), np.float32)
        table[np.arange(count), self._bins // 2] = 1
        table = convolve1d(table, _KERNEL[::2], axis=1, mode="constant")
        sums = (table - table.mean(axis=0)).cumsum(axis=0)[_SHAPE - 1 : -_SHAPE]
        left = np.arange(_SHAPE, count - _SHAPE + 1.0)
        return _SHAPE + int((np.einsum("ij,ij->i", sums, sums) / left / (count - left)).argmax())

    def step_near(self, cut: int) -> tuple[int, float, float]:
        """Its place, its height, and a z score against one shape throughout."""
        bins, size = self._bins + self._size, self._size
        for _ in range(2):
            left, right = (_density(side, size) for side in np.split(self._bins, [cut]))
            lag = int(np.correlate(right, left, "full").argmax()) - size + 1
            after = np.arange(len(bins)) >= cut
            density = _density(bins - lag * after, 3 * size)
            votes = self._log(density[bins - lag] - after) - self._log(density[bins] - ~after)
            cut, previous = likeliest(votes.cumsum()[SHORTEST - 1 : -SHORTEST]), cut
            if cut == previous:
                break
        gain = self._fit(bins - lag * (np.arange(len(bins)) >= cut)) - self._fit(bins)
        rest = np.concatenate([side - side.mean() for side in np.split(votes, [cut])])
        memory = float(rest[1:] @ rest[:-1]) / (float(rest @ rest) + 1e-12)
        return cut, lag * self._width, math.sqrt(2 * max(gain, 0) / inflation(memory))

    def _fit(self, bins: Bins) -> float:
        return float(self._log(_density(bins, 3 * self._size)[bins] - 1).sum())

    def _log(self, density: Floats) -> Floats:
        return np.log(np.maximum(density, 0) + _STRAY * len(self._bins))


def _density(bins: Bins, size: int) -> Floats:
    """Each point counts as 1 in its own bin."""
    return np.convolve(np.bincount(bins, minlength=size).astype(np.float64), _KERNEL, "same")
