"""`benchsys run` on an embedded Ray and SQLite."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from support.in_process import InProcess
from support.project import REPOSITORY, Project, finish, wait_for
from support.sweeps import stored, waiting_job

JOBS = """
@kernel(inputs=[Input(32, 48, grad=True), Input(48, 16)], threads=[1, 9999])
def product(a, b):
    return a @ b

product.impl("sleepy")(lambda a, b: time.sleep(0.02) or a @ b)
product.impl("stock", expects="mkl")(torch.mm)
product.impl("by_hand", expects="mkl")(lambda a, b: (a[:, :, None] * b).sum(1))
product.impl("wrong")(lambda a, b: a @ b + 1)
calls = iter(range(10**9))
product.impl("tires")(lambda a, b: a @ b + (next(calls) > 40))

@kernel(inputs=[Input(1000)], threads=2)
def surroundings(x):
    return x

surroundings.impl("broken_baseline")(lambda x: x + 1)

@surroundings.impl("looks")
def looks(x, threads):
    assert torch.get_num_threads() == threads == len(os.sched_getaffinity(0))
    assert os.environ["HOME"] == os.environ["TEST_HOME"]
    assert not {"BENCHSYS_DB", "GITHUB_TOKEN"} & set(os.environ)
    assert "ray" not in sys.modules
    return x.clone()
"""


@pytest.mark.parametrize("fault", ["sigkill", "ctrl-c", "gcs_server"])
def test_an_interrupted_run_keeps_what_finished_and_resumes(project, fault):
    gate = waiting_job(project, quick=3, plain=fault != "ctrl-c")
    process = project.start("run", "--rounds", 1, "--json")
    before = wait_for(lambda: gate.reached() and len(found := stored(project)) == 3 and found)
    if fault == "sigkill":
        process.kill()
    elif fault == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        (head,) = (
            pid for pid, line in project.pids().items() if line.split("\0")[0].endswith(fault)
        )
        os.kill(head, signal.SIGKILL)
    done = finish(process)
    if fault != "sigkill":
        state = done.document["run"]["state"]
        assert (done.code, state, len(done.results)) == (3, "interrupted", 3)
        assert ("lost the embedded Ray" in done.out) == (fault == "gcs_server")
        assert project.processes() == []
    wait_for(lambda: not project.processes(), 30)
    assert InProcess(project).json("show").document["run"]["state"] == "interrupted"
    gate.open()
    resumed = InProcess(project).json("run", "--resume", "--address", "in-process")
    assert (resumed.code, resumed.document["run"]["id"]) == (0, 1)
    assert stored(project)[:3] == before
    assert len(stored(project)) == len(resumed.results) == 4


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("swept"))
    project.job(JOBS)
    project.write(".gitignore", "*.db\n")
    project.env |= {"TEST_HOME": os.environ["HOME"], "BENCHSYS_DB": "mine.db", "GITHUB_TOKEN": "t"}
    project.sha = project.commit()
    return project, project.json("run", "--seed", 3, "--rounds", 3)


def test_a_right_kernel_gets_times_a_speed_up_and_rates(swept):
    _, done = swept
    stock = done.one(impl="stock", threads=1)
    metrics, (low, high) = stock["metrics"], stock["intervals"]["speedup"]
    assert low < metrics["speedup"] < high
    assert metrics["speedup"] > 1
    assert done.one(impl="sleepy", threads=1)["metrics"]["seconds"] >= 0.02
    assert metrics["gflops"] == pytest.approx(2 * 32 * 48 * 16 / metrics["seconds"] / 1e9)
    assert metrics["gbytes_per_second"] == pytest.approx(
        4 * (32 * 48 + 48 * 16 + 32 * 16) / metrics["seconds"] / 1e9
    )
    assert [
        len(stock["samples"][m]) for m in ("seconds", "backward_seconds", "control_seconds")
    ] == [3] * 3


def test_a_result_says_what_ran_and_how_much_memory_it_took(swept):
    stock, by_hand = (swept[1].one(impl=impl, threads=1) for impl in ("stock", "by_hand"))
    assert (stock["ran"][0], stock["fallback"], by_hand["fallback"]) == ("mkl:sgemm", False, True)
    assert stock["metrics"]["peak_memory_bytes"] == 4 * 32 * 16
    assert by_hand["metrics"]["peak_memory_bytes"] >= 4 * 32 * 48 * 16


def test_a_wrong_result_gets_no_time_even_if_it_turns_wrong_while_timed(swept):
    _, done = swept
    assert done.code == 1
    for impl in ("wrong", "tires"):
        result = done.one(impl=impl, threads=1)
        assert result["status"] == "wrong"
        assert not [name for name in result["metrics"] if "seconds" in name or "speedup" in name]
    assert "after many timed calls" in done.one(impl="tires", threads=1)["message"]


def test_user_code_is_pinned_and_has_its_home_but_no_secret_and_outlives_its_baseline(swept):
    looks = swept[1].one(impl="looks")
    assert looks["status"] == "pass", looks["message"]
    assert "seconds" in looks["metrics"]
    assert "speedup" not in looks["metrics"]


def test_a_case_that_no_node_can_take_is_skipped(swept):
    assert "needs 9999 cores" in swept[1].one(impl="stock", threads=9999)["message"]


def test_the_store_gives_back_what_the_run_reported(swept):
    project, done = swept
    shown = InProcess(project).json("show").document
    assert {r["id"]: r for r in shown["results"]} == {r["id"]: r for r in done.results}
    assert (shown["run"]["commit"], shown["run"]["dirty"], shown["seed"]) == (project.sha, False, 3)
    assert [node["packages"]["torch"][:2] for node in shown["nodes"].values()] == ["2."]
    assert project.processes() == []


def test_show_prints_runs_tables_and_single_results(swept):
    project, done = swept
    assert re.search(
        rf"1 .* quick +{project.sha[:10]} +4 pass, 3 wrong, 5 skipped",
        InProcess(project).cli("show", "--runs").out,
    )
    table = InProcess(project).cli("show", 1, "-k", "product").out
    assert "fell back to aten::mul, aten::sum" in table
    assert max(map(len, table.splitlines())) <= 80
    stock = done.one(impl="stock", threads=1)
    assert "mkl:sgemm" in InProcess(project).cli("show", stock["case_id"]).out
    assert InProcess(project).cli("show", 99).refused("no run 99")


def test_repro_replays_a_stored_result_with_its_seed(swept):
    project, done = swept
    wrong = done.one(impl="wrong", threads=1)
    assert InProcess(project).json("repro", wrong["id"]).results[0]["message"] == wrong["message"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Two folders, into which pip has put benchsys alone: from a wheel, and from a git URL."""
    folder = tmp_path_factory.mktemp("installed")
    source = folder / "source"
    shutil.copytree(
        REPOSITORY, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "tests")
    )
    shutil.copy(REPOSITORY / ".gitignore", source)
    Project(source).commit()

    def pip(command, *arguments):
        offline = "--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"
        subprocess.run(
            [sys.executable, "-m", "pip", "-q", command, *offline, *arguments], check=True
        )

    pip("wheel", "-w", folder, source)
    pip("install", "--target", folder / "wheel", next(folder.glob("*.whl")))
    pip("install", "--target", folder / "git", f"git+{source.as_uri()}")
    return folder / "wheel", folder / "git"


INSTALLED_TESTS = """
import os, sys
from importlib import metadata
import torch
import benchsys


def test_the_library(benchsys_timer):
    x = torch.randn(4, 8)
    assert benchsys.verify(torch.relu, lambda x: x.clamp(min=0) * 2, x).status == "wrong"
    benchsys.assert_correct(torch.relu, torch.nn.ReLU(), x)
    assert benchsys.timeit({"relu": torch.relu}, x, seconds=0.05).seconds["relu"] > 0
    assert benchsys_timer(sum, [1, 2]) == 3
    own = [m.__file__ for name, m in sys.modules.items() if name.split(".")[0] == "benchsys"]
    assert [file for file in own if not file.startswith(os.environ["PYTHONPATH"])] == []
    assert metadata.distribution("benchsys").entry_points.select(group="pytest11")
"""
INSTALLED_JOBS = """
import benchsys

benchsys.benchmark(lambda: sum(range(9)), name="plain", check=lambda total: total == 36)
benchsys.command("echo hello", check=lambda output: output.stdout == "hello\\n")
"""


def test_everything_runs_when_installed_from_a_wheel_or_a_git_url(project, installed):
    """The two hold the same files, so what runs from one runs from the other."""

    def files(site):
        found = (f for f in site.glob("benchsys/**/*") if f.is_file() and f.suffix != ".pyc")
        return {str(file.relative_to(site)): file.read_bytes() for file in found}

    wheel, git = map(files, installed)
    assert [name for name in wheel.keys() | git.keys() if wheel.get(name) != git.get(name)] == []
    modules = {str(f.relative_to(REPOSITORY)) for f in REPOSITORY.glob("benchsys/**/*.py")}
    assert modules - wheel.keys() == set()
    assert {"benchsys/jobs/digits.pt", "benchsys/kinds/kernel/script_template.txt"} <= wheel.keys()
    assert {path.name for path in installed[0].glob("*") if "-info" not in path.name} == {
        "benchsys",
        "bin",
    }

    def run(*command):
        options = {"cwd": project.root, "env": project.env, "capture_output": True, "text": True}
        done = subprocess.run([sys.executable, *command], **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    project.env["PYTHONPATH"] = str(installed[1])
    project.write("test_installed.py", INSTALLED_TESTS)
    project.write("jobs/job.py", INSTALLED_JOBS)
    assert "3 passed" in run("-m", "pytest", "--benchsys", "--benchsys-seconds", "0")
    run(installed[1] / "bin/benchsys", "run", "--address", "in-process", "--rounds", "1")
    assert [row[-1] for row in stored(project)] == ["pass", "pass"]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_the_wheel_works_outside_the_checkout_and_talks_to_loopback_alone(
    project, tmp_path, installed
):
    project.env["PYTHONPATH"] = str(installed[0])
    where = [sys.executable, "-c", "import benchsys.jobs as j; print(j.__file__)"]
    assert str(installed[0]) in subprocess.check_output(
        where, cwd=project.root, env=project.env, text=True
    )
    strace = [
        "strace",
        "-fqq",
        "--seccomp-bpf",
        "-e",
        "trace=connect,bind,sendto",
        "-o",
        tmp_path / "calls",
    ]
    command = [
        *strace,
        sys.executable,
        "-m",
        "benchsys",
        "run",
        "-k",
        "mirror float32 cpu",
        "--rounds",
        "1",
    ]
    subprocess.run(command, cwd=project.root, env=project.env, check=True)
    assert [row[-1] for row in stored(project)] == ["pass"]
    addresses = set(
        re.findall(r'inet_(?:addr\(|pton\(\w+, )"([^"]+)"', (tmp_path / "calls").read_text())
    )
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
