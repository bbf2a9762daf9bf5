"""The checker's verdicts on ../shared/zoo, beside those of torch.testing.assert_close."""

import os
from collections import Counter

from perf.commands import timed
from support.project import SHARED

ZOO = SHARED / "zoo"


def zoo(project):
    for seed in range(1, 6) if ZOO.is_dir() else ():
        seconds, done = timed(project, "check", ZOO, "--seed", seed, "--json")
        yield f"seed {seed}: {seconds:.0f} s (target 60); {tally(done.results)}"


def tally(results):
    counts = Counter((r["impl"][:5], r["status"]) for r in results)
    return ", ".join(f"{n} {side}_* {status}" for (side, status), n in sorted(counts.items()))


def assert_close_on_the_zoo(project):
    """One normal input, outputs and gradients, against the float64 oracle at default tolerances."""
    import torch

    from benchsys.spec.loading import load_jobs

    torch.set_num_threads(1)
    jobs = [job for file in sorted(ZOO.glob("*.py")) for job in load_jobs(ZOO, file.name)[1]]
    for seed in range(1, 6) if jobs else ():
        failed = Counter()
        for job in jobs:
            for name, impl in job.impls.items():
                if os.fork() == 0:
                    try:
                        _assert_close(job, impl, seed)
                        os._exit(0)
                    finally:
                        os._exit(1)
                failed[name[:5], bool(os.wait()[1])] += 1
        yield f"seed {seed}: {failed['right', True]} false alarms, {failed['wrong', False]} misses"


def _assert_close(job, impl, seed):
    import torch

    dtype = getattr(torch, job.dtypes[0])
    torch.manual_seed(seed)
    values = [torch.randn(item.shape).to(dtype) for item in job.inputs]

    def results(function, precision):
        inputs = [
            x.to(precision, copy=True).requires_grad_(i.grad)
            for x, i in zip(values, job.inputs, strict=True)
        ]
        y, leaves = function(*inputs), [x for x in inputs if x.requires_grad]
        torch.manual_seed(seed + 100)
        cotangent = torch.randn(y.shape).to(dtype).to(y.dtype)
        return [y, *(torch.autograd.grad(y, leaves, cotangent) if leaves else ())]

    expected = [y.to(dtype) for y in results(job.oracle, torch.float64)]
    torch.testing.assert_close(results(impl.function, dtype), expected)
