"""pytest-benchmark's tests, unedited, are swept, compared and tracked."""

import pytest

from benchsys.revisions.job_files import files_in
from benchsys.spec.pytest_files import is_test_file

from support.in_process import InProcess

pytestmark = pytest.mark.usefixtures("short_rounds")
NO_PLUG_INS = "[pytest]\naddopts = --disable-plugin-autoload"  # they are slow to import
SETTINGS = """
    [pytest]
    addopts = --benchmark-skip --benchmark-disable --benchmark-sort name -x
        --disable-plugin-autoload -p xdist -n auto -p pytest_benchmark.plugin
        --strict-markers --strict-config -m "not benchmark" --deselect tests/test_all.py::test_out
    required_plugins = pytest-benchmark
    filterwarnings = error
    faulthandler_timeout = 0.001
"""
CONFTEST = """
    import pytest

    def pytest_benchmark_update_json(config, benchmarks, output_json):
        raise SystemExit

    @pytest.fixture
    def wrapped(benchmark):
        return lambda function: benchmark(function, 3)
"""
TESTS = """
    import os, signal, sys, pytest
    from pytest_benchmark.fixture import BenchmarkFixture

    @pytest.mark.benchmark(group="sums", min_rounds=3)
    @pytest.mark.parametrize("size", [10, 20])
    def test_sum(benchmark: BenchmarkFixture, size, tmp_path):
        assert benchmark(sum, range(size), start=1) == size * (size - 1) // 2 + 1
        assert 0 < benchmark.stats["min"] <= benchmark.stats.stats.mean
        assert (benchmark.group, benchmark.params) == ("sums", {"size": size})
        assert "torch" not in sys.modules
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # only the main thread may
        benchmark.extra_info.update(items=size, word="text")

    @pytest.mark.parametrize("thing", [object(), object(), __file__], ids=str)
    def test_objects(benchmark, thing):
        benchmark(id, thing)

    class TestGroup:
        def test_decorator(self, benchmark):
            @benchmark
            def result():
                return 7
            assert result == 7

    def test_wrapper(wrapped):
        assert wrapped(str) == "3"

    def test_counts(benchmark):
        calls = []
        benchmark.pedantic(calls.append, args=(1,), rounds=3, iterations=2, warmup_rounds=1)
        assert len(calls) == 9

    def test_wrong(benchmark):
        assert benchmark(sorted, [2, 1]) == [2, 1]

    def test_raises(benchmark):
        benchmark(int, "x")

    def test_dies(benchmark):
        benchmark(os.abort)

    def test_no_fixture(benchmark, absent): ...
    def test_unused(benchmark): ...
    def test_out(benchmark): ...
    def test_ordinary(): assert False

    @pytest.mark.skipif(True, reason="not today")
    def test_skipped(benchmark): ...

    @pytest.mark.xfail(reason="bug 7")
    def test_expected(benchmark):
        assert benchmark(int) == 1

    @pytest.fixture(scope="module")
    def untidy():
        yield
        raise OSError("cannot tidy up")

    def test_tear_down(benchmark, untidy):
        benchmark(int)
"""


def by_test(done):
    return {(r["job"].partition("::")[2], *r["params"].values()): r for r in done.results}


def test_each_way_of_writing_one_gets_its_status(project):
    project.write("pytest.ini", SETTINGS)
    project.write("tests/conftest.py", CONFTEST)
    project.write("tests/test_all.py", TESTS)
    project.write("tests/test_other.py", "import absent\ndef test_it(): ...")
    project.write("tests/helpers.py", "raise SystemExit")
    project.write("tests/test_later.py", "import pytest\npytest.importorskip('absent')\n" + TIMED)
    done = InProcess(project).json("check", "tests")
    found = by_test(done)
    assert {key: r["status"] for key, r in found.items() if r["status"] != "pass"} == {
        ("test_wrong",): "wrong",
        ("test_expected",): "wrong",
        ("test_raises",): "error",
        ("test_no_fixture",): "error",
        ("test_tear_down",): "error",
        ("test_dies",): "crash",
        ("test_unused",): "skipped",
        ("test_out",): "skipped",
        ("test_skipped",): "skipped",
        ("",): "skipped",
    }
    assert {key for key, r in found.items() if r["status"] == "pass"} == {
        *(("test_sum", size) for size in (10, 20)),
        ("test_objects", "<object object>"),
        ("test_objects", "<object object>", 2),
        ("test_objects", "./tests/test_all.py"),
        ("TestGroup::test_decorator",),
        ("test_wrapper",),
        ("test_counts",),
    }
    assert "assert [1, 2] == [2, 1]" in found["test_wrong",]["message"]
    assert "'absent' was not found" in found["test_no_fixture",]["message"]
    assert found["test_skipped",]["message"] == "not today"
    assert found["test_expected",]["known"] is True
    assert found["test_sum", 20]["metrics"] == {"items": 20}
    assert sorted(path.name for path in project.root.iterdir()) == ["pytest.ini", "tests"]


TIMED = """
def test_it(benchmark):
    benchmark(int)
"""
ROUNDS = """
    import os, pathlib, pytest, mylib
    from unittest import mock

    def note(word):
        with open(os.environ["NOTES"], "a") as file:
            print(word, file=file)

    @pytest.fixture(scope="session")
    def resource():
        note("up")
        yield
        note("down")

    def test_inside(benchmark, resource):
        with mock.patch("mylib.work", int):
            benchmark(lambda: mylib.work() + 1)

    def test_once(benchmark, resource):
        items = [1]
        assert benchmark.pedantic(items.pop) == 1

    def test_set_up(benchmark):
        benchmark.pedantic(list.pop, setup=lambda: (([sum(range(10**5))],), {}), rounds=50)

    def test_wears_out(benchmark):
        calls = []
        benchmark(calls.append, 1)
        assert len(calls) < 100

    def test_runs_out(benchmark, resource):
        benchmark([*range(100)].pop)
"""


def test_calls_are_timed_as_the_test_set_them_up(project, tmp_path):
    notes = tmp_path / "notes"
    project.write("mylib.py", "def work(): raise SystemError")
    project.write("bench/speed.py", ROUNDS.replace('os.environ["NOTES"]', repr(str(notes))))
    project.write("pytest.ini", NO_PLUG_INS)
    done = InProcess(project).json("run", "bench", "--address", "in-process", "--rounds", 1)
    found = {name: result for (name,), result in by_test(done).items()}
    assert {name: (r["status"], "seconds" in r["metrics"]) for name, r in found.items()} == {
        "test_inside": ("pass", True),
        "test_once": ("pass", True),
        "test_set_up": ("pass", True),
        "test_wears_out": ("wrong", False),
        "test_runs_out": ("error", False),
    }
    assert "pop from empty list" in found["test_runs_out"]["message"]
    assert sorted(notes.read_text().split()) == ["down"] * 6 + ["up"] * 6


def library(project, repeats, answer=1):
    work = f"def work(): return [sum(range(1000)) for _ in range({repeats})] and 1"
    project.write("src/mylib/__init__.py", f"{work}\ndef answer(): return {answer}")
    return project.commit()


@pytest.mark.slow
def test_a_slowdown_and_a_failure_are_compared_and_bisected(project):
    project.write("benchsys.toml", "jobs = 'tests/test_speed.py'\nthreshold = 0.5")
    project.write("pytest.ini", NO_PLUG_INS)
    tests = """
        import mylib
        def test_work(benchmark): assert benchmark(mylib.work) == 1
        def test_answer(benchmark): assert benchmark(mylib.answer) == 1
    """
    project.write("tests/test_speed.py", tests)
    benchsys, first = InProcess(project), library(project, 1)
    assert benchsys.json("run", "--address", "in-process", "--rounds", 1).code == 0
    guilty = library(project, 1, answer=2)
    library(project, 8, answer=2)
    done = benchsys.json("compare", first, "HEAD", "tests")
    verdicts = {name: row["verdict"] for (name,), row in by_test(done).items()}
    assert verdicts == {"test_work": "slower", "test_answer": "broken"}
    night = "nightly", "--suite", "quick", "--address", "in-process", "-k", "answer"
    assert guilty in [alert["culprit"] for alert in benchsys.json(*night).document["alerts"]]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("conftest.py", "import absent", "conftest.py: ModuleNotFoundError"),
        ("test_it.py", "import absent" + TIMED, "No module named 'absent' (test_it.py, line 1)"),
        ("pytest.ini", "[pytest]\naddopts = --unheard-of", "unrecognized arguments: --unheard-of"),
    ],
)
def test_what_stops_the_collection_is_named(project, name, text, words):
    project.write("test_it.py", TIMED)
    project.write("pytest.ini", NO_PLUG_INS)
    project.write(name, text)
    assert InProcess(project).cli("list", "test_it.py").refused(words)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("speed.py", "def bench_it(benchmark): ...", True),
        ("speed.py", "def test_it(timed): ...", True),
        ("speed.py", "import benchsys\ndef test_it(benchsys_timer): ...", True),
        ("test_it.py", "import benchsys\nclass TestIt(Base): ...", True),
        ("model.py", "import benchsys\ndef test_data(): ...", False),
        ("conv.py", "from benchsys import kernel\ndef conv(x, benchmark): ...", False),
        ("test_ops.py", "from _shared import job", False),
    ],
)
def test_tests_are_told_from_jobs(project, name, text, expected):
    assert is_test_file(project.write(name, text)) is expected


def test_a_folder_gives_the_files_that_lead_to_the_fixture(project):
    files = {
        "conftest.py": "@fixture(name='timed')\ndef _timed(benchmark): ...",
        "tests/conftest.py": "def twice(timed): ...",
        "tests/base.py": "class Base:\n  def test_it(self, twice): ...",
        "tests/test_heir.py": "class TestIt(base.Base): ...",
        "tests/deep/test_wrapped.py": "def test_it(twice): ...",
        "tests/test_broken.py": "def test_it(benchmark:",
        "tests/kernels.py": "import benchsys",
        "tests/test_plain.py": "import benchsys\ndef test_it(): ...",
        "tests/data/sample.py": "print 'python 2'",
    }
    for name, text in files.items():
        project.write(name, text)
    found = {file.stem for file in files_in([project.root / "tests"])}
    assert found == {"base", "test_heir", "test_wrapped", "test_broken", "kernels"}
