"""Where the cores' time goes in a sweep of the built-in nightly suite.

`PROFILE_ARGS` adds to the command, as in `-k conv2d`.
"""

import contextlib
import os
import shlex
import time
from collections import Counter
from unittest import mock


def nightly_suite(project):
    from benchsys.cli.main import main
    from benchsys.devices.host import physical_cores
    from benchsys.pipeline import stored
    from benchsys.worker.phases import Phase

    arguments = ["run", "--suite", "nightly", *shlex.split(os.environ.get("PROFILE_ARGS", ""))]
    sweeps, start = [], time.perf_counter()

    def watched(sweep, *rest, run=stored.run_and_store):
        sweeps.append((sweep, run(sweep, *rest)))
        return sweeps[-1][1]

    with (
        contextlib.chdir(project.root),
        mock.patch.object(stored, "run_and_store", watched),
        (project.root / "report.txt").open("w") as report,
        contextlib.redirect_stdout(report),
        contextlib.suppress(SystemExit),
    ):
        main(arguments)
    seconds, ((sweep, outcome),) = time.perf_counter() - start, sweeps
    statuses = Counter(str(result.status) for result in outcome.results)
    yield f"{seconds:.0f} s, exit {outcome.exit_code}, {dict(statuses)}"
    yield from (f"{r.status} {r.case.label}: {r.message}" for r in outcome.results if r.finding)
    available = seconds * len(physical_cores())
    shares = {phase: sweep.runner.scheduler.spent[phase] / available for phase in Phase}
    for phase, share in shares.items():
        yield f"{phase}: {share:.1%}"
    yield f"without a task: {1 - sum(shares.values()):.1%}"
    useful = shares[Phase.CHECKING] + shares[Phase.MEASURING]
    yield f"checking and measuring: {useful:.1%} (target 85)"
