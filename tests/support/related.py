"""A suite of related cases, stored night by night."""

import numpy as np

from support.histories import history


def suite(seed, nights, *, count=50, name="gemm{}", steps=None, noise=0.01, untidy=False):
    """By job, its values. `untidy` noise has heavy tails, outliers and bursts."""
    rng = np.random.default_rng(seed)
    factors = np.ones(nights)
    for night, factor in (steps or {}).items():
        factors[night:] *= factor

    def noisy():
        return history(rng, nights, noise=noise) if untidy else rng.lognormal(0, noise, nights)

    return {name.format(n): rng.uniform(1e-4, 1) * noisy() * factors for n in range(count)}


def store(nights, series, span, control=None, commits=None, **run):
    for night in span:
        also = {} if control is None else {"control_seconds": float(control[night])}
        results = {job: {"seconds": float(own[night])} | also for job, own in series.items()}
        nights.add(results, commits and commits[night], **run)
