"""Timing a hand-written loop after each turn of a job, so that both meet the same noise.

A job file imports this module, and the loop then runs in the job's own timing processes.
"""

import functools
import os
import statistics
import time
from pathlib import Path

from benchsys.spec.metrics import SECONDS


def after_each_turn(service, make_loop):
    """`make_loop(job)` returns a function that does the work of one of the job's timed calls."""
    turn, loop_of = service.turn, functools.cache(make_loop)

    def both(self):
        found, loop = turn(self), loop_of(self.case.job)
        loop()
        start = time.process_time()  # the job too leaves out what other programs take
        loop()
        share = (time.process_time() - start) / found[SECONDS]
        with Path(os.environ["SHARES"], self.case.job).open("a") as log:
            print(share, file=log)
        return found

    service.turn = both


def shares(project, *arguments):
    """Runs the job, and yields a line for each of its cases."""
    project.write("bare_loops.py", Path(__file__).read_text())
    (folder := project.root.parent / "shares").mkdir()
    project.env["SHARES"] = str(folder)
    for result in project.json("run", "--address", "in-process", *arguments).results:
        own = [*map(float, (folder / result["job"]).read_text().split())]
        low, median, high = statistics.quantiles(own)
        yield (
            f"{result['job']}: {median:.0%} of a bare loop's throughput (target 95 %); "
            f"half of {len(own)} pairs are from {low:.0%} to {high:.0%}"
        )
