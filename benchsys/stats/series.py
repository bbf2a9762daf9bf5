"""A history made ready for the change detector: finite, on a relative scale, with its noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_BLOCK = 32  # differences to a noise estimate: it is then good to about a fifth
_QUARTILE = 1.627  # the upper quartile of |a - b|, for independent standard normal a and b
_CLIP = 2.0  # noise units; a Huber estimate with this bound loses 1 % on normal noise
_WIDEST = 709.0  # a fitted level beyond this would overflow
# In noise floors, so 0.3 % and 3 % by default. In the calm stretches of NumPy's and Django's
# histories the level sways by up to 1 %, and runs of a few points sit 2 to 3 % off it.
_WANDER = 3.0
_SLIGHT = 30.0


@dataclass(frozen=True)
class Series:
    positions: NDArray[np.intp]
    """Where each finite value stood in the input."""
    scaled: Floats
    """Their logarithms; with zeros or negative values, `asinh(values / knee)`."""
    knee: float
    floor: float
    """The least noise that is assumed, on the scale of `scaled`, as is all below."""
    noise: Floats
    """The point-to-point noise around each value."""
    calm: Floats
    """`scaled` with its outliers pulled in, so that means of it are robust."""
    tick: float
    """The least by which single points stray: the resolution, if the values are quantised."""

    def unscale(self, level: float) -> float:
        level = min(max(level, -_WIDEST), _WIDEST)
        value = self.knee * math.sinh(level) if self.knee else math.exp(level)
        return min(max(value, -1e308), 1e308)

    def differ(self, before: float, after: float, min_effect: float) -> bool:
        """Whether two scaled levels are at least `min_effect` apart, relative to the first."""
        old, new = self.unscale(before), self.unscale(after)
        return old != new and abs(new - old) >= abs(old) * min_effect * (1 - 1e-9)

    def slight(self, shift: float, noise: float) -> bool:
        """Too small to believe of a few points, unless the values are otherwise exact."""
        return abs(shift) < _SLIGHT * self.floor and noise > self.floor

    def wander(self, noise: float) -> float:
        """How far the level moves by itself: an error that no number of points averages away."""
        return min(noise, _WANDER * self.floor)


def as_floats(values: Sequence[float] | ArrayLike) -> Floats:
    try:
        array = np.asarray(values)
        if array.ndim == 1 and array.dtype.kind in "biufO":
            return array.astype(np.float64)
        found = f"shape {array.shape} and type {array.dtype}"
    except (TypeError, ValueError) as error:
        found = f"values that are not ({error})"
    raise ValueError(f"a history is a flat sequence of real numbers; got {found}")


def prepare(raw: Floats, floor: float) -> Series:
    """`raw` must hold at least two finite values."""
    positions = np.flatnonzero(np.isfinite(raw))
    values = raw[positions]
    if values.min() > 0:
        knee, scaled = 0.0, np.log(values)
    else:
        sizes = np.abs(values[values != 0])
        knee = max(middle(sizes), float(sizes.max()) * 1e-300) if len(sizes) else 1.0
        scaled = np.arcsinh(values / knee)
    noise = np.maximum(_local_noise(scaled), floor)
    centre = _running_median(scaled)
    calm = np.minimum(np.maximum(scaled, centre - _CLIP * noise), centre + _CLIP * noise)
    blips = np.abs(scaled - centre)[scaled != centre]
    tick = float(blips.min()) if len(blips) > 2 else 0.0
    return Series(positions, scaled, knee, floor, noise, calm, tick)


def middle(values: Floats) -> float:
    """The median, several times faster than NumPy's on short arrays."""
    ordered = np.sort(values)
    low, high = float(ordered[(len(values) - 1) // 2]), float(ordered[len(values) // 2])
    return low if low == high else low / 2 + high / 2


def difference_noise(values: Floats) -> float:
    """A robust standard deviation from differences, which a step disturbs only once."""
    return middle(np.abs(np.diff(values))) * 1.048 if len(values) > 1 else 0.0


def _local_noise(scaled: Floats) -> Floats:
    """From differences, which a step disturbs only once, and block by block, as noise changes."""
    gaps = np.abs(scaled[1:] - scaled[:-1])
    width = min(_BLOCK, len(gaps))
    starts = np.minimum(np.arange(0, len(gaps), width), len(gaps) - width)
    blocks = np.sort(gaps[starts[:, None] + np.arange(width)])
    spread = blocks[:, 3 * (width - 1) // 4] / _QUARTILE
    return np.asarray(np.interp(np.arange(len(scaled)), starts + width / 2, spread))


def _running_median(scaled: Floats) -> Floats:
    """Of three: it removes single outliers and keeps a level that lasts for two points."""
    padded = np.concatenate((scaled[1:2], scaled, scaled[-2:-1]))
    left, right = padded[:-2], padded[2:]
    return np.maximum(np.minimum(left, right), np.minimum(np.maximum(left, right), scaled))
