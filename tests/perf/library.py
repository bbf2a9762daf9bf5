"""`assert_correct` and `timeit` in the caller's process: their cost, verdicts and accuracy."""

import json
import math
import os
import runpy
import statistics
import subprocess
import sys
import time

from perf import workloads
from perf.checker import draw, mistakes

FIRST_CALL = """
import sys, time, torch
import torch.nn.functional as F

torch.set_num_threads(1)
x, times = torch.randn(8, 64), []
kernel, *args = {
    "relu": (torch.relu, x),
    "matmul": (torch.mm, x, torch.randn(64, 16)),
    "softmax": (lambda x: x.softmax(-1), x),
    "softmax with its gradient": (lambda x: x.softmax(-1), x.clone().requires_grad_()),
    "layer_norm with its gradient": (lambda x: F.layer_norm(x, [64]), x.clone().requires_grad_()),
}[sys.argv[1]]
for _ in range(2):
    start = time.perf_counter()
    import benchsys

    benchsys.assert_correct(kernel, kernel, *args)
    times.append(time.perf_counter() - start)
print(times)
"""
SMALL = "relu", "matmul", "softmax", "softmax with its gradient", "layer_norm with its gradient"
KERNELS = ["mm176", "mm288", "conv36", "attention128", "linear96", "erf96"]
TRIALS, SECONDS = 4, 1.0


def first_call(project):
    """In a fresh process that has imported only torch. Bytecode is cached, as pip leaves it."""
    env = os.environ | {"PYTHONPYCACHEPREFIX": str(project.root / "bytecode")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)

    def run(name):
        command = [sys.executable, "-c", FIRST_CALL, name]
        return json.loads(subprocess.check_output(command, env=env))

    run(SMALL[-1])
    for name in SMALL:
        first, later = map(statistics.median, zip(*(run(name) for _ in range(3)), strict=True))
        yield f"{name}: {first:.2f} s with benchsys's import (target 0.5), and {later:.2f} s again"


def zoo(project, folder):
    """On plain example tensors. Each kernel has a fork to itself, since some crash."""
    import torch
    import torch.fx.experimental.symbolic_shapes  # or each child would import it

    from benchsys import Kernel, verify

    torch.set_num_threads(1)
    theirs = project.json("check", folder, "--seed", 1).results
    theirs = {(r["job"], r["impl"]): r["status"] for r in theirs}
    files = [runpy.run_path(str(file)) for file in sorted(folder.glob("*.py"))]
    jobs = [job for names in files for job in names.values() if isinstance(job, Kernel)]
    statuses, ours = ["pass", "imprecise", "wrong", "error"], {}
    verify(torch.relu, torch.relu, torch.randn(2))
    start = time.perf_counter()
    for job in jobs:
        torch.manual_seed(1)
        dtype = getattr(torch, job.dtypes[0])
        examples = [draw(item, dtype).requires_grad_(item.grad) for item in job.inputs]
        for name, impl in job.impls.items():
            if theirs[job.name, name] not in statuses:
                continue
            if (child := os.fork()) == 0:
                try:
                    os._exit(statuses.index(verify(job.oracle, impl.function, *examples).status))
                finally:
                    os._exit(len(statuses))
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            ours[job.name, name] = dict(enumerate(statuses)).get(code, "no verdict")
    other = [f"{' '.join(k)}: {s}, not {theirs[k]}" for k, s in ours.items() if s != theirs[k]]
    same = f"{len(ours) - len(other)} of {len(ours)} verdicts are the command line's"
    yield "; ".join([f"{same}, in {time.perf_counter() - start:.0f} s", *other])
    yield mistakes({kernel: status != "pass" for kernel, status in ours.items()})


def against_timer(project):
    """Each kernel beside itself made 5 % slower. Timer gets the time that timeit took."""
    import torch
    from torch.utils.benchmark import Timer

    from benchsys import timeit

    torch.set_num_threads(1)
    sides = [{}, {}]
    for scope, slowdowns in zip(sides, ({}, dict.fromkeys(KERNELS, 0.05)), strict=True):
        exec(workloads.source("COMPUTE", slowdowns), scope)
    errors, covered = {"timeit": [], "Timer": []}, 0
    timeit({"first": torch.relu}, torch.ones(1), seconds=0.01)
    with workloads.machine("busy"):
        for name in KERNELS * TRIALS:
            inputs = [torch.randn(shape) for shape in sides[0]["SHAPES"][name]]
            base, head = (scope["KERNELS"][name] for scope in sides)
            start = time.perf_counter()
            row = timeit({"head": head, "base": base}, *inputs, seconds=SECONDS).loc["base"]
            each = (time.perf_counter() - start) / 2
            timers = (Timer("f(*xs)", globals={"f": f, "xs": inputs}) for f in (base, head))
            before, after = (t.blocked_autorange(min_run_time=each).median for t in timers)
            errors["timeit"].append(math.log(row.speedup / 1.05))
            errors["Timer"].append(math.log(after / before / 1.05))
            covered += row.speedup_low <= 1.05 <= row.speedup_high
    ours, theirs = (math.sqrt(statistics.mean(e**2 for e in own)) for own in errors.values())
    yield f"root mean square error of a ratio: timeit {ours:.2%}, Timer {theirs:.2%}"
    yield f"Timer's is {theirs / ours:.1f} times timeit's (target 10)"
    yield f"timeit's interval held the true ratio in {covered} of {len(errors['timeit'])} trials"
