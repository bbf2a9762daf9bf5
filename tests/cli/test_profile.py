"""Causes through the real commands. The slowdowns are so large that no noise hides them."""

import gzip
import json
from unittest import mock

import pytest

from benchsys.pipeline import profiling

from support.in_process import InProcess

pytestmark = pytest.mark.usefixtures("short_rounds")
JOB = """
job = kernel(name="top", inputs=lambda n: [Input(n, 64)], grid={"n": [2, 256]}, dtypes=["float32"])(
    lambda x: x.amax(1)
)
job.impl("fast")(lambda x: x.amax(1))
job.impl("sorts")(lambda x: x.sort(1).values[:, -1])
job.impl("off")(lambda x: x.amin(1))
"""
PLAIN = """
import sys, time
import benchsys

def helper():
    assert "torch" not in sys.modules
    {}

@benchsys.benchmark()
def work():
    helper()
"""
PEDANTIC = """
import time

def prepare():
    time.sleep(0.004)

def target():
    time.sleep(0.001)

def test_it(benchmark):
    benchmark.pedantic(target, setup=prepare, rounds=2)
"""


@pytest.fixture(scope="module", autouse=True)
def briefly():
    with mock.patch.object(profiling, "_MOST_TAKES", 4):
        yield


@pytest.fixture
def benchsys(project):
    return InProcess(project)


def test_one_case_and_two_implementations(project, benchsys):
    project.job(JOB)
    alone = benchsys.cli("profile", "sorts n=256")
    assert (alone.code, "aten::sort, 1 call, [256, 64]" in alone.out) == (0, True), alone
    done = benchsys.json("profile", "sorts n=256", "--against", "fast", "--traces", "out")
    (found,) = done.document["profiles"]
    first = found["causes"][0]
    assert (done.document["base"]["impl"], found["metric"]) == ("fast", "seconds")
    assert (first["name"], first["line"], first["head_calls"]) == (
        "aten::sort",
        "jobs/job.py:10",
        1,
    )
    for side, name in (("base", "aten::amax"), ("head", "aten::sort")):
        trace = gzip.decompress((project.root / f"out/seconds-{side}.json.gz").read_bytes())
        assert name in [event["name"] for event in json.loads(trace)["traceEvents"]]


def test_what_cannot_be_profiled_is_refused_with_the_reason(project, benchsys):
    project.job(JOB)
    assert benchsys.cli("profile", "sorts").refused("selects 2 cases", "sorts float32 n=256")
    assert benchsys.cli("profile", "absent").refused("no case matches")
    assert benchsys.cli("profile", "sorts n=256", "--against", "x").refused("fast, sorts, off")
    assert benchsys.cli("profile", "sorts n=256", "--against", "sorts").refused("--against sorts")
    assert benchsys.cli("profile", "sorts", "--traces", "jobs/job.py/x").refused("cannot write")
    wrong = benchsys.cli("profile", "off n=256")
    assert (wrong.code, "off is wrong" in wrong.out) == (1, True), wrong


def test_a_pedantic_tests_set_up_is_left_out(project, benchsys):
    project.write("tests/test_speed.py", PEDANTIC)
    (found,) = benchsys.json("profile", "test_it", "tests/test_speed.py").document["profiles"]
    assert found["causes"][0]["name"] == "target"
    assert "prepare" not in [cause["name"] for cause in found["causes"]]


def compared(project, benchsys, statement):
    project.write("jobs/job.py", PLAIN.format("pass"))
    project.commit()
    project.write("jobs/job.py", "\n\n" + PLAIN.format(statement))
    project.commit()
    done = benchsys.json("compare", "HEAD~", "HEAD", "--threshold", "90%")
    return done, done.one(metric="seconds")


def test_a_slower_verdict_has_causes_even_without_torch(project, benchsys):
    done, row = compared(project, benchsys, "time.sleep(0.002)")
    first = row["causes"][0]
    assert (done.code, row["verdict"], first["kind"]) == (1, "slower", "python")
    assert (first["name"], first["line"], first["code"]) == (
        "helper",
        "jobs/job.py:9",
        "time.sleep(0.002)",
    )


@pytest.mark.parametrize(
    ("fault", "words"), [("__import__('os').abort()", "SIGABRT"), ("time.sleep(99)", "no result")]
)
def test_a_profile_that_crashes_or_hangs_leaves_the_verdict(project, benchsys, fault, words):
    def impatient(sides, metrics, budget, patience, record=profiling._record):
        return record(sides, metrics, budget, 2)

    with mock.patch.object(profiling, "_record", impatient):
        done, row = compared(project, benchsys, f"{fault} if sys.gettrace() else time.sleep(0.002)")
    assert (done.code, row["verdict"], row["explained"], row["causes"]) == (1, "slower", False, [])
    assert words in row["profile_notes"][0]


def test_no_profile_is_taken_without_a_finding(project, benchsys):
    with mock.patch.object(profiling, "_record") as record:
        done, row = compared(project, benchsys, "pass")
    assert (done.code, row["explained"], record.called) == (0, None, False)
