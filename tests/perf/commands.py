"""How long the commands take."""

import statistics
import time
from collections import Counter

from support.project import finish, wait_for
from support.sweeps import waiting_job

SMALL = """
@kernel(inputs=[Input(64, 1000, grad=True)], dtypes=["float32", "bfloat16"])
def softmax(x):
    return x.softmax(-1)

@softmax.impl("mine")
def mine(x):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e.sum(-1, keepdim=True)
"""


def timed(project, *arguments):
    start = time.perf_counter()
    done = project.cli(*arguments)
    return time.perf_counter() - start, done


def startup(project):
    project.job(SMALL)
    for command, target in (("--help", 0.3), ("check", 6)):
        runs = [timed(project, command) for _ in range(5)]
        assert all(done.code == 0 for _, done in runs), runs
        yield f"benchsys {command}: {statistics.median(s for s, _ in runs):.2f} s (target {target})"


def quick_suite(project):
    seconds, done = timed(project, "run", "--json")
    statuses = dict(Counter(result["status"] for result in done.results))
    yield f"{seconds:.0f} s (target 120), exit {done.code}, {statuses}"
    margins = [
        (high / low) ** 0.5 - 1
        for result in done.results
        for low, high in [result["intervals"].get("speedup", (0, 0))]
        if low
    ]
    yield f"median half-width of {len(margins)} speed-ups: {statistics.median(margins):.1%}"


def short_run_during_a_long_one(project):
    from benchsys.devices.host import physical_cores

    from support.cluster import Cluster

    cores, cluster = len(physical_cores()), Cluster(project.root.parent)
    try:
        cluster.add("node", num_cpus=cores)
        project.env |= cluster.env
        gate = waiting_job(project, quick=0, waiting=4 * cores)
        long = project.start("run", "--rounds", 1)
        wait_for(gate.reached)
        started = project.root.parent / "started"
        project.job(
            f"{SMALL}\nsoftmax.impl('marks')(lambda x: open({str(started)!r}, 'w') and mine(x))",
            "short.py",
        )
        start, short = time.perf_counter(), project.start("run", "short.py", "-k", "marks")
        wait_for(started.exists)
        yield f"its first kernel runs after {time.perf_counter() - start:.0f} s (target 30)"
        gate.open()
        assert (finish(short).code, finish(long).code) == (0, 0)
    finally:
        cluster.close()
