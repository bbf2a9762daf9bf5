"""Tell a short-lived change from a burst of noise.

Both leave a level and come back. A change in the code moves the level cleanly, to a place where
the series is not otherwise seen. A busy machine or a collector is ragged, and does it again.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from benchsys.stats.cuts import CONTEXT
from benchsys.stats.series import Floats, Series, middle
from benchsys.stats.steps import ENOUGH, Shift

# Set on the plateaus of JVM timings, against reverted slowdowns in NumPy's and Django's.
_LONGEST = 40  # points; a level that holds for longer is a lasting one
_BRIEF = 7  # points, for which outliers often run on
_ENOUGH = 5.5  # standard errors: more than for a step, as start and length are both free
_ENOUGH_IF_BRIEF = 7.0
_LONG_HISTORY = 200  # points, from which that holds in full
_STRAYS = 0.6  # points seen at the same level elsewhere, for each point of a brief burst
_STRAY_PAIRS = 0.2  # and for a longer one, pairs of such points beyond what chance gives
_RAGGED = 3.0  # times the point-to-point noise around it
_BAND = 2.0  # two excursions within this factor of each other in height are of one sort
_REACH = 0.6  # of an excursion's height, from where an outlier counts as reaching it
_AT_LEVEL = 0.8  # of the way to a new level, from where an earlier point counts as being there
_PAIRS_IN_RUNS = 4  # of neighbours: two or three outliers in a row are common in any series
_TRIAL = 9  # points, until which half as many pairs cast doubt on a new level
_LONGEST_TOOTH = 60  # points, for which a drift may be the first rise of a sawtooth
_ERA = 1000  # points to each side in which lasting changes show that the code is often changed


@dataclass(frozen=True)
class _Stretch:
    start: int
    stop: int
    level: float

    def __len__(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Excursion(_Stretch):
    height: float
    """Above the level on the nearer side; negative for a dip."""
    returns: bool
    """The level after it is the level before it."""


def find_bursts(series: Series, steps: list[Shift]) -> list[Excursion]:
    """The segments between `steps` that are better explained as noise."""
    scaled, size = series.scaled, len(series.scaled)
    edges = list(pairwise([0, *(step.start for step in steps), size]))
    if not steps or min(stop - start for start, stop in edges) > _LONGEST:
        return []
    lasting, excursions = _peel([_Stretch(a, b, middle(scaled[a:b])) for a, b in edges])
    off = scaled - np.repeat([s.level for s in lasting], [len(s) for s in lasting])
    depth = np.zeros(size, dtype=int)
    for excursion in excursions:
        depth[excursion.start : excursion.stop] += 1
    starts, stops = np.array([(it.start, it.stop) for it in excursions]).reshape(-1, 2).T
    onward = [it.start for it in excursions if not it.returns and it.start > 0 and it.stop < size]
    changes = np.sort([stretch.start for stretch in lasting[1:]] + onward)
    # A short history has fewer places for a burst, and cannot show a level to be as rare.
    scale = math.sqrt(min(math.log(size, _LONG_HISTORY), 1))
    by_start = {step.start: step for step in steps}

    def is_burst(it: Excursion) -> bool:
        low, high = max(it.start - CONTEXT, 0), it.stop + CONTEXT
        share, away = off[low:high] / it.height, depth[low:high].copy()
        # The level that it left may be young enough to be an excursion too, but is no stray.
        for number in np.flatnonzero((starts <= it.start) & (stops >= it.stop)):
            if (home := excursions[number]) is not it:
                span = slice(max(home.start - low, 0), home.stop - low)
                share[span] -= home.height / it.height
                away[span] -= 1
        strays = np.where(away > 0, (share > 1 / _BAND) & (share < _BAND), share > _REACH)
        strays[it.start - low : it.stop - low] = False
        if it.stop == size:  # it may yet last: only earlier runs speak against it, not outliers
            return bool(np.count_nonzero(strays[2:] & strays[1:-1] & strays[:-2]) >= len(it))
        # Where lasting changes are common, so are short-lived ones; two prove nothing.
        first, last = changes.searchsorted([it.start - _ERA, it.start + _ERA])
        trust = max(1.0, (int(last - first) / 2) ** 2)
        if _recurrence(strays, len(it)) >= trust:
            return True
        enough = max(scale * (_ENOUGH_IF_BRIEF if len(it) <= _BRIEF else _ENOUGH), ENOUGH)
        if it.returns or (it.start == 0 and len(it) <= _LONGEST / 5):
            ends = [by_start[at] for at in (it.start, it.stop) if at in by_start]
            if min(end.evidence for end in ends) < ENOUGH + (enough - ENOUGH) / trust:
                return True
            if series.slight(it.height, ends[0].noise):
                return True
        return _ragged(it, scaled[it.start : it.stop], scaled[low:high], series.floor / 10)

    return [excursion for excursion in excursions if is_burst(excursion)]


def _recurrence(strays: NDArray[np.bool_], length: int) -> float:
    """From 1 up, the level is too common elsewhere. Lone outliers cannot explain a long stay."""
    count = int(np.count_nonzero(strays))
    if length <= _BRIEF:
        return count / (_STRAYS * length)
    pairs = int(np.count_nonzero(strays[1:] & strays[:-1])) - count**2 / len(strays)
    return pairs / (_STRAY_PAIRS * length)


def may_be_a_burst(series: Series, shift: Shift, since: int, stop: int) -> bool:
    """Of a level that is still short: it is ragged, or runs of noise have reached it before."""
    if shift.end > shift.start and stop - shift.start <= _LONGEST_TOOTH:
        return True
    if stop - shift.end > _LONGEST:
        return False
    earlier = series.scaled[max(since, shift.start - CONTEXT) : shift.start]
    height = shift.after - shift.before
    strays = (earlier - shift.before) / height > _AT_LEVEL
    pairs = np.count_nonzero(strays[1:] & strays[:-1])
    if pairs >= _PAIRS_IN_RUNS / (2 if stop - shift.end <= _TRIAL else 1):
        return True
    inside = series.scaled[shift.end : stop]
    level = Excursion(shift.end, stop, shift.after, height, returns=False)
    least = series.floor / 10 + series.tick / 2  # rounded values may seldom differ at all
    return min(len(earlier), len(inside)) > 1 and _ragged(level, inside, earlier, least)


def flatten(series: Series, bursts: list[Excursion]) -> Series:
    """The series with each burst put back on the level that it left."""
    scaled = series.scaled.copy()
    for burst in bursts:
        span = slice(burst.start, burst.stop)
        bound = 2 * series.noise[span]
        scatter = np.minimum(np.maximum(series.scaled[span] - burst.level, -bound), bound)
        scaled[span] = burst.level - burst.height + scatter
    return replace(series, scaled=scaled)


def _ragged(it: Excursion, inside: Floats, around: Floats, least: float) -> bool:
    """Much noisier than its surroundings, and by more than a tenth of its own height."""
    if np.abs(inside - it.level).sum() <= len(inside) * abs(it.height) / 10:
        return False
    usual = middle(np.abs(around[1:] - around[:-1])) + least
    return middle(np.abs(inside[1:] - inside[:-1])) > _RAGGED * usual


def _weight(stretches: list[_Stretch], i: int) -> int:
    """The lighter of two neighbours is the one that departs from the other."""
    it = stretches[i]
    if len(stretches) > 2 and i in (0, len(stretches) - 1):
        between, beyond = stretches[1:3] if i == 0 else stretches[-2:-4:-1]
        if len(between) <= _LONGEST and _returns(it, beyond, between.level - it.level):
            return max(len(it) + len(beyond), len(between) + 1)  # an end that frames a plateau
    return len(it) * (1 if i else 2)  # at the start, no earlier level shows that it is a departure


def _returns(one: _Stretch, other: _Stretch, height: float) -> bool:
    return abs(one.level - other.level) < abs(height) / 3


def _peel(stretches: list[_Stretch]) -> tuple[list[_Stretch], list[Excursion]]:
    """Take out the short peaks and dips, shortest first, which leaves the lasting levels."""
    excursions = []
    for longest in range(2, _LONGEST + 1):
        i = 0
        while i < len(stretches) > 1:
            it = stretches[i]
            if it.stop - it.start > longest or _weight(stretches, i) > longest:
                i += 1
                continue
            sides = [stretches[j] for j in (i - 1, i + 1) if 0 <= j < len(stretches)]
            if (it.level - sides[0].level) * (it.level - sides[-1].level) <= 0:
                i += 1
                continue
            home = min(sides, key=lambda side: abs(it.level - side.level))
            height = it.level - home.level
            returns = len(sides) == 2 and _returns(sides[0], sides[1], height)
            excursions.append(Excursion(it.start, it.stop, it.level, height, returns))
            if returns:
                home, low, high = max(sides, key=len), i - 1, i + 1
            else:
                low, high = (i - 1, i) if home.start < it.start else (i, i + 1)
            merged = _Stretch(stretches[low].start, stretches[high].stop, home.level)
            stretches[low : high + 1] = [merged]
            i = max(low - 1, 0)
    return stretches, excursions
