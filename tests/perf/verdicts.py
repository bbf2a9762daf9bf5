"""How far a comparison's verdicts can be trusted, beside torch.utils.benchmark's."""

import json
import math
import statistics
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass

from perf import workloads

THRESHOLD = 0.02
TIMER = """
import json, sys, torch, mylib
from torch.utils.benchmark import Timer

found = {}
for name, function in mylib.KERNELS.items():
    names = {"f": function, "inputs": [torch.randn(shape) for shape in mylib.SHAPES[name]]}
    timer = Timer("f(*inputs)", globals=names)
    found[name] = timer.blocked_autorange(min_run_time=float(sys.argv[1])).median
print(json.dumps(found))
"""


@dataclass(frozen=True)
class Call:
    """One tool's word on one case."""

    truth: float
    verdict: str
    ratio: float
    low: float | None = None
    high: float | None = None


def by_threshold(truth, ratio):
    """For a tool that gives times and no verdict."""
    changed = "slower" if ratio > 1 else "faster"
    return Call(truth, changed if abs(ratio - 1) > THRESHOLD else "same", ratio)


def ours(project, kind, slowdowns, *options):
    project.write("mylib.py", workloads.source(kind, slowdowns) + "# edited\n")
    start = time.perf_counter()
    rows = project.json("compare", "HEAD", *options).results
    seconds = time.perf_counter() - start
    assert all(row["metric"] == "seconds" for row in rows), rows
    print(f"{Counter(row['verdict'] for row in rows)} in {seconds:.0f} s", file=sys.stderr)
    figures = ("verdict", "ratio", "low", "high")
    return [Call(1 + slowdowns.get(r["job"], 0), *map(r.get, figures)) for r in rows], seconds


def torch_timer(project, kind, slowdowns, seconds):
    """The base, then the head, each in a process of its own, measuring for `seconds` in all."""
    times, each = [], seconds / 2 / len(workloads.names(kind))
    for side in ({}, slowdowns):
        project.write("mylib.py", workloads.source(kind, side))
        command = [sys.executable, "-B", "-c", TIMER, str(each)]
        times.append(json.loads(subprocess.check_output(command, cwd=project.root)))
    return [by_threshold(1 + slowdowns.get(n, 0), times[1][n] / times[0][n]) for n in times[0]]


def injected(kind, trial):
    """Half of the cases are 5 % slower and half 3 %, and the halves take turns."""
    return {name: (0.05, 0.03)[(n + trial) % 2] for n, name in enumerate(workloads.names(kind))}


def error(comparisons):
    logs = [math.log(call.ratio / call.truth) for calls in comparisons for call in calls]
    return math.sqrt(statistics.mean(log**2 for log in logs))


def figures(comparisons):
    calls = [call for comparison in comparisons for call in comparison]
    identical = [own for own in comparisons if all(call.truth == 1 for call in own)]
    alarms = sum(any(call.verdict == "slower" for call in own) for own in identical)
    parts = [f"false alarms in {alarms} of {len(identical)} comparisons"]
    for truth, wanted in ((1.0, "same"), (1.05, "slower"), (1.03, "slower")):
        own = [call.verdict == wanted for call in calls if call.truth == truth]
        parts.append(f"{truth - 1:.0%} {wanted}: {sum(own)} of {len(own)}")
    if covered := [call.low <= call.truth <= call.high for call in calls if call.low]:
        parts.append(f"intervals cover {statistics.mean(covered):.1%}")
    return "; ".join([*parts, f"rms error {error(comparisons):.2%}"])


def prepare(project, kind):
    project.job(workloads.JOBS)
    project.write("mylib.py", workloads.source(kind, {}))
    project.commit()


def _benchmark(kind, state, identical, slowed):
    def run(project):
        prepare(project, kind)
        trials = [{}] * identical + [injected(kind, trial) for trial in range(slowed)]
        with workloads.machine(state):
            found, seconds = zip(*(ours(project, kind, trial) for trial in trials), strict=True)
            each = statistics.mean(seconds)
            yield f"benchsys: {figures(found)}; {each / len(found[0]):.2f} s a case"
            theirs = [torch_timer(project, kind, trial, each) for trial in (trials[0], trials[-1])]
            yield f"Timer: {figures(theirs)}"

    return run


def one_per_cent(project):
    """On a busy machine, with a threshold of 0.5 %. Half of the cases are 1 % slower."""
    prepare(project, "COMPUTE")
    names = workloads.names("COMPUTE")
    with workloads.machine("busy"):
        trials = [dict.fromkeys(names[trial % 2 :: 2], 0.01) for trial in range(4)]
        found = [ours(project, "COMPUTE", trial, "--threshold", "0.5%") for trial in trials]
    calls = [call for comparison, _ in found for call in comparison]
    for truth in (1.01, 1.0):
        yield f"{truth - 1:.0%}: {dict(Counter(c.verdict for c in calls if c.truth == truth))}"
    yield f"{sum(seconds for _, seconds in found) / len(calls):.2f} s a case (target 4)"


_SETS = {
    "verdicts": ("COMPUTE", 8, 2),
    "bandwidth": ("MEMORY", 3, 1),
    "microseconds": ("MICROSECOND", 3, 1),
}
BENCHMARKS = {
    **{
        f"{name}_{state}": _benchmark(kind, state, identical, slowed)
        for name, (kind, identical, slowed) in _SETS.items()
        for state in ("idle", "busy")
    },
    "one_per_cent": one_per_cent,
}
