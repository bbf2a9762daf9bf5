"""The checker's verdicts on the zoo's kernels, and the tests marked `gpu`."""

import re
import signal

from check.test_zoo import MISSED

from gpu.device import REHEARSAL
from gpu.wording import failure, label, processes, tally

from support.project import REPOSITORY

_SEED = 2  # with which the CPU's misses were found


def run(stage):
    with stage.step():
        _zoo(stage)
    _tests(stage)


def _zoo(stage):
    stage.add_jobs("moved_zoo.py")
    done = stage.benchsys("check", "--seed", _SEED, *["-k", "add_relu"] * REHEARSAL)
    stage.say(f"{len(done.results)} kernels in {done.seconds:.0f} s; {processes(done.log)}")
    sound = [r for r in done.results if r["impl"].startswith("right_")]
    defective = [r for r in done.results if r not in sound]
    alarms = [r for r in sound if r["status"] != "pass"]
    # An error would show that the kernel cannot run there, and not that its defect was seen.
    misses = [r for r in defective if r["status"] not in ("wrong", "imprecise", "crash")]
    new = [r for r in misses if (r["job"], r["impl"]) not in MISSED]
    stage.target(f"sound: {tally(r['status'] for r in sound)}", "all pass", not alarms)
    stage.target(
        f"defective: {tally(r['status'] for r in defective)}", "no miss that the CPU finds", not new
    )
    for result in alarms + new:
        stage.say(failure(result) if result["message"] else f"missed {label(result)}")


def _tests(stage):
    """Only their files are collected, since others import packages that the host may lack."""
    stage.project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    tests = sorted((REPOSITORY / "tests").rglob("test_*.py"))
    files = [file for file in tests if re.search(r"\bmark\.gpu\b", file.read_text())]
    options = "-m", "gpu", "-p", "gpu.pytest_progress", "-p", "no:cacheprovider", "--capture=sys"
    done = stage.python("pytest", *options, *files, codes=(0, 1, -signal.SIGTERM))
    outcomes = re.findall(r"^test (\w+): ", done.log, re.MULTILINE)
    figure = f"tests marked gpu: {tally(outcomes)} in {done.seconds:.0f} s"
    if not outcomes:
        stage.fail("no test marked gpu ran")
    elif REHEARSAL:
        stage.say(figure)
    else:
        stage.target(figure, "all pass", done.code == 0 and set(outcomes) == {"passed"})
