"""Where a series might change level: a quick, generous search that later stages prune.

A cut is the position of the first value of a segment.
"""

import heapq
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d

from benchsys.stats.series import Floats, Series, middle

SHORTEST = 2  # points in a level: one alone is an outlier
CONTEXT = 150  # points to each side that bear on a cut; further off, the noise may be another
_WIDTHS = (2, 6, 18)  # any short level fills a third of one; `subdivide` finds the long ones
# In standard errors. Noise alone reaches about sqrt(2 ln n), 3.5 in 500 points.
_PROPOSE = 3.5
_KEEP = 4.0
_VOTE = 1.5  # noise units: Huber's usual bound on one point's influence

Margin = Callable[[int, int, int], float]


def find_cuts(series: Series) -> list[int]:
    size = len(series.calm)
    sums = np.zeros((2, size + 1))
    (series.calm - series.calm[0]).cumsum(out=sums[0, 1:])
    (series.noise**2).cumsum(out=sums[1, 1:])
    cuts = _window_peaks(sums)
    if not cuts:
        return subdivide(series, [])
    totals, variances = sums.tolist()
    least = 2 * series.floor**2  # saves judging the sway of a very quiet series, cut by cut

    def margin(start: int, cut: int, stop: int) -> float:
        left, right = cut - start, stop - cut
        if min(left, right) < SHORTEST:  # of two adjacent cuts, the sharper stays
            return -_KEEP - 1 / (1 + abs(float(series.calm[cut] - series.calm[cut - 1])))
        shift = (totals[stop] - totals[cut]) / right - (totals[cut] - totals[start]) / left
        variance = (variances[cut] - variances[start]) / left**2
        variance += (variances[stop] - variances[cut]) / right**2
        return float(abs(shift) / (variance + least) ** 0.5 - _KEEP)

    return subdivide(series, relocate(series, prune(cuts, size, margin)))


def subdivide(series: Series, cuts: list[int]) -> list[int]:
    """Add cuts by binary segmentation on ranks, which finds small shifts that last."""
    found, segments = list(cuts), list(pairwise([0, *cuts, len(series.scaled)]))
    while segments:
        start, stop = segments.pop()
        size = stop - start
        if size <= _WIDTHS[-1]:
            continue
        points = series.scaled[start:stop]
        ordered = np.sort(points)
        ranks = ordered.searchsorted(points) + ordered.searchsorted(points, "right") - size
        left = np.arange(SHORTEST, size - SHORTEST + 1.0)
        scores = ranks.cumsum()[SHORTEST - 1 : -SHORTEST] ** 2.0 / (left * (size - left))
        best = int(scores.argmax())
        if 3 * scores[best] / (size + 1) < _PROPOSE**2:  # Mann and Whitney's z, squared
            continue
        at = best + SHORTEST
        if abs(middle(points[at:]) - middle(points[:at])) > 5 * series.floor:
            found.append(start + at)
            segments += [(start, start + at), (start + at, stop)]
    return sorted(found)


def prune(cuts: list[int], size: int, margin: Margin) -> list[int]:
    """Drop the cut of the lowest `margin(previous, cut, next)` until none is negative."""
    edges = [0, *cuts, size]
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


def relocate(series: Series, cuts: list[int]) -> list[int]:
    """Move each cut to the median of its likely positions, given the levels on its two sides."""
    edges = [0, *cuts, len(series.scaled)]
    for i, cut in enumerate(cuts, 1):
        low, high = max(edges[i - 1], cut - CONTEXT), min(edges[i + 1], cut + CONTEXT)
        points = series.scaled[low:high]
        before, after = middle(points[: cut - low]), middle(points[cut - low :])
        if before == after:
            continue
        noise = float(series.noise[cut])
        off, reach = points - (before + after) / 2, max(abs(after - before) / 2, _VOTE * noise)
        # A point near either level has one vote at most, and one far from both has none.
        votes = np.minimum(np.maximum(off, -reach), reach) * (np.abs(off) <= 2 * reach)
        cost = votes.cumsum()[SHORTEST - 1 : -SHORTEST] * ((after - before) / noise**2)
        edges[i] = low + likeliest(cost)
    return edges[1:-1]


def likeliest(cost: Floats) -> int:
    """The median position, from minus the log likelihood of each from `SHORTEST` on."""
    belief = np.exp(np.maximum(cost.min() - cost, -50)).cumsum()
    return SHORTEST + int(belief.searchsorted(belief[-1] / 2))


def _window_peaks(sums: Floats) -> list[int]:
    """Where the means of two adjacent windows differ most."""
    size = sums.shape[1] - 1
    at = np.arange(1, size)
    here = sums[:, 1:-1]
    peaks = np.zeros(size - 1, dtype=bool)
    for width in _WIDTHS:
        low, high = np.maximum(at - width, 0), np.minimum(at + width, size)
        left, right = at - low, high - at
        behind, ahead = (here - sums.take(low, 1)) / left, (sums.take(high, 1) - here) / right
        variance = np.maximum(behind[1] / left + ahead[1] / right, 1e-30)
        score = (ahead[0] - behind[0]) ** 2 / variance
        if (tall := score > _PROPOSE**2).any():
            peaks |= tall & (score == maximum_filter1d(score, width | 1))
    cuts: list[int] = at[peaks].tolist()
    return cuts
