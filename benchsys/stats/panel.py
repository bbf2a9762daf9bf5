"""Many series over the same runs: how far each moved at one place, and their course together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchsys.stats.ratios import TRIM
from benchsys.stats.series import Floats, difference_noise

Places = NDArray[np.int32]
Points = tuple[Places, Floats]
"""Places in the timeline, and values."""
Rows = NDArray[np.intp]

_STRIDE = 2**32  # more than any place
_MEDIAN_ERROR = 1.2  # times the standard error of a mean
_CLEARLY = 2.5  # standard errors, for one series
_SURE = 4.0  # and for their median
_STAYED = 0.25  # of the common shift


@dataclass(frozen=True)
class Shifts:
    """Of the series that have points on both sides of a place."""

    rows: Rows
    sizes: Floats
    errors: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, kept: NDArray[np.bool_]) -> "Shifts":
        return Shifts(self.rows[kept], self.sizes[kept], self.errors[kept])

    def times(self, sign: int) -> "Shifts":
        return Shifts(self.rows, sign * self.sizes, self.errors)

    @property
    def common(self) -> float:
        return float(np.median(self.sizes)) if len(self) else 0.0

    @property
    def spread(self) -> float:
        """A robust standard deviation of the sizes."""
        return 1.483 * float(np.median(np.abs(self.sizes - self.common)))

    @property
    def rose(self) -> bool:
        """Whether the common shift is a rise beyond doubt, given the scatter of the sizes."""
        return bool(self.common > _SURE * _MEDIAN_ERROR * self.spread / np.sqrt(len(self)))

    @property
    def stayed(self) -> NDArray[np.bool_]:
        """Which of them clearly took no part in the common shift, which must be a rise."""
        common = self.common
        return (self.sizes < _STAYED * common) & (common - self.sizes > _CLEARLY * self.errors)

    def stayed_with(self, groups: Rows) -> NDArray[np.bool_]:
        """Alone or with their group, whose mean shows a smaller shift. `groups` is by row."""
        own, common = groups[self.rows], self.common
        counts = np.bincount(own)[own]
        means = np.bincount(own, np.clip(self.sizes, -2 * common, 4 * common))[own] / counts
        errors = np.sqrt(np.bincount(own, self.errors**2))[own] / counts
        together = (means < common / 2) & (common - means > _CLEARLY * errors)
        return np.asarray(self.stayed | (together & (counts > 1)))


class Panel:
    def __init__(self, series: Sequence[Points]) -> None:
        """The values are logarithms. There must be a series, and each must have a point."""
        self._values = np.concatenate([values for _, values in series])
        self._keys = np.concatenate(
            [row * _STRIDE + places.astype(np.int64) for row, (places, _) in enumerate(series)]
        )
        self._edges = np.cumsum([0, *(len(values) for _, values in series)])
        self._noise = np.array([difference_noise(values) for _, values in series])

    def shifts(self, span: tuple[int, int], behind: int, ahead: int) -> Shifts:
        """From the last `behind` points up to one place, to the first `ahead` from another."""
        rows = np.arange(len(self._noise))
        stop = self._keys.searchsorted(rows * _STRIDE + span[0], "right")
        start = self._keys.searchsorted(rows * _STRIDE + span[1])
        before = np.minimum(stop - self._edges[:-1], behind)
        after = np.minimum(self._edges[1:] - start, ahead)
        rows = rows[(before > 0) & (after > 0)]
        stop, start, before, after = stop[rows], start[rows], before[rows], after[rows]
        sizes = self._medians(start, after, ahead) - self._medians(stop - before, before, behind)
        errors = _MEDIAN_ERROR * self._noise[rows] * np.sqrt(1 / before + 1 / after)
        return Shifts(rows, sizes, errors)

    def _medians(self, starts: Rows, counts: Rows, width: int) -> Floats:
        offsets, rows = np.arange(width), np.arange(len(starts))
        windows = self._values.take(starts[:, None] + offsets, mode="clip")
        ordered = np.sort(np.where(offsets < counts[:, None], windows, np.inf))
        medians: Floats = (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
        return medians


def pooled(series: Sequence[Points], fewest: int) -> Points:
    """Where `fewest` of them have a point, their trimmed mean departure from their medians."""
    places = np.unique(np.concatenate([own for own, _ in series]))
    table = np.full((len(places), len(series)), np.nan)
    for column, (own, values) in enumerate(series):
        table[places.searchsorted(own), column] = values - np.median(values)
    table.sort()
    counts = np.count_nonzero(~np.isnan(table), axis=1)
    cut, ranks = (TRIM * counts).astype(int), np.arange(len(series))
    kept = (ranks >= cut[:, None]) & (ranks < (counts - cut)[:, None])
    means = table.sum(axis=1, where=kept) / (counts - 2 * cut)
    return places[counts >= fewest], means[counts >= fewest]
