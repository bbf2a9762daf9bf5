"""From a result's per-process samples to its metrics."""

import math
from dataclasses import replace

from benchsys.spec.metrics import meaning
from benchsys.spec.result import Result
from benchsys.stats.ratios import estimate


def summarised(result: Result) -> Result:
    """With estimates, intervals and rates. A result that is not right keeps no time."""
    metrics, intervals = dict(result.metrics), {}
    flops, moved = (metrics.pop(name, 0) for name in ("work:flops", "work:bytes"))
    if not result.status.timed:
        untimed = {n: v for n, v in metrics.items() if meaning(n).unit not in ("s", "1/s")}
        return replace(result, metrics=untimed, samples={})
    for name, samples in result.samples.items():
        found = estimate(samples)
        metrics[name] = found.value
        if found.interval:
            intervals[name] = found.interval
    if "seconds" in metrics:
        rates = {"gflops": flops, "gbytes_per_second": moved}
        metrics |= {name: work / metrics["seconds"] / 1e9 for name, work in rates.items() if work}
        if result.case.impl == result.case.baseline:
            metrics["speedup"] = 1.0
    return replace(result, metrics=metrics, intervals=intervals)


def storable(result: Result) -> Result:
    """PostgreSQL takes no NUL, UTF-8 no lone surrogate, and JSON no infinity."""

    def text(raw: str) -> str:
        return raw.encode(errors="backslashreplace").decode().replace("\0", "\\0")

    metrics = {name: value for name, value in result.metrics.items() if math.isfinite(value)}
    return replace(result, message=text(result.message), log=text(result.log), metrics=metrics)
