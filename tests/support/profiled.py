"""Results with speed-ups, and slowdowns with profiles, made up on the spot."""

import gzip
import json
from dataclasses import replace

import numpy as np

from benchsys.spec.case import Case
from benchsys.spec.causes import Cause, CauseKind, Explanation
from benchsys.spec.result import Result, Status
from benchsys.stats.ratios import estimate

from support.comparisons import timed

_RNG_SEED = 3


def point(job, n, hardware="cpu A", device="cpu", **impls):
    """Each implementation is its true speed-up over `stock`, or the status that it failed with."""
    rng, results = np.random.default_rng([_RNG_SEED, n]), []
    stock = 1e-3 * np.exp(rng.normal(0, 0.02, 6))
    for impl, outcome in ({"stock": 1.0} | impls).items():
        about = {"job": job, "impl": impl, "params": {"n": n}, "device": device}
        case = Case(file="jobs/job.py", dtype="float32", baseline="stock", **about)
        result = Result(case, Status.PASS, hardware=hardware)
        if isinstance(outcome, str):
            results.append(replace(result, status=Status(outcome)))
            continue
        own = stock if impl == "stock" else 1e-3 / outcome * np.exp(rng.normal(0, 0.02, 6))
        samples = {"seconds": own.tolist()}
        if impl != "stock" and "stock" not in impls:
            samples["speedup"] = (stock / own).tolist()
        found = {name: estimate(values) for name, values in samples.items()}
        metrics = {"speedup": 1.0} if impl == "stock" else {}
        metrics |= {name: one.value for name, one in found.items()}
        intervals = {name: one.interval for name, one in found.items()}
        results.append(replace(result, metrics=metrics, intervals=intervals, samples=samples))
    return results


def trace(name):
    event = {"name": name, "ph": "X", "ts": 0, "dur": 5, "pid": 1, "tid": 1}
    return gzip.compress(json.dumps({"traceEvents": [event]}).encode(), mtime=0)


def explanation(name="aten::sort", **changes):
    place = {"shapes": "[64, 128]", "line": "ops/norm.py:12", "code": "y = x.sort().values"}
    more = {"base_seconds": 1e-5, "head_seconds": 9e-5, "base_calls": 1, "head_calls": 4}
    causes = (
        Cause(name=name, head_seconds=4e-4, head_calls=1, **place),
        Cause(name="aten::copy_", shapes="[64, 128], [64, 128]", line="ops/norm.py:14", **more),
        *(
            Cause(name=f"step{n}", kind=CauseKind.PYTHON, base_seconds=1e-6, head_seconds=2e-5 / n)
            for n in range(1, 6)
        ),
    )
    notes = ("the head makes 3 more copies",)
    traces = {side: trace(f"{name} {side}") for side in ("base", "head")}
    return replace(
        Explanation(causes=causes, notes=notes, explained=True, traces=traces), **changes
    )


def slower(job, ratio=1.5, name="aten::sort", **changes):
    return replace(timed(job, "slower", ratio), explanation=explanation(name, **changes))
