"""How often the interval of a geometric mean holds the truth, in seeded simulation."""

import numpy as np

from benchsys.stats.means import Ratio, geometric_mean, told_apart
from benchsys.stats.ratios import estimate
from benchsys.stats.sequential import StoppingRule

TRIALS = 1000


def measured(rounds, pruned=False):
    found = estimate(rounds)
    return Ratio(found.value, found.interval, () if pruned else list(rounds))


def speedups(rng, points, impls, rounds):
    """Every true one is 1. The noise has heavy tails, and the baseline's is threefold."""
    noise = rng.standard_t(5, (points, impls + 1, rounds)) * rng.uniform(1, 3, (points, 1, 1))
    return np.exp(0.01 * (3 * noise[:, :1] - noise[:, 1:]))


def covered(groups):
    low, high = geometric_mean(groups).interval
    return low <= 1 <= high


def sweeps(points, impls, rounds, trials=TRIALS, pruned=False, apart=False):
    rng, count = np.random.default_rng(points * impls * rounds), 0
    for _ in range(trials):
        drawn = speedups(rng, points, impls, rounds)
        groups = [[measured(own, pruned) for own in point] for point in drawn]
        count += covered([[one] for group in groups for one in group] if apart else groups)
    return count / trials


def comparisons(cases, trials):
    """Each case gets rounds until the stopping rule is content."""
    rng, rule = np.random.default_rng(cases), StoppingRule(0.02, 2 * cases)

    def case():
        ratios, noise = [], rng.uniform(0.005, 0.03)
        while more := rule.more_rounds({"seconds": ratios}, 0.3 * len(ratios)):
            ratios += np.exp(noise * rng.standard_t(5, more)).tolist()
        return [measured(ratios)]

    return sum(covered([case() for _ in range(cases)]) for _ in range(trials)) / trials


def coverage(project):
    for sizes in ((1, 4, 6), (6, 1, 8), (4, 3, 3), (30, 3, 6)):
        words = "{} points, {} implementations, {} rounds".format(*sizes)
        yield f"{words}: {sweeps(*sizes):.1%} (target 95)"
    yield f"the first, if its cases were taken as independent: {sweeps(1, 4, 6, apart=True):.1%}"
    yield f"6 points, 3 implementations, after pruning: {sweeps(6, 3, 6, pruned=True):.1%}"
    yield f"a comparison of 10 cases: {comparisons(10, TRIALS):.1%}"
    pairs = speedups(np.random.default_rng(0), TRIALS, 2, 6)
    wrongly = sum(told_apart(*map(measured, pair)) for pair in pairs) / TRIALS
    yield f"one of two equal implementations is named the fastest: {wrongly:.1%} (target 5)"
