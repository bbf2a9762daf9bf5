"""Identical and 3 % slower kernels through `compare`, and a call whose host overhead doubles."""

import shlex
import sys
from collections import defaultdict

from gpu.kernels import COMPARED
from gpu.wording import failure, processes, tally

_BATCH = 4
_TARGETS = {
    ("identical", "seconds"): "same",
    ("3_per_cent_more", "seconds"): "slower",
    ("twice_the_overhead", "end_to_end_seconds"): "slower",
}


def run(stage):
    stage.add_jobs("compared.py")
    # The sides are two interpreters, since comparing commits would need git on the host.
    base = stage.project.write(
        "../base-python", f'#!/bin/sh\nGPU_CHECK_BASE=1 exec {shlex.quote(sys.executable)} "$@"\n'
    )
    base.chmod(0o755)
    jobs, rows = ["host_bound", *COMPARED], []
    try:
        for first in range(0, len(jobs), _BATCH):
            with stage.step():
                rows += _compare(stage, base, jobs[first : first + _BATCH])
    finally:
        _judge(stage, rows)


def _compare(stage, base, jobs):
    done = stage.benchsys(
        "compare", "--base-python", str(base), "-k", " or ".join(jobs), "--seed", 1
    )
    cases = defaultdict(list)
    for row in done.results:
        if row["ratios"]:
            figures = "{metric} {verdict} {ratio:.3f} ({low:.3f} to {high:.3f})".format(**row)
            cases[row["job"], row["impl"]].append(figures)
        else:
            stage.say(f"{row['verdict']} {row['metric'] or 'case'}: {failure(row)}")
    for (job, impl), figures in cases.items():
        stage.say(f"{job} {impl}: {'; '.join(figures)}")
    stage.say(f"{len(cases)} cases in {done.seconds:.0f} s; {processes(done.log)}")
    return done.results


def _judge(stage, rows):
    """A case without a verdict counts against its target."""
    verdicts = {key: [] for key in _TARGETS}
    for row in rows:
        verdicts.setdefault((row["impl"], row["metric"]), []).append(row["verdict"])
    for (impl, metric), found in verdicts.items():
        figure = f"{impl}, {metric or 'not timed'}: {tally(found)}"
        if wanted := _TARGETS.get((impl, metric)):
            cases = 1 if impl == "twice_the_overhead" else len(COMPARED)
            least = cases - cases // 10
            stage.target(figure, f"{wanted} in {least} of {cases}", found.count(wanted) >= least)
            if not found:
                stage.fail(f"{impl} has no verdict on {metric}")
        else:
            stage.say(figure)
