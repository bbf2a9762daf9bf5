"""The checker's verdicts on a zoo, beside those of torch.testing.assert_close.

A zoo is a folder of job files, whose implementations are named right_* or wrong_*. For
assert_close, each job needs one dtype, a plain list of inputs and one output.
"""

import os
import runpy
from collections import Counter

from perf.commands import timed

SEEDS = range(1, 6)


def zoo(project, folder):
    for seed in SEEDS:
        seconds, done = timed(project, "check", folder, "--seed", seed, "--json")
        yield f"seed {seed}: {seconds:.0f} s (target 60); {tally(done.results)}"
        yield f"seed {seed}: " + mistakes(
            {(r["job"], r["impl"]): r["status"] != "pass" for r in done.results}
        )


def tally(results):
    counts = Counter((r["impl"][:5], r["status"]) for r in results)
    return ", ".join(f"{n} {side}_* {status}" for (side, status), n in sorted(counts.items()))


def mistakes(flagged):
    """`flagged` says of each (job, implementation) whether it was reported."""
    parts = []
    for kind, side, mistaken in (("false alarms", "right", True), ("misses", "wrong", False)):
        names = [
            f"{job} {impl}"
            for (job, impl), reported in sorted(flagged.items())
            if impl.startswith(side) and reported == mistaken
        ]
        parts.append(f"{len(names)} {kind}" + (f" ({', '.join(names)})" if names else ""))
    return ", ".join(parts)


def assert_close_on_the_zoo(project, folder):
    """One normal input, outputs and gradients, against the float64 oracle at default tolerances."""
    import torch
    import torch.fx.experimental.symbolic_shapes  # or each child's backward pass would import it

    from benchsys import Kernel

    torch.set_num_threads(1)
    torch.testing.assert_close(torch.ones(1), torch.ones(1))  # its first call imports more
    files = [runpy.run_path(str(file)) for file in sorted(folder.glob("*.py"))]
    jobs = [job for names in files for job in names.values() if isinstance(job, Kernel)]
    assert jobs, f"{folder} holds no kernel job"
    for seed in SEEDS:
        flagged = {}
        for job in jobs:
            for name, impl in job.impls.items():
                if (child := os.fork()) == 0:
                    try:
                        _assert_close(job, impl, seed)
                        os._exit(0)
                    finally:
                        os._exit(1)
                flagged[job.name, name] = bool(os.waitpid(child, 0)[1])
        yield f"seed {seed}: {mistakes(flagged)}"


def draw(item, dtype):
    import torch

    if item.indices:
        return torch.randint(item.indices, item.shape)
    if item.range:
        return torch.empty(item.shape).uniform_(*item.range).to(dtype)
    values = torch.randn(item.shape).to(dtype)
    return values.abs() if item.positive else values


def _assert_close(job, impl, seed):
    import torch

    dtype = getattr(torch, job.dtypes[0])
    torch.manual_seed(seed)
    values = [draw(item, dtype) for item in job.inputs]

    def results(function, precision):
        inputs = [
            x.to(precision if x.is_floating_point() else x.dtype, copy=True).requires_grad_(i.grad)
            for x, i in zip(values, job.inputs, strict=True)
        ]
        y, leaves = function(*inputs), [x for x in inputs if x.requires_grad]
        torch.manual_seed(seed + 100)
        cotangent = torch.randn(y.shape).to(dtype).to(y.dtype)
        return [y, *(torch.autograd.grad(y, leaves, cotangent) if leaves else ())]

    expected = [y.to(dtype) for y in results(job.oracle, torch.float64)]
    torch.testing.assert_close(results(impl.function, dtype), expected)
