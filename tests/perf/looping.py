"""How long it takes to check oracles that loop in Python."""

import resource
from collections import Counter
from pathlib import Path

from perf.commands import timed

JOB = Path(__file__).with_name("looping_job.py")
SEEDS = range(1, 4)


def looping_oracles(project):
    for seed in SEEDS:
        before = _cpu_seconds()
        seconds, done = timed(project, "check", JOB, "--seed", seed, "--json")
        statuses = dict(Counter(result["status"] for result in done.results))
        kinds = [sum(step.endswith(" input") for step in r["tried"]) for r in done.results]
        yield (
            f"seed {seed}: {_cpu_seconds() - before:.0f} CPU s (target 30), {seconds:.0f} s; "
            f"{statuses}, on {min(kinds)} to {max(kinds)} kinds of input"
        )


def _cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
