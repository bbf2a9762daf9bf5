"""The coordinator and the store, with cases that take no time.

Everything is real, from discovery through Ray to SQLite and the JSON report, but for the worker's
function, which returns a typical result at once.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

METRICS = {"error": 1e-7, "error_sigmas": 1.0, "peak_memory_bytes": 64, "gbytes_per_second": 32e-9}


def empty_cases(project):
    project.env["PYTHONPATH"] = str(Path(__file__).parents[1])
    for count in (10_000, 100_000):
        project.job(f"""
            grid = {{"n": range({count // 2})}}
            job = kernel(name="empty", inputs=[Input(1)], grid=grid)(torch.neg)
            job.impl("a")(torch.neg)
            job.impl("b")(torch.neg)
        """)
        command = [sys.executable, "-c", "from perf.scale import coordinate; coordinate()"]
        arguments = ["run", "--json", "--db", f"{count}.db"]
        start = time.perf_counter()
        done = subprocess.run(
            [*command, *arguments],
            cwd=project.root,
            env=project.env,
            capture_output=True,
            text=True,
            check=True,
        )
        seconds = time.perf_counter() - start
        assert (
            done.stdout.count('"status": "pass"')
            == count
            == done.stdout.count('{"id": ') - done.stdout.count('{"id": null') - 1
        )
        yield (
            f"{count:,} cases: {seconds:.0f} s in all, {count / seconds:.0f} results a second "
            f"(target 500), {done.stderr.split()[-1]} MB (target 1,000)"
        )


def at_once(slot, task):
    from benchsys.pipeline.on_worker import Checked
    from benchsys.spec.result import Result, Status
    from benchsys.worker.schedules import Timed

    samples = {name: [1.0, 1.1, 0.9, 1.0, 1.2, 1.0] for name in ("seconds", "control_seconds")}
    results = {case.impl: Result(case, Status.PASS, metrics=METRICS) for case in task.head}
    return Checked({"head": results}, {("head", impl): Timed(samples) for impl in results})


def coordinate():
    from benchsys.cli.main import main
    from benchsys.pipeline import point

    point.check_point = at_once
    try:
        main()
    finally:
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, file=sys.stderr)
