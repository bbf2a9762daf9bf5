"""A robust estimate, with an interval, from one observation per process."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

TRIM = 0.2  # from each end: Wilcox's usual balance between robustness and efficiency


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None
    """None for a single observation."""


def estimate(observations: Sequence[float], confidence: float = 0.95) -> Estimate:
    """The trimmed geometric mean of times or ratios, with Tukey and McLaughlin's interval.

    Values that are not all positive have no geometric mean, and get the trimmed plain one.
    """
    forth, back = (np.log, np.exp) if min(observations) > 0 else (np.positive, np.positive)
    logs = np.sort(forth(observations))
    count = len(logs)
    cut = int(TRIM * count)
    kept = logs[cut : count - cut]
    centre = float(kept.mean())
    if count < 2:
        return Estimate(float(back(centre)), None)
    winsorized = np.clip(logs, kept[0], kept[-1])
    error = np.sqrt(winsorized.var() * count / (len(kept) * (len(kept) - 1)))
    margin = error * stdtrit(len(kept) - 1, (1 + confidence) / 2)
    low, value, high = back([centre - margin, centre, centre + margin]).tolist()
    return Estimate(value, (low, high))
