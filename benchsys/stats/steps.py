"""Whether the two sides of a cut really differ, given how this series misbehaves."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchsys.stats.cuts import prune, relocate
from benchsys.stats.series import Floats, Series, middle

ENOUGH = 4.5
_CONTEXT = 150
_WANDER = 0.03
_TRIM = 0.2
_REACH = 0.7
_RARE = 4.0
_BURST = 0.0
_EXC = 40
_EXC_EFFECT = 3.0
_EXC_SHARE = 0.05
_EXC_REACH = 0.7
_EXC_E = 5.0


@dataclass(frozen=True)
class Step:
    cut: int
    before: float
    after: float
    noise: float
    evidence: float


@dataclass(frozen=True)
class _Side:
    ordered: Floats
    level: float
    mean: float
    squares: float


def find_steps(series, cuts, start, stop, min_effect):
    @cache
    def side(low: int, high: int) -> _Side:
        ordered = np.sort(series.scaled[low:high])
        size = high - low
        cut = int(_TRIM * size)
        kept = ordered[cut : size - cut]
        level = float(ordered[(size - 1) // 2] + ordered[size // 2]) / 2
        off = kept - level
        a, b = float(off[0]), float(off[-1])
        total = float(off.sum())
        squares = float(off @ off) + cut * (a * a + b * b) - (total + cut * (a + b)) ** 2 / size
        return _Side(
            ordered, level, level + total / len(kept), max(squares, 0) * (size / len(kept)) ** 2
        )

    @cache
    def weigh(low: int, cut: int, high: int) -> Step:
        low, high = max(low, cut - _CONTEXT), min(high, cut + _CONTEXT)
        left, right = side(low, cut), side(cut, high)
        n1, n2 = cut - low, high - cut
        local = float(series.noise[cut]) ** 2
        pooled = (left.squares + right.squares + 4 * local) / (n1 + n2 + 2)
        v1 = (left.squares + 8 * pooled) / (n1 + 7)
        v2 = (right.squares + 8 * pooled) / (n2 + 7)
        noise = max(math.sqrt(pooled), series.floor)
        shift = abs(right.mean - left.mean)
        error = math.sqrt(
            max(v1 / n1 + v2 / n2, series.floor**2 * (1 / n1 + 1 / n2)) + _WANDER * noise**2
        )
        long, short = (left, right) if n1 >= n2 else (right, left)
        bar = long.level + _REACH * (short.level - long.level)
        if short.level > long.level:
            stray = len(long.ordered) - long.ordered.searchsorted(bar)
            support = len(short.ordered) - short.ordered.searchsorted(bar)
        else:
            stray = long.ordered.searchsorted(bar, "right")
            support = short.ordered.searchsorted(bar, "right")
        unseen = 1 / (1 + (shift / noise / _RARE) ** 2)
        share = (int(stray) + unseen) / (max(n1, n2) + 1)
        k = min(n1, n2)
        q = int(support) / k
        kl = (
            q * math.log(q / share) + ((1 - q) * math.log((1 - q) / (1 - share)) if q < 1 else 0)
            if q > share
            else 0
        )
        rarity = math.sqrt(max(2 * (k - _BURST) * kl, 0))
        if k > 20:
            rarity = max(rarity, math.sqrt(2 * k * q * -math.log(share)))
        return Step(cut, left.level, right.level, noise, min(shift / error, rarity))

    def margin(low, cut, high):
        step = weigh(low, cut, high)
        a, b = series.unscale(step.before), series.unscale(step.after)
        effect = abs(b - a) / max(abs(a) * min_effect, 1e-300) * (1 + 1e-9)
        return min(step.evidence / ENOUGH, effect) - 1

    cuts = prune(cuts, start, stop, margin)
    cuts = prune(relocate(series, cuts, start, stop), start, stop, margin)
    edges = [start, *cuts, stop]
    steps = [weigh(*edges[i : i + 3]) for i in range(len(cuts))]
    y = series.scaled
    if len(steps) > 1:
        base = np.repeat([s.before for s in steps] + [steps[-1].after], np.diff(edges))
        found = []
        i = 0
        while i < len(steps) - 1:
            a = steps[i]
            for j in range(i + 1, len(steps)):
                b = steps[j]
                if b.cut - a.cut > _EXC:
                    break
                level = middle(y[a.cut : b.cut])
                if abs(b.after - a.before) < 0.35 * abs(level - a.before):
                    found.append((i, j, level - a.before))
                    base[a.cut - start : b.cut - start] = a.before
                    i = j
                    break
            i += 1
        res = y[start:stop] - base
        drop = set()
        for i, j, size in found:
            a, b = steps[i].cut - start, steps[j].cut - start
            others = np.concatenate((res[max(a - _CONTEXT, 0) : a], res[b : b + _CONTEXT])) / size
            share = np.count_nonzero((others > _EXC_REACH)) / len(others)
            if (
                abs(size) < _EXC_EFFECT * min_effect
                or share > _EXC_SHARE * min(1, (b - a) / 8)
                or min(steps[i].evidence, steps[j].evidence) < _EXC_E
            ):
                drop |= set(range(i, j + 1))
        if drop:
            cuts = prune([c for i, c in enumerate(cuts) if i not in drop], start, stop, margin)
            edges = [start, *cuts, stop]
            steps = [weigh(*edges[i : i + 3]) for i in range(len(cuts))]
    return steps
