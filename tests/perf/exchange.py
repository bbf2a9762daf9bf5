"""Importing and exporting a million results, through the real command and SQLite.

BENCH_RESULTS sets another number. Each result has one value.
"""

import os
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

RESULTS = int(os.environ.get("BENCH_RESULTS", 1_000_000))
JOBS = 1000


def a_million_results(project):
    _write_history(project.root / "history.csv")
    yield _measured(project, "import CSV", 60, "import", "history.csv")
    yield _measured(project, "export CSV", 30, "export", "-o", "values.csv")
    with (project.root / "values.csv").open() as exported:
        assert sum(1 for _ in exported) == RESULTS + 1
    yield _measured(project, "import that CSV", 60, "import", "values.csv", "--db", "csv.db")
    for format in ("jsonl", "parquet"):
        file, copy = f"store.{format}", f"{format}.db"
        yield _measured(project, f"export the store as {format}", 30, "export", "-o", file)
        yield _measured(project, f"import that {format}", 60, "import", file, "--db", copy)
    for copy in ("csv.db", "jsonl.db", "parquet.db"):
        rows = project.json("db", "--db", copy).document["tables"]
        assert rows["results"] == rows["measurements"] == RESULTS


def _write_history(path):
    draw, start = random.Random(0), datetime(2020, 1, 1, tzinfo=UTC)
    with path.open("w") as file:
        file.write("time,commit,job,value,unit\n")
        for night in range(RESULTS // JOBS):
            run = f"{(start + timedelta(night)).isoformat()},{draw.randbytes(20).hex()}"
            file.writelines(f"{run},job_{job},{draw.gauss(10, 0.1)},ms\n" for job in range(JOBS))


def _measured(project, what, target, *arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "benchsys", *arguments]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=project.root, env=project.env, **quiet) as process:
        complaint = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, complaint
    return (
        f"{what}, {RESULTS:,} results: {time.perf_counter() - start:.0f} s (target {target}), "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {usage.ru_maxrss >> 10} MB (target 1,000)"
    )
