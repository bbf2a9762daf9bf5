"""A public project's own pytest-benchmark suite across a slowdown; what the plug-in costs."""

import shutil
import statistics
import subprocess
import sys
import time

PACKAGE, VERSION = "graphql-core", "3.2.6"
SLOWED = "test_validate_sdl_document"  # the one test that calls the function
SLOWDOWN = """

def _slowed(function):
    from time import thread_time

    def slowed(*args, **kwargs):
        start = thread_time()
        result = function(*args, **kwargs)
        end = start + 1.05 * (thread_time() - start)
        while thread_time() < end:
            pass
        return result

    return slowed


validate_sdl = _slowed(validate_sdl)
"""
IMPORT = """
import pytest, time
start = time.process_time()
import benchsys.pytest_plugin.hooks
print(time.process_time() - start)
"""


def unpack(project):
    downloads = project.root.parent / "downloads"
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", downloads]
    subprocess.run([*pip, "--no-binary", PACKAGE, f"{PACKAGE}=={VERSION}"], check=True)
    shutil.unpack_archive(next(downloads.iterdir()), downloads / "source", filter="data")
    shutil.copytree(next((downloads / "source").iterdir()), project.root, dirs_exist_ok=True)


def graphql_core(project):
    unpack(project)
    base = project.commit("the release")
    with (project.root / "src/graphql/validation/validate.py").open("a") as source:
        source.write(SLOWDOWN)
    head, start = project.commit("validate_sdl takes 5 % longer"), time.perf_counter()
    done = project.json("compare", base, head, "tests")
    seconds, rows = time.perf_counter() - start, done.results
    for row in rows:
        ratio = row["ratio"] and f"{row['ratio']:.3f} ({row['low']:.3f} to {row['high']:.3f})"
        yield f"{row['verdict']:12} {ratio or row['message']}  {row['job'].partition('::')[2]}"
    reported = [row for row in rows if row["verdict"] not in ("same", "inconclusive")]
    found = [(row["job"].partition("::")[2], row["verdict"]) for row in reported]
    alone = "alone was reported" if found == [(SLOWED, "slower")] else f"MISSED: got {found}"
    yield f"{PACKAGE} {VERSION}, {len(rows)} tests in {seconds:.0f} s: the slowed one {alone}"


def unused_plugin(project):
    command = [sys.executable, "-c", IMPORT]
    times = [float(subprocess.check_output(command, cwd=project.root)) for _ in range(9)]
    yield f"its import adds {1e3 * statistics.median(times):.1f} ms of CPU time to pytest's"
