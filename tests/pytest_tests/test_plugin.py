"""The plug-in, through real pytest commands."""

import contextlib
import re
import shutil
import subprocess
import sys
import time

import pytest

from support.in_process import InProcess
from support.project import REPOSITORY, Finished

PLUG_INS = "--disable-plugin-autoload", "-p", "benchsys.pytest_plugin.hooks"
WORKERS = "-p", "xdist", "-n", "2"


def run(project, *arguments):
    command = [sys.executable, "-m", "pytest", *PLUG_INS, "-p", "no:cacheprovider", *arguments]
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True
    )
    return Finished(done.returncode, done.stdout, done.stderr)


def test_it_imports_next_to_nothing_and_says_nothing_where_it_is_unused(project):
    test = """
        import sys
        def test_it():
            ours = {name for name in sys.modules if name.startswith("benchsys.")}
            plugin = {"benchsys.pytest_plugin", "benchsys.pytest_plugin.hooks"}
            assert ours == {"benchsys.errors", "benchsys.version", *plugin}
            assert not sys.modules.keys() & {"torch", "numpy", "pandas", "ray", "pydantic"}
    """
    project.write("test_it.py", test)
    project.write("jobs/job.py", "import benchsys\nraise SystemExit")
    done = run(project, "-q", "-W", "error")
    assert done.code == 0, done
    assert "benchsys" not in done.out


JOBS = """
    @kernel(inputs=lambda n: [Input(n)], grid={"n": [4]})
    def double(x):
        return 2 * x

    double.impl("right")(lambda x: x + x)
    double.impl("wrong")(lambda x: 3 * x)
    double.impl("dies")(lambda x: os.abort())
    double.impl("marked", known="bug 7")(lambda x: x * x)
    double.impl("absent", requires="no_such_package")(lambda x: x)
    double.impl("unwanted")(lambda x: x)
"""


@pytest.mark.slow
def test_job_files_are_tests_on_every_worker(project):
    project.job(JOBS)
    project.write("jobs/broken.py", "import no_such_package")
    project.write("tests/test_it.py", "def test_it(): ...")
    project.write("pytest.ini", "[pytest]\ntestpaths = tests")
    done = run(project, "--benchsys", *WORKERS, "-v", "-k", "not unwanted")
    assert {name: word for word, name in re.findall(r"%\] (\w+) \S+::(\S+)", done.out)} == {
        "test_it": "PASSED",
        "double[right-float32-n=4]": "PASSED",
        "double[wrong-float32-n=4]": "FAILED",
        "double[dies-float32-n=4]": "FAILED",
        "double[marked-float32-n=4]": "XFAIL",
        "double[absent-float32-n=4]": "SKIPPED",
    }, done
    assert all(words in done.out for words in ("SIGABRT", "No module named 'no_such_package'"))
    assert len(set(re.findall(r"benchsys repro \w+ jobs/job.py --seed (\d+)", done.out))) == 1
    assert not project.processes()


TIMED = """
    import pytest, mylib

    @pytest.mark.parametrize("size", [10, 1000])
    def test_sum(benchsys_timer, size):
        assert benchsys_timer(mylib.total, range(size)) == size * (size - 1) // 2
        benchsys_timer.extra_info["items"] = size

    def test_wrong(benchsys_timer):
        assert benchsys_timer(mylib.total, []) == 1

    def test_torn_down(benchsys_timer, request):
        request.addfinalizer(lambda: 1 / 0)
        benchsys_timer(int)

    def test_in_parts(benchsys_timer, subtests):
        with subtests.test():
            assert benchsys_timer(int) == 1

    def test_theirs(benchmark):
        assert type(benchmark).__module__ == "pytest_benchmark.fixture"
        benchmark(int)
"""


@pytest.mark.slow
def test_timings_of_all_workers_are_one_run_whose_cases_can_be_run_again(project):
    project.write("test_it.py", TIMED.partition("    def test_theirs")[0])
    project.write("mylib.py", "total = sum")
    project.write(".gitignore", "__pycache__\n.benchsys")
    first, options = project.commit(), ("--benchsys-store", "--benchsys-seconds=0.01")
    done = run(project, *options, *WORKERS)
    assert "stored 5 results as run 1" in done.out, done
    assert re.search(r"\d+ [nu]s .* 1.00x  test_it.py::test_sum\[10\]", done.out)
    shown = (benchsys := InProcess(project)).json("show")
    assert shown.one(size=1000)["metrics"].keys() == {"seconds", "control_seconds", "items"}
    assert shown.one(job="test_it.py::test_wrong")["status"] == "wrong"
    assert shown.one(job="test_it.py::test_torn_down")["status"] == "error"
    assert shown.one(job="test_it.py::test_in_parts")["status"] == "wrong"
    assert first in shown.out
    checked = benchsys.json("check", "test_it.py")  # as confirmation and bisection would
    assert {r["case_id"]: r["status"] for r in checked.results} == {
        r["case_id"]: r["status"] for r in shown.results
    }


def test_a_failed_assert_correct_shows_the_finding_and_a_command_that_repeats_it(project, capsys):
    test = """
        import torch, benchsys
        def test_it():
            benchsys.assert_correct(torch.abs, lambda x: x, torch.ones(8), backward=False)
    """
    project.write("tests/test_kernel.py", test)
    project.write("pytest.ini", "")  # so the tests' ids start above the folder that it runs in

    def output(*arguments):  # here, to spare a process the import of torch
        with contextlib.chdir(project.root / "tests"):
            pytest.main([*PLUG_INS, "--import-mode=importlib", "-p", "no:faulthandler", *arguments])
        return capsys.readouterr().out

    first = output()
    assert "AssertionError: wrong: " in first
    assert "verifying.py" not in first
    command = re.search(r"^pytest (test_kernel.py::test_it --benchsys-seed=\d+)$", first, re.M)[1]
    again = output(*command.split())
    assert re.findall("^E .*", again, re.M) == re.findall("^E .*", first, re.M)


@pytest.mark.parametrize("call", ["benchsys_timer", "benchsys_timer.pedantic"])
@pytest.mark.parametrize("threads", [1, 2])
def test_the_table_says_if_threads_waited_for_cores(tmp_path, monkeypatch, capsys, call, threads):
    monkeypatch.setattr("benchsys.measure.crowding.waited_for_cores", time.perf_counter)
    monkeypatch.setattr("torch.get_num_threads", lambda: threads)
    (test := tmp_path / f"test_{tmp_path.name}.py").write_text(
        f"def test(benchsys_timer): {call}(int)"
    )
    options = "--import-mode=importlib", "-p", "no:faulthandler", "--benchsys-seconds=0"
    with contextlib.chdir(tmp_path):
        assert pytest.main([*PLUG_INS, *options, test.name]) == 0
    assert ("threads had to wait for busy cores" in capsys.readouterr().out) == (threads > 1)


def test_it_stands_beside_pytest_benchmark_and_takes_no_file_that_has_tests(project):
    pytest.importorskip("pytest_benchmark")
    project.write("speed.py", TIMED.replace("pytest, mylib", "benchsys, pytest, mylib"))
    project.write("mylib.py", "total = sum")
    done = run(
        project, "speed.py", "-p", "benchmark", "--benchmark-disable", "--benchsys-seconds=0"
    )
    assert "3 failed, 4 passed, 1 error" in done.out, done
    assert not (project.root / ".benchsys").exists()


@pytest.mark.parametrize(
    ("option", "words"),
    [("--benchsys", "has no folder jobs"), ("--benchsys-seconds=nan", "between 0 and")],
)
def test_bad_options_are_refused_before_any_test(project, option, words):
    done = run(project, option)
    assert (done.code, words in done.err) == (pytest.ExitCode.USAGE_ERROR, True), done


def test_the_examples_pass(project):
    shutil.copytree(REPOSITORY / "examples/pytest", project.root, dirs_exist_ok=True)
    options = "--import-mode=importlib", "-p", "no:faulthandler", "--benchsys-seconds=0"
    with contextlib.chdir(project.root):
        assert pytest.main([*PLUG_INS, *options, "test_kernels.py"]) == 0
    assert InProcess(project).cli("check", "test_speed.py").code == 0
