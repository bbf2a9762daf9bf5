"""How many rounds are run, and what is kept of each: for a sweep, and for a comparison."""

import statistics
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Protocol

from benchsys.spec.causes import Explanation
from benchsys.spec.comparison import BASE, HEAD
from benchsys.spec.compilation import Compilation
from benchsys.spec.metrics import MetricSpec
from benchsys.spec.result import Failure

Key = tuple[str, str]
"""A case of a point: its side and its implementation."""
Turns = list[dict[str, float]]
"""For each turn of one process, by metric: the seconds of a call, or what else a run gave."""

MIN_ROUNDS = 3
_ENOUGH_SECONDS = 60.0  # a point this slow stops after MIN_ROUNDS


@dataclass(frozen=True)
class Effort:
    rounds: int
    """Fresh processes for each implementation."""
    seconds: float
    """Spent in each of them."""

    def for_a_model(self) -> "Effort":
        """Its processes are slow to start and steadier than a kernel's, so it gets fewer."""
        return Effort(max(MIN_ROUNDS, self.rounds // 2), 4 * self.seconds)


class RoundsRule(Protocol):
    def more_rounds(self, ratios: Mapping[str, list[float]], seconds: float) -> int:
        """How many to add to those so far, which took this long."""

    def suspects(self, ratios: Mapping[str, list[float]]) -> bool:
        """Whether they show a change, confirmed or not."""

    def grew(self, ratios: Mapping[str, list[float]]) -> list[str]:
        """The metrics that are confirmed to be larger on the head."""

    def allowing(self, noise: Mapping[str, float]) -> "RoundsRule":
        """For metrics in which equal runs may show these relative changes."""


@dataclass
class Timed:
    """What timing found of one case. The lists hold a value for each round."""

    samples: dict[str, list[float]] = field(default_factory=dict)
    ratios: dict[str, list[float]] = field(default_factory=dict)
    """On the head of a comparison, its time over the base's."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Those that were measured before the rounds."""
    notes: list[str] = field(default_factory=list)
    failure: Failure | None = None
    compilation: Compilation = field(default_factory=Compilation)
    explanations: dict[str, Explanation] = field(default_factory=dict)
    """By metric, for those that were profiled."""

    def add(self, turns: Turns) -> None:
        for metric in turns[0]:
            self.samples.setdefault(metric, []).append(statistics.median(t[metric] for t in turns))


class Schedule(Protocol):
    paired: bool
    fresh: bool
    """Whether the next round needs fresh processes, even where one could serve many rounds."""

    def next(self, timed: Mapping[Key, Timed], elapsed: float) -> float:
        """The seconds that each case gets in the next round; 0 if there is none."""

    def record(self, timed: Mapping[Key, Timed], turns: Mapping[Key, Turns]) -> None: ...

    def finish(self, timed: Mapping[Key, Timed]) -> None:
        """Drop what must not be reported."""


class FixedRounds:
    """A point's implementations side by side, each with its speed-up over the baseline."""

    paired = fresh = False

    def __init__(self, effort: Effort, baseline: Key, specs: Mapping[str, MetricSpec]) -> None:
        self._effort, self._baseline, self._done = effort, baseline, 0
        self._speedups = {metric: spec.speedup for metric, spec in specs.items() if spec.speedup}

    def next(self, timed: Mapping[Key, Timed], elapsed: float) -> float:
        enough = self._done >= MIN_ROUNDS and elapsed > _ENOUGH_SECONDS
        over = enough or self._done >= self._effort.rounds or all(t.failure for t in timed.values())
        return 0.0 if over else self._effort.seconds

    def record(self, timed: Mapping[Key, Timed], turns: Mapping[Key, Turns]) -> None:
        """A speed-up pairs turns that were taken moments apart."""
        self._done += 1
        for key, own in turns.items():
            timed[key].add(own)
            base = turns.get(self._baseline) if key != self._baseline else None
            for metric, speedup in self._speedups.items():
                if base and metric in base[0] and metric in own[0]:
                    ratios = (b[metric] / turn[metric] for b, turn in zip(base, own, strict=False))
                    timed[key].samples.setdefault(speedup, []).append(statistics.median(ratios))

    def finish(self, timed: Mapping[Key, Timed]) -> None:
        lost = self._baseline in timed and timed[self._baseline].failure
        for own in timed.values():
            if self._done < min(MIN_ROUNDS, self._effort.rounds):
                own.samples.clear()
            for speedup in self._speedups.values() if lost else ():
                own.samples.pop(speedup, None)


class PairedRounds:
    """One case on the base and on the head, for as long as the rule asks."""

    paired = True

    def __init__(
        self, rule: RoundsRule, impl: str, seconds: float, fresh: bool, unjudged: Set[str]
    ) -> None:
        """The `unjudged` metrics get samples, but no ratios."""
        self.fresh, self._first_look, self._unjudged = fresh, 0, unjudged
        self._rule, self._base, self._head = rule, (BASE, impl), (HEAD, impl)
        self._seconds, self._left, self._looks = seconds, 0, 0

    def next(self, timed: Mapping[Key, Timed], elapsed: float) -> float:
        if any(own.failure for own in timed.values()):
            return 0.0
        if not self._left:
            ratios = timed[self._head].ratios
            if not self.fresh and ratios and self._rule.suspects(ratios):
                # It may be a bias of these two processes. Their rounds become the first look, so
                # that only fresh ones can confirm it.
                self.fresh = True
                ratios |= {name: _merged(own, self._first_look) for name, own in ratios.items()}
            self._left = self._rule.more_rounds(ratios, elapsed)
            self._first_look = self._first_look or self._left
            self._looks += 1
        # A case that the first look left open is noisy: longer rounds lose less to starting.
        return self._seconds * min(self._looks, 2) if self._left else 0.0

    def record(self, timed: Mapping[Key, Timed], turns: Mapping[Key, Turns]) -> None:
        """The median over every two neighbouring turns, whichever came first: a trend cancels."""
        if len(turns) < 2:
            return
        self._left -= 1
        shared = [metric for metric in turns[self._head][0] if metric in turns[self._base][0]]
        for key, own in turns.items():
            timed[key].add([{metric: turn[metric] for metric in shared} for turn in own])
        for metric in (metric for metric in shared if metric not in self._unjudged):
            base, head = ([turn[metric] for turn in turns[key]] for key in (self._base, self._head))
            later = (base[1:], head) if next(iter(turns)) == self._base else (base, head[1:])
            pairs = (*zip(base, head, strict=True), *zip(*later, strict=False))
            ratios = timed[self._head].ratios.setdefault(metric, [])
            ratios.append(statistics.median(_ratio(*pair) for pair in pairs))

    def finish(self, timed: Mapping[Key, Timed]) -> None:
        for own in timed.values() if any(own.failure for own in timed.values()) else ():
            own.samples, own.ratios = {}, {}


def _ratio(base: float, head: float) -> float:
    """Where a value is zero or negative, a factor from 1/3 to 3 that tells which way it moved."""
    if min(base, head) > 0:
        return head / base
    factor = 1 + abs(head - base) / (max(abs(base), abs(head)) or 1)
    return factor if head > base else 1 / factor


def _merged(ratios: list[float], count: int) -> list[float]:
    return [statistics.geometric_mean(ratios[start::count]) for start in range(count)]
