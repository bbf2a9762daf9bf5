"""The geometric mean of many measured ratios, with an interval for the noise in measuring them.

The cases are taken as given: the interval says nothing of shapes or jobs that were not run.
"""

import functools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scipy.special import ndtri, stdtrit

from benchsys.stats.ratios import TRIM, Estimate

_LEVEL = 0.975  # the upper end of a 95 % interval
_LARGEST_LOG = 700.0  # whose exponential a float still holds


@dataclass(frozen=True)
class Ratio:
    value: float
    interval: tuple[float, float] | None = None
    """At 95 %. It serves where there are no rounds, as after pruning."""
    rounds: Sequence[float] = ()
    """The observations that `ratios.estimate` made the value from."""

    @functools.cached_property
    def winsorized(self) -> list[float]:
        """The logarithms of the rounds, with those that trimming drops moved in to the rest."""
        if len(self.rounds) < 2 or not all(0 < x < math.inf for x in self.rounds):
            return []
        logs = [math.log(x) for x in self.rounds]
        order, cut = sorted(logs), int(TRIM * len(logs))
        return [min(max(x, order[cut]), order[-1 - cut]) for x in logs]


def geometric_mean(groups: Iterable[Sequence[Ratio]]) -> Estimate | None:
    """None without a ratio. Every ratio weighs the same, and must be positive.

    The ratios of one group may err together, as those that share a baseline do, and their rounds
    are in step. Different groups were measured apart.
    """
    filled = [group for group in groups if group]
    if not (logs := [math.log(ratio.value) for group in filled for ratio in group]):
        return None
    centre = statistics.fmean(logs)
    errors = [error for group in filled if (error := _error_of_sum(group))]
    if len(errors) < len(filled):
        return Estimate(_exp(centre), None)
    variance = sum(own for own, _ in errors)
    inverse = sum((own / variance) ** 2 / degrees for own, degrees in errors if own)
    quantile = stdtrit(1 / inverse, _LEVEL) if inverse else ndtri(_LEVEL)  # Satterthwaite's degrees
    margin = float(quantile) * math.sqrt(variance) / len(logs)
    return Estimate(_exp(centre), (_exp(centre - margin), _exp(centre + margin)))


def told_apart(first: Ratio, second: Ratio) -> bool:
    """Of two of one group: whether the 95 % interval of the one over the other excludes 1."""
    interval = second.interval and (1 / second.interval[1], 1 / second.interval[0])
    inverse = Ratio(1 / second.value, interval, [1 / x for x in second.rounds])
    found = geometric_mean([[first, inverse]])
    return bool(found and found.interval and not found.interval[0] <= 1 <= found.interval[1])


def _error_of_sum(group: Sequence[Ratio]) -> tuple[float, float] | None:
    """The variance of the sum of the logarithms, and its degrees of freedom."""
    count = len(group[0].winsorized)
    if count and all(len(ratio.winsorized) == count for ratio in group):
        # Yuen's variance for dependent trimmed means: summing by round keeps the covariances.
        sums = [sum(each) for each in zip(*(ratio.winsorized for ratio in group), strict=True)]
        mean, kept = statistics.fmean(sums), count - 2 * int(TRIM * count)
        return sum((x - mean) ** 2 for x in sums) / (kept * (kept - 1)), kept - 1
    ends = [ratio.interval for ratio in group if ratio.interval and min(ratio.interval) > 0]
    if len(ends) < len(group):
        return None
    # How they covary is not known, so take the worst: the errors add.
    margin = sum(abs(math.log(high) - math.log(low)) / 2 for low, high in ends)
    return (margin / float(ndtri(_LEVEL))) ** 2, math.inf


def _exp(log: float) -> float:
    return math.exp(min(log, _LARGEST_LOG))
