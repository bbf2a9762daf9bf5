"""Whether the two sides of a cut really differ, given the noise and the outliers around it."""

import math
from dataclasses import dataclass

import numpy as np

from benchsys.stats.cuts import CONTEXT, SHORTEST, prune, relocate
from benchsys.stats.series import Floats, Series

# Standard errors. A normal variable passes 4.2 once in 40,000 tries, and every position is a try.
ENOUGH = 4.2
FRESH = 5  # the newest points
_ENOUGH_IF_FRESH = 3.3  # once in 1,000: these few positions are few tries
_TRIM = 0.2  # from each end: Wilcox's usual balance between robustness and efficiency
_LOPSIDED = 4.0  # one tail this many times the other's length is outliers, and is trimmed further
_MOST = 0.66  # but never past the tercile, lest one of two equal modes be taken for the level
_BORROWED = 16  # points' worth of the pooled variance that steadies each side's own
_MEMORY = 0.8  # autocorrelation above this is a missed change more often than it is noise
_REACH = 0.85  # of the way to the other level, from where a point counts as being at it
_FAR = 4.0  # noise units, beyond which the odds of an outlier fall with the square of its size


@dataclass(frozen=True)
class Shift:
    """A step, or a drift from `start` to `end`, on the scale and positions of a `Series`."""

    start: int
    end: int
    before: float
    after: float
    noise: float
    evidence: float


@dataclass(frozen=True)
class _Side:
    ordered: Floats
    median: float
    mean: float
    """Trimmed."""
    squares: float
    """The winsorized sum of squares, scaled as in Yuen's test."""
    memory: float
    """The autocorrelation from one point to the next."""


class Judge:
    """Weighs the cuts of one series, and remembers the segments that it has seen."""

    def __init__(self, series: Series, min_effect: float) -> None:
        self._series, self._min_effect, self._size = series, min_effect, len(series.scaled)
        self._sides: dict[tuple[int, int], _Side] = {}
        self._shifts: dict[tuple[int, int, int], Shift] = {}

    def steps(self, cuts: list[int], *, move: bool = True) -> list[Shift]:
        """The cuts that stand once the weakest have been dropped, one by one."""
        kept = prune(cuts, self._size, self._margin)
        if move:
            kept = prune(relocate(self._series, kept), self._size, self._margin)
        edges = [0, *kept, self._size]
        return [self.shift(*edges[i : i + 3]) for i in range(len(kept))]

    def revised(self, series: Series) -> "Judge":
        """A judge of the same series with some values changed, who knows all that still holds."""
        edits = [0, *(series.scaled != self._series.scaled).cumsum().tolist()]
        judge = Judge(series, self._min_effect)
        judge._sides = {at: it for at, it in self._sides.items() if edits[at[0]] == edits[at[1]]}
        judge._shifts = {at: it for at, it in self._shifts.items() if edits[at[0]] == edits[at[2]]}
        return judge

    def _margin(self, low: int, cut: int, high: int) -> float:
        series, shift, needed = self._series, self.shift(low, cut, high), ENOUGH
        if high == self._size and high - cut <= FRESH:
            last = float(series.scaled[-1])
            over = abs(last - shift.before) < abs(last - shift.after)
            if over or series.slight(shift.after - shift.before, shift.noise):
                return -1.0
            if high - cut > SHORTEST:
                needed = _ENOUGH_IF_FRESH
        margin = shift.evidence / needed - 1
        if margin >= 0 and not series.differ(shift.before, shift.after, self._min_effect):
            return -0.01 / (1 + abs(shift.after - shift.before))  # the smallest goes first
        return margin

    def shift(self, low: int, cut: int, high: int) -> Shift:
        key = low, cut, high = max(low, cut - CONTEXT), cut, min(high, cut + CONTEXT)
        if key not in self._shifts:
            left, right = self._side(low, cut), self._side(cut, high)
            # Four points' worth of the local noise, for when both sides are too short to tell.
            squares = left.squares + right.squares + 4 * float(self._series.noise[cut]) ** 2
            noise = max(math.sqrt(squares / (high - low + 2)), self._series.floor)
            evidence = min(self._difference(left, right, noise), _rarity(left, right, noise))
            self._shifts[key] = Shift(cut, cut, left.median, right.median, noise, evidence)
        return self._shifts[key]

    def _difference(self, left: _Side, right: _Side, noise: float) -> float:
        """Yuen's t, with its error widened for autocorrelation and for the level's wander."""
        n, m = len(left.ordered), len(right.ordered)
        borrowed = _BORROWED * noise**2
        variance = (left.squares + borrowed) / (n + _BORROWED - 1) / n
        variance += (right.squares + borrowed) / (m + _BORROWED - 1) / m
        memory = (left.memory * n + right.memory * m) / (n + m)
        variance *= min(inflation(memory), max(1, min(n, m) / 3))
        wander, tick = self._series.wander(noise), self._series.tick
        if tick / 2 < abs(right.median - left.median) < 1.5 * tick:
            wander = max(wander, tick / 5)  # the slightest sway flips a level between two ticks
        return abs(right.mean - left.mean) / math.sqrt(variance + wander**2)

    def _side(self, low: int, high: int) -> _Side:
        if (low, high) not in self._sides:
            self._sides[low, high] = _summarise(self._series.scaled[low:high])
        return self._sides[low, high]


def _summarise(points: Floats) -> _Side:
    ordered, size = np.sort(points), len(points)
    median = (ordered.item((size - 1) // 2) + ordered.item(size // 2)) / 2
    first = int(_TRIM * size)
    last = size - 1 - first
    # Timings stray to one side, and may do so more often than the trimming allows for.
    below, above = median - ordered.item(first), ordered.item(last) - median
    if above > _LOPSIDED * below > 0:
        last = max(int(ordered.searchsorted(median + _LOPSIDED * below)) - 1, int(_MOST * size))
    elif below > _LOPSIDED * above > 0:
        first = min(
            int(ordered.searchsorted(median - _LOPSIDED * above)), size - 1 - int(_MOST * size)
        )
    least, most, kept = ordered.item(first), ordered.item(last), last + 1 - first
    pulled = np.minimum(np.maximum(points, least), most)
    total = float(pulled.sum())
    pulled -= total / size
    squares = float(pulled @ pulled)
    return _Side(
        ordered,
        median,
        mean=(total - first * least - (size - 1 - last) * most) / kept,
        squares=squares * (size / kept) ** 2,
        memory=float(pulled[1:] @ pulled[:-1]) / squares if squares > 1e-24 else 0.0,
    )


def inflation(memory: float) -> float:
    """By how much first-order autocorrelation multiplies the variance of a mean."""
    memory = min(max(memory, 0.0), _MEMORY)
    return (1 + memory) / (1 - memory)


def _rarity(left: _Side, right: _Side, noise: float) -> float:
    """How unlikely the shorter side is as a run of the longer side's outliers, as a z score."""
    long, short = (left, right) if len(left.ordered) >= len(right.ordered) else (right, left)
    gap = short.median - long.median
    bar = long.median + _REACH * gap
    strays, support = (
        int(len(o) - o.searchsorted(bar) if gap > 0 else o.searchsorted(bar, "right"))
        for o in (long.ordered, short.ordered)
    )
    unseen = 1 / (1 + (gap / noise / _FAR) ** 2)
    return math.sqrt(2 * support * math.log((len(long.ordered) + 1) / (strays + unseen)))
