"""Generated benchmark histories, with the bad habits of real ones."""

import numpy as np


def history(seed, length=200, *, noise=None, level=1.0, steps=None):
    """A series of positive values, clean but for `steps`: {position: factor from there on}.

    `seed` is anything that `numpy.random.default_rng` takes. `noise` is relative; left out, it is
    drawn around 1.2 %, from 0.2 % to 4 %. Each series draws its own tails, autocorrelation, rate
    of outliers and of bursts of two to four points, and one in five is quantised.
    """
    rng = np.random.default_rng(seed)
    drawn = np.clip(0.012 * rng.lognormal(0, 0.8), 0.002, 0.04)
    noise = drawn if noise is None else noise
    memory = rng.uniform(0, 0.5)
    shocks = rng.standard_t(rng.choice([3, 5, 30]), length + 15) * np.sqrt(1 - memory**2)
    logs = noise * np.convolve(shocks, memory ** np.arange(16), "valid")
    outliers = rng.random(length) < rng.choice([0, 0.01, 0.03, 0.08])
    logs += outliers * noise * (3 + rng.exponential(5, length))
    for start in np.flatnonzero(rng.random(length) < rng.choice([0, 0, 0.002, 0.005])):
        burst = logs[start : start + rng.choice([2, 3, 4], p=[0.7, 0.2, 0.1])]
        burst += noise * (3 + rng.exponential(3)) * rng.uniform(0.5, 1.5, len(burst))
    values = np.exp(logs)
    for position, factor in (steps or {}).items():
        values[position:] *= factor
    if noise and rng.random() < 0.2:
        tick = min(noise * rng.uniform(0.5, 2), values.min())
        values = np.round(values / tick) * tick
    return level * values


def eventful(seed, length=2000, gap=70):
    """A long history and its changes: one every `gap` points or so, of 5 to 60 %, a third
    undone after 2 to 10 points, under noise of 0.3 to 3 % that differs from stretch to stretch."""
    rng = np.random.default_rng(seed)
    stretches = [
        history(rng, 300, noise=np.exp(rng.uniform(np.log(0.003), np.log(0.03))))
        for _ in range(0, length, 300)
    ]
    values, changes, at = np.concatenate(stretches)[:length], [], 0
    while (at := at + 6 + int(rng.exponential(gap - 6))) < length - 20:
        factor = (1 + 0.05 * 12 ** rng.random()) ** rng.choice([-1, 1])
        changes.append(at)
        if rng.random() < 1 / 3:
            stop = at + int(rng.integers(2, 11))
            values[at:stop] *= factor
            changes.append(at := stop)
        else:
            values[at:] *= factor
    return values, changes


def f1(detect, cases, margin=5):
    """Of `detect`, which returns positions, over (values, changes) pairs."""
    hits = total = 0
    for values, changes in cases:
        found = sorted(detect(values))
        total += len(found) + len(changes)
        for change in changes:
            if near := [at for at in found if abs(at - change) <= margin]:
                found.remove(near[0])
                hits += 1
    return 2 * hits / total
