"""One `check` of one job file, which holds a benchmark for each behaviour."""

import pytest

from support.in_process import InProcess
from support.project import Project

JOBS = """
import asyncio, concurrent.futures, ctypes, functools, io, itertools, json, os, pathlib, re, sys
from benchsys import benchmark

def job(name, function, **options):
    return benchmark(function, name=name, **options)

def numbers():
    yield from (1, 2)

async def async_numbers():
    yield 1
    yield 2

async def later():
    await asyncio.sleep(0)
    return [1, 2]

def asserts(result):
    assert result == 2, "not two"

def marking(name):
    def setup():
        yield 1
        pathlib.Path(name).write_text("")
    return setup

def fails_at_the_end():
    yield 1
    raise OSError("busy")

async def connected():
    yield asyncio.get_running_loop()

async def same_loop(loop):
    return loop is asyncio.get_running_loop()

def one_two(result):
    return result == [1, 2]

calls, pool = itertools.count(1), functools.cache(concurrent.futures.ThreadPoolExecutor)
job("no_torch", lambda: "torch" in sys.modules, check=lambda found: not found)
job("unchecked", lambda: None)
job("builtin", json.dumps, setup=lambda: [1], check=lambda text: text == "[1]")
job("own_default", lambda dtype="f4": dtype, check=lambda name: name == "f4")
job("same_name", lambda n: n, grid={"n": [2]}, setup=lambda n: -n, check=lambda r, n: r == -n)
job("generator", numbers, check=one_two)
job("lazy_map", lambda: map(int, "12"), check=one_two)
job("coroutine", lambda: later(), check=one_two)
job("async_generator", async_numbers, check=one_two)
job("future", lambda: pool().submit(list, (1, 2)), check=one_two)
job("async_setup", same_loop, setup=connected, check=lambda same: same)
job("renewed", list.pop, setup=lambda: [1, 2], fresh=True, check=lambda r, rest: rest == [1])
job("reset", list.pop, setup=list, fresh=lambda items: items.append(7), check=lambda r: r == 7)
job("mutates", list.sort, setup=lambda: [2, 1], check=lambda _, items: items == [1, 2])
job("reads", lambda file: file.read(), setup=lambda: open(__file__))
job("advances", list, setup=lambda: map(str, numbers()))
job("memory", lambda: len(bytearray(5_000_000) + b"a"))
job("torn_down", lambda one: one, setup=marking("after_pass"))
job("prints", lambda: print("ready"))
job("accepts_all", lambda: 1, check=lambda result: result is not None)

job("false", lambda: 1, check=lambda result: result == 2)
job("asserts", lambda: 1, check=asserts)
job("second_call", lambda: next(calls), check=lambda count: count < 2)
job("raises", lambda one: one / 0, setup=marking("after_error"))
job("exits", lambda: sys.exit(0))
job("dies", lambda: ctypes.string_at(0))
job("endless", itertools.repeat, setup=lambda: 1)
job("used_up", sum, setup=lambda: (n for n in (1, 2)))
job("yields_twice", lambda one: one, setup=numbers)
job("bad_tear_down", lambda one: one, setup=fails_at_the_end)
job("no_verdict", lambda: 1, check=lambda result: "differs")
job("not_found", lambda: "a", check=lambda text: re.search("b", text))
job("read_before", json.load, setup=lambda: io.StringIO("[1]"))
job("check_raises", lambda: None, check=lambda result: result[0] == 1)
job("lacks_argument", lambda size: size)
job("bad_items", lambda: 1, items=-1)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("plain"))
    project.env["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    project.write("jobs/job.py", JOBS)
    return project


@pytest.fixture(scope="module")
def checked(project):
    return InProcess(project).json("check")


@pytest.mark.parametrize(
    "job",
    """no_torch builtin own_default same_name generator lazy_map coroutine async_generator future
    async_setup renewed reset mutates reads advances""".split(),
)
def test_it_passes(checked, job):
    result = checked.one(job=job)
    assert (result["status"], result["blind"]) == ("pass", []), result["message"]
    changes = job in ("mutates", "reads", "advances")
    assert any("changes its input" in note for note in result["notes"]) == changes


@pytest.mark.parametrize(
    ("job", "status", "words"),
    [
        ("false", "wrong", "it returned 1"),
        ("asserts", "wrong", "not two (job.py, line"),
        ("second_call", "wrong", "on call 2"),
        ("raises", "error", "ZeroDivisionError"),
        ("exits", "error", "SystemExit"),
        ("dies", "crash", "SIGSEGV"),
        ("endless", "error", "may never end"),
        ("used_up", "error", "fresh="),
        ("yields_twice", "error", "numbers yields twice"),
        ("bad_tear_down", "error", "busy"),
        ("no_verdict", "error", "returns True or False"),
        ("not_found", "error", "put bool() around"),
        ("read_before", "error", "fresh="),
        ("check_raises", "error", "the check could not judge None"),
        ("lacks_argument", "error", "'size'"),
        ("bad_items", "error", "not -1"),
    ],
)
def test_it_fails(checked, job, status, words):
    result = checked.one(job=job)
    assert result["status"] == status and words in result["message"], result["message"]


def test_a_result_that_nothing_judged_says_so(project, checked):
    assert "not judged" in checked.one(job="unchecked")["notes"][0]
    assert "meaningless" in checked.one(job="accepts_all")["blind"][0]
    assert "1 case" in (out := InProcess(project).cli("check", "-k", "unchecked").out)
    assert "1 unchecked" in out and "pass" not in out


def test_the_tear_down_runs_after_an_exception_too(project, checked):
    assert {path.name for path in project.root.glob("after_*")} == {"after_pass", "after_error"}


def test_a_pass_keeps_what_it_printed(checked):
    result = checked.one(job="prints")
    assert (result["status"], result["log"].splitlines()[0]) == ("pass", "ready")


def test_the_peak_memory_is_the_calls_own(checked):
    assert checked.one(job="memory")["metrics"]["peak_memory_bytes"] == pytest.approx(1e7, rel=0.01)


def test_a_hang_is_placed(project):
    source = "import benchsys, time\nbenchsys.benchmark(print, setup=lambda: time.sleep(99))"
    done = InProcess(project).json("check", project.write("hangs.py", source), "--timeout", 0.3)
    assert done.one()["status"] == "timeout" and "in its set-up" in done.one()["message"]


@pytest.mark.slow
def test_torch_that_a_benchmark_imports_itself_gets_the_threads(project):
    source = """
        import os, benchsys

        @benchsys.benchmark(check=lambda threads: threads == 1)
        def imports():
            os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "2"
            import torch
            return torch.get_num_threads()
    """
    assert InProcess(project).json("check", project.write("late.py", source)).code == 0
