"""Sweeps and comparisons on the tests' stand-in accelerator."""

import re
import struct
from collections import Counter

from perf.commands import timed
from support.project import REPOSITORY

HUNDRED_CASES = """
from stand_in_runtime import work

job = kernel(name="neg", inputs=lambda n: [Input(n)], grid={"n": range(1, 101)})(torch.neg)
job.impl("mine", device="stand_in")(lambda x: (work(0.001), -x)[1])
"""
ON_THE_STAND_IN = """
from dataclasses import replace
from benchsys import Kernel, Model
from benchsys.jobs.{module} import *

for job in [value for value in globals().values() if isinstance(value, Kernel | Model)]:
    if impl := job.impls.get("native") or job.impls.get("cuda"):
        job.impls["stand_in"] = replace(impl, name="stand_in", device="stand_in")
"""


def quick_suite(project):
    """Each job's stock implementation, on the tests' accelerator: a sweep and a comparison."""
    _plug_in(project)
    for file in (REPOSITORY / "jobs").glob("[!_]*.py"):
        project.write(f"jobs/on_{file.name}", ON_THE_STAND_IN.format(module=file.stem))
    project.commit()
    for command, field, chosen in (
        (["run"], "status", "stand_in"),
        (["compare", "HEAD"], "verdict", "stand_in and float32 and (softmax or digits)"),
    ):
        seconds, done = timed(project, *command, "-k", chosen, "--json")
        counts = dict(Counter(result[field] for result in done.results))
        yield f"{command[0]}: {seconds:.0f} s, exit {done.code}, {counts}"
        failed = (r for r in done.results if r["status"] not in ("pass", "skipped"))
        yield from (f"{r['status']} {r['job']} {r['dtype']}: {r['message']}" for r in failed)


def card_use(project):
    """A hundred cases of 1 ms, on a card that takes 2 s to start. Its flushes count as work."""
    users = _plug_in(project) / "users/stand-in-0"
    project.env["STAND_IN_START"] = "2"
    project.job(HUNDRED_CASES)
    for suite in ("quick", "nightly"):
        seconds, done = timed(project, "run", "--suite", suite, "--random", 0, "--json", "-v")
        assert sum("seconds" in r["metrics"] for r in done.results) == 100, done
        held = sum(map(float, re.findall(r"was held for (\S+) s", done.err)))
        records = list(users.iterdir())
        worked = sum(struct.unpack("d", record.read_bytes())[0] for record in records)
        yield (
            f"{suite}: {len(records)} contexts (target 6); the card worked for {worked:.0f} s of "
            f"the {held:.0f} s that it was claimed, {worked / held:.0%} (target 80%); "
            f"{seconds:.0f} s in all"
        )
        for record in records:
            record.unlink()


def _plug_in(project):
    """Returns the folder of its driver."""
    home = project.root.parent / "driver"
    project.env |= {
        "BENCHSYS_PLUGINS": "stand_in_device",
        "PYTHONPATH": str(REPOSITORY / "tests/stand_in"),
        "STAND_IN_HOME": str(home),
    }
    return home
