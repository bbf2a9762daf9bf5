"""A kind of job that is defined in this file alone is swept, compared, stored, tracked and shown.

Its jobs are sorting functions, which are checked on a shuffled list, and scored by the comparisons
that they make. The file is its own plug-in: each benchsys process imports it by name.
"""

import functools
import random
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchsys.kinds.kind import JobKind
from benchsys.kinds.registry import KINDS
from benchsys.measure.timer import Block, Timer
from benchsys.spec.job import NO_DTYPES, Impl, Job
from benchsys.spec.metrics import SECONDS, TIMES, Direction, MetricSpec
from benchsys.spec.result import Result, Status
from benchsys.worker.child import ChildError
from benchsys.worker.services import CaseService, Timing

pytestmark = pytest.mark.usefixtures("short_rounds")
PLUG_IN = Path(__file__).stem


@dataclass(kw_only=True, eq=False)
class Sorting(Job):
    kind = "sorting"
    dtypes: tuple = NO_DTYPES

    def impl(self, name):
        return self.declaring(Impl, {"name": name})


def shuffled(size):
    return random.Random(0).sample(range(size), size)


class CheckSorting(CaseService):
    def run(self):
        compared, size = [], self.values["size"]
        key = functools.cmp_to_key(lambda a, b: compared.append(a) or a - b)
        if [item.obj for item in self.impl.function(map(key, shuffled(size)))] != [*range(size)]:
            return Result(self.case, Status.WRONG, "the list is not sorted")
        return Result(self.case, Status.PASS, metrics={"comparisons": len(compared)})


class TimeSorting(Timing):
    def verify(self):
        return "torch was imported" if "torch" in sys.modules else ""

    def timer(self):
        call = functools.partial(self.impl.function, shuffled(self.values["size"]))
        return Timer({SECONDS: [Block.repeating(self.device.clock(), call)]})


class SortingKind(JobKind):
    name, timing, needs_torch = "sorting", TimeSorting, False
    metrics = TIMES | {
        "comparisons": MetricSpec("count", Direction.LOWER, watched=True, compared=True)
    }

    def check(self, slot, cases, folder, options):
        def checked(case):
            try:
                with slot.case_child(CheckSorting, case, folder) as child:
                    return child.service.run()
            except ChildError as error:
                return error.failure.of(case)

        return {case.impl: checked(case) for case in cases}


if __name__ == PLUG_IN:
    KINDS.register(SortingKind())


@pytest.fixture(scope="module", autouse=True)
def plug_in():
    from support.in_process import plugged_in

    with plugged_in(PLUG_IN, Path(__file__).parent):
        yield


@pytest.fixture
def benchsys(project):
    from support.in_process import InProcess

    return InProcess(project)


def declare(project, **functions):
    impls = "".join(f"job.impl({name!r})({source})\n" for name, source in functions.items())
    job = f"import {PLUG_IN}\njob = {PLUG_IN}.Sorting(name='lists', grid={{'size': [200]}})\n"
    project.write("jobs/job.py", job + impls)
    return project.commit()


ONCE, OFTEN = "sorted", "lambda items: [*map(sorted, [[*items]] * 4)][0]"


def test_it_is_swept_stored_and_shown(project, benchsys):
    declare(
        project, stock=ONCE, often=OFTEN, lazy="list", dies="lambda _: __import__('os').abort()"
    )
    done = benchsys.json("run", "--address", "in-process", "--rounds", 3)
    statuses = {r["impl"]: r["status"] for r in done.results}
    assert statuses == {"stock": "pass", "often": "pass", "lazy": "wrong", "dies": "crash"}
    stock, often = (done.one(impl=impl)["metrics"] for impl in ("stock", "often"))
    assert often["comparisons"] == 4 * stock["comparisons"]
    assert len(done.one(impl="often")["samples"]["speedup"]) == 3
    assert benchsys.json("show").results == sorted(done.results, key=lambda result: result["id"])
    table = benchsys.cli("show").out
    assert all(words in table for words in ("comparisons", f"{often['comparisons']:,}", "baseline"))
    benchsys.cli("report", "-o", "report.html")
    page = (project.root / "report.html").read_text()
    assert all(words in page for words in ("Speed-ups", "often", "the list is not sorted"))


def test_it_is_compared(project, benchsys):
    declare(project, mine=ONCE, other=ONCE)
    declare(project, mine=OFTEN, other="list")
    done = benchsys.json("compare", "HEAD~", "HEAD", "--threshold", "50%")
    assert {(r["impl"], r["metric"], r["verdict"]) for r in done.results} == {
        ("mine", "seconds", "slower"),
        ("mine", "comparisons", "slower"),
        ("other", None, "broken"),
    }


@pytest.mark.slow
def test_it_is_tracked_to_the_guilty_commit(project, benchsys):
    project.write("benchsys.toml", "threshold = 0.5")
    declare(project, mine=ONCE)
    assert benchsys.json("run", "--address", "in-process", "--rounds", 3).code == 0
    project.commit()
    guilty = declare(project, mine=OFTEN)
    project.commit()
    done = benchsys.json("nightly", "--suite", "quick", "--address", "in-process")
    (alert,) = done.document["alerts"]
    assert (done.code, alert["culprit"]) == (1, guilty)
    assert {change["metric"] for change in alert["changes"]} == {"seconds", "comparisons"}
