"""Simulated runs of a suite, for the verdicts between runs that were not paired."""

import math

import numpy as np

from benchsys.stats.ratios import estimate
from benchsys.stats.unpaired import Pair, Side, ranges

from support.histories import history

MACHINES = {"quiet": (0.01, 0.0), "noisy": (0.05, 0.1), "very noisy": (0.1, 0.3)}
"""The drift that the control does not see, and how often a neighbour is busy during a case."""


def suite(seed, machine, cases, others=0, factor=1.0):
    """Two runs, of which the second has its first case slower by `factor`.

    A busy neighbour slows all the rounds of a case alike, by up to 1.8 times, and slows the control
    by less. `others` is the number of other runs in each series' history.
    """
    rng, (drift, busy) = np.random.default_rng(seed), MACHINES[machine]
    shape = cases, 2 + others
    load = (rng.random(shape) < busy) * rng.uniform(0, math.log(1.8), shape)
    shared = rng.normal(0, drift / 2, shape[1])
    levels = load + shared + drift / 2 * rng.standard_t(5, shape)
    controls = load * rng.uniform(0.5, 1, shape) + shared + rng.normal(0, drift / 3, shape)
    levels[0, 1] += math.log(factor)
    pairs = []
    for level, control in zip(levels, controls, strict=True):
        scatter, past = drift * rng.uniform(0.1, 1.5), np.exp([level[2:], control[2:]]).tolist()
        rounds = np.exp(level[:2, None] + rng.normal(0, scatter, (2, 6))).tolist()
        base, head = (Side(estimate(own).value, own, None, *past) for own in rounds)
        pairs.append(Pair(base, head, control=control[1] - control[0]))
    return pairs


def single_values(series, first, second, factor=1.0):
    """Two runs out of each of these histories, as an import of single values gives them."""
    pairs = []
    for place, values in enumerate(series):
        scaled = [v * (factor if place == 0 and n >= second else 1) for n, v in enumerate(values)]
        pairs.append(Pair(*(_side(scaled, at, (first, second)) for at in (first, second))))
    return pairs


def _side(values, at, without):
    near = sorted((n for n in range(len(values)) if n not in without), key=lambda n: abs(n - at))
    return Side(values[at], history=[values[n] for n in sorted(near[:30])])


def generated(seed, cases, length=60):
    return [history([seed, case], length).tolist() for case in range(cases)]


def slower(pairs):
    return [bool(found and found.low > 1) for found in ranges(pairs)]
