"""Where a series might change level: a quick, generous search that later stages prune."""

import heapq
from collections.abc import Callable

import numpy as np
from scipy.ndimage import maximum_filter1d

from benchsys.stats.series import Series, middle

SHORTEST = 2  # points in a level: one alone is an outlier
_PROPOSE = 3.0  # standard errors between two adjacent windows
_KEEP = 4.0  # between two adjacent segments: about sqrt(2 ln n), the most that noise reaches
_GROWTH = 3  # from one window width to the next: any level fills at least a third of one


def find_cuts(series: Series) -> list[int]:
    """The first position of each segment but the first."""
    size = len(series.calm)
    weights = series.noise**-2
    sums = np.zeros((2, size + 1))
    np.cumsum(series.calm - series.calm[0], out=sums[0, 1:])
    np.cumsum(1 / weights, out=sums[1, 1:])
    cuts = _propose(sums)
    if not cuts:
        return []
    totals, variances = sums.tolist()

    def margin(start: int, cut: int, stop: int) -> float:
        left, right = cut - start, stop - cut
        if min(left, right) < SHORTEST:
            gap = series.calm[cut] - series.calm[cut - 1]
            return -_KEEP - 1 / (1 + abs(float(gap)))  # of two adjacent cuts, the sharper stays
        shift = (totals[stop] - totals[cut]) / right - (totals[cut] - totals[start]) / left
        variance = (variances[cut] - variances[start]) / left**2
        variance += (variances[stop] - variances[cut]) / right**2
        return float(abs(shift) / max(variance, series.floor**2 / size) ** 0.5 - _KEEP)

    return relocate(series, prune(cuts, 0, size, margin), 0, size)


def prune(
    cuts: list[int], start: int, stop: int, margin: Callable[[int, int, int], float]
) -> list[int]:
    """Drop the cut of the lowest `margin(previous, cut, next)` until none is negative."""
    edges = [start, *cuts, stop]
    around = {cut: (edges[i], edges[i + 2]) for i, cut in enumerate(cuts)}
    heap = [(margin(low, cut, high), cut, low, high) for cut, (low, high) in around.items()]
    heapq.heapify(heap)
    while heap and heap[0][0] < 0:
        _, cut, low, high = heapq.heappop(heap)
        if around.get(cut) != (low, high):
            continue
        del around[cut]
        if low in around:
            around[low] = first, _ = around[low][0], high
            heapq.heappush(heap, (margin(first, low, high), low, first, high))
        if high in around:
            around[high] = _, last = low, around[high][1]
            heapq.heappush(heap, (margin(low, high, last), high, low, last))
    return list(around)


def relocate(series: Series, cuts: list[int], start: int, stop: int) -> list[int]:
    """Move each cut to where it best divides the points between the levels on its two sides."""
    edges = [start, *cuts, stop]
    for i in range(1, len(edges) - 1):
        low, cut, high = edges[i - 1 : i + 2]
        before, after = middle(series.scaled[low:cut]), middle(series.scaled[cut:high])
        points = series.scaled[low:high]
        reach = max(abs(after - before) / 2, 1.5 * float(series.noise[cut]))
        votes = np.clip(points - (before + after) / 2, -reach, reach)
        if before != after:
            tally = np.cumsum(votes if after > before else -votes)[SHORTEST - 1 : -SHORTEST]
            edges[i] = low + SHORTEST + int(tally.argmin())
    return edges[1:-1]


def _propose(sums: np.ndarray) -> list[int]:
    """The peaks of the difference between adjacent windows, at every width."""
    size = sums.shape[1] - 1
    at = np.arange(1, size)
    here = sums[:, 1:-1]
    peaks = np.zeros(size - 1, dtype=bool)
    width = SHORTEST
    while width < size:
        low, high = np.maximum(at - width, 0), np.minimum(at + width, size)
        left, right = at - low, high - at
        behind, ahead = (here - sums.take(low, 1)) / left, (sums.take(high, 1) - here) / right
        variance = np.maximum(behind[1] / left + ahead[1] / right, 1e-30)
        score = (ahead[0] - behind[0]) ** 2 / variance
        peaks |= (score > _PROPOSE**2) & (score == maximum_filter1d(score, width | 1))
        width *= _GROWTH
    return [int(cut) for cut in at[peaks]]
