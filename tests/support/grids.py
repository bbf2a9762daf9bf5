"""Made-up results of a job over a grid, as a sweep would store them."""

import itertools
import math
from dataclasses import replace

from benchsys.spec.case import Case
from benchsys.spec.result import Result, Status
from benchsys.stats.ratios import estimate

ROUNDS = (0.99, 1.01, 1.0, 0.995, 1.005, 1.002)


def timed(seconds, impl="stock", job="softmax", hardware="cpu-a", rounds=ROUNDS, **fields):
    """`fields` are the case's. Without rounds it is a single value."""
    fields = {"dtype": "float32", "baseline": "stock"} | fields
    result = Result(Case(file="jobs/j.py", job=job, impl=impl, **fields), Status.PASS)
    return with_metric(replace(result, hardware=hardware), "seconds", seconds, rounds)


def with_metric(result, name, value, rounds=()):
    samples = [value * share for share in rounds]
    found = estimate(samples or [1.0])
    return replace(
        result,
        metrics=result.metrics | {name: found.value if samples else value},
        intervals=result.intervals | ({name: found.interval} if found.interval else {}),
        samples=result.samples | ({name: samples} if samples else {}),
    )


def failed(result, status=Status.WRONG):
    """It keeps its time, as an imported one may."""
    return replace(result, status=status, message="off by one")


def grid(times, axes, **fields):
    """`times` has a function of the parameters for each implementation, the baseline first."""
    results = []
    for values in itertools.product(*axes.values()):
        params, baseline = dict(zip(axes, values, strict=True)), next(iter(times))
        for impl, time in times.items():
            result = timed(time(**params), impl, params=params, baseline=baseline, **fields)
            ratio = times[baseline](**params) / time(**params)
            results.append(with_metric(result, "speedup", ratio, ROUNDS))
    return results


def softmax(impls=("stock", "mine"), **fields):
    """The second implementation has more overhead, and is twice as fast on large inputs."""
    times = (
        lambda rows, cols: 2e-6 + 1e-9 * rows * cols,
        lambda rows, cols: 8e-6 + 5e-10 * rows * cols,
        lambda rows, cols: 2e-6 + 1e-9 * rows * cols * math.log2(cols) / 7,
    )
    axes = {"rows": [8, 64, 512], "cols": [16, 128, 1024, 8192]}
    return grid(dict(zip(impls, times, strict=False)), axes, **fields)
