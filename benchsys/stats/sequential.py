"""Judging paired rounds, and deciding at a few planned looks whether to add more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from benchsys.spec.comparison import Verdict
from benchsys.stats.ratios import estimate

ALPHA = 0.05
LOOKS = (7, 9, 12, 14, 19, 24, 32, 44)
"""Rounds at each look. Seven is the most that loses only one from each end to trimming."""
_CHANCES = 4  # in simulation, the looks raise false alarms about as four independent tests would
_CONFIRMING = 5  # fresh rounds that a finding must repeat on
_LEAN_SECONDS = 8.0  # a case that took this long gets no further look merely to become `same`
_LONG_SECONDS = 120.0  # and after this long, none but to confirm a finding


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    ratio: float
    low: float | None
    high: float | None
    """A 95 % interval."""


@dataclass(frozen=True)
class StoppingRule:
    threshold: float
    comparisons: int
    """How many metrics the whole comparison times: they share one false alarm in twenty."""
    noise: Mapping[str, float] = field(default_factory=dict)
    """By metric, the relative change that equal runs may show. It raises the threshold."""

    def allowing(self, noise: Mapping[str, float]) -> "StoppingRule":
        return replace(self, noise=noise)

    def of(self, metric: str) -> "StoppingRule":
        return StoppingRule(max(self.threshold, self.noise.get(metric, 0.0)), self.comparisons)

    def more_rounds(self, ratios: Mapping[str, Sequence[float]], seconds: float) -> int:
        done = max(map(len, ratios.values()), default=0)
        if not done:
            return LOOKS[0]
        ruled = [(self.of(metric), own) for metric, own in ratios.items()]
        undecided = [(r, own) for r, own in ruled if r.judge(own).verdict is Verdict.INCONCLUSIVE]
        following = next((look for look in LOOKS if look > done), done) - done
        if any(rule._suspected(own) for rule, own in undecided):
            return following or _CONFIRMING * (done == LOOKS[-1])
        worrying = any(not rule._within(estimate(own).value, 0.5) for rule, own in undecided)
        patience = _LONG_SECONDS if worrying else _LEAN_SECONDS
        return following if undecided and seconds < patience else 0

    def suspects(self, ratios: Mapping[str, Sequence[float]]) -> bool:
        return any(self.of(metric)._suspected(own) for metric, own in ratios.items())

    def grew(self, ratios: Mapping[str, Sequence[float]]) -> list[str]:
        return [m for m, own in ratios.items() if self.of(m).judge(own).verdict is Verdict.SLOWER]

    def judge(self, ratios: Sequence[float]) -> Judgement:
        found = estimate(ratios, 1 - ALPHA)
        low, high = found.interval or (None, None)
        suspected = self._suspected(ratios)
        if suspected and self._repeated(ratios, suspected):
            verdict = suspected
        elif low and high and len(ratios) >= LOOKS[0] and self._within(low) and self._within(high):
            verdict = Verdict.SAME
        else:
            verdict = Verdict.INCONCLUSIVE
        return Judgement(verdict, found.value, low, high)

    def _within(self, ratio: float, share: float = 1.0) -> bool:
        return abs(ratio - 1) <= share * self.threshold

    def _suspected(self, ratios: Sequence[float]) -> Verdict | None:
        """Past the threshold, by an interval that Bonferroni's rule has widened."""
        found = estimate(ratios, 1 - ALPHA / (_CHANCES * self.comparisons))
        if found.interval is None or self._within(found.value):
            return None
        return _side(found.interval)

    def _repeated(self, ratios: Sequence[float], verdict: Verdict) -> bool:
        """Whether the earlier rounds and the fresh ones since each point that way alone."""
        splits = [look for look in LOOKS if look <= len(ratios) - _CONFIRMING]
        return any(
            all(
                _side(estimate(part, 1 - 2 * ALPHA).interval) is verdict  # one-sided
                for part in (ratios[:split], ratios[split:])
            )
            for split in splits
        )


def _side(interval: tuple[float, float] | None) -> Verdict | None:
    low, high = interval or (1.0, 1.0)
    return Verdict.SLOWER if low > 1 else Verdict.FASTER if high < 1 else None
