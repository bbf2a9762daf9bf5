"""Plain benchmarks are timed, compared and shown."""

import shutil
import subprocess
import sys
import venv

import pytest

from benchsys import BenchsysError, benchmark
from benchsys.worker.torch_use import loads_torch

from support.in_process import InProcess
from support.project import REPOSITORY

EXAMPLE = REPOSITORY / "examples/plain_benchmarks.py"
TIMED = """
import asyncio, gc, itertools, sys, time
from benchsys import benchmark

def slowly():
    yield time.sleep(0.002)

def recorded():
    with open("hashes", "a") as file:
        print(hash("text"), file=file)
    yield 1
    with open("torn_down", "a") as file:
        print(file=file)

calls = itertools.count()
benchmark(slowly, check=lambda items: items == [None], bytes=1000)
benchmark(lambda: asyncio.sleep(0.002), name="awaits")
benchmark(abs, fresh=lambda: time.sleep(0.05) or 1)
benchmark(lambda: next(calls), name="tires", check=lambda count: count < 1500)
benchmark(lambda: "torch" in sys.modules, name="layout", setup=recorded, check=lambda r: r is False)
benchmark(gc.isenabled, name="collects", check=lambda enabled: enabled is True)
"""


def test_the_whole_call_is_timed_and_nothing_else(project):
    project.write("jobs/job.py", TIMED)
    benchsys = InProcess(project)
    done = benchsys.json("run", "--address", "in-process", "--rounds", 3)
    failed = {r["job"]: r["message"] for r in done.results if r["status"] != "pass"}
    assert [*failed] == ["tires"] and "after the timed calls" in failed["tires"]
    slowly, awaits, short = (done.one(job=job)["metrics"] for job in ("slowly", "awaits", "abs"))
    assert short["seconds"] < 0.002 <= min(slowly["seconds"], awaits["seconds"])  # by their sleeps
    assert slowly["bytes_per_second"] == pytest.approx(1000 / slowly["seconds"])
    hashes = (project.root / "hashes").read_text().split()
    assert (len(hashes), len(set(hashes))) == (4, 3)  # the check shares the first round's
    assert (project.root / "torn_down").read_text() == "\n" * 4
    table = benchsys.cli("show").out
    assert table.split()[:4] == ["status", "time", "bytes/s", "memory"] and "unchecked" in table
    benchsys.cli("report", "-o", "report.html")
    assert "<th>Parameters</th>" in (project.root / "report.html").read_text()


@pytest.mark.slow
def test_it_is_compared_under_an_interpreter_without_torch(project, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    source = """
        import importlib.util, time, benchsys
        seconds = 0.005 if importlib.util.find_spec("torch") else 0.001
        benchsys.benchmark(lambda: time.sleep(seconds), name="sleeps")
    """
    project.write("jobs/job.py", source)
    done = InProcess(project).json("compare", "--base-python", tmp_path / "bare")
    assert (done.code, done.one()["verdict"]) == (1, "slower"), done


def test_the_example_passes_and_imports_no_torch(project):
    shutil.copy(EXAMPLE, project.root)
    assert InProcess(project).json("check", EXAMPLE.name).code == 0
    code = f"import sys, {EXAMPLE.stem}; assert not {{'torch', 'numpy'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=project.root, check=True)


@pytest.mark.parametrize(
    ("source", "loads"),
    [
        ("import torch.nn as nn", True),
        ("import benchsys as b\ndef make(): return b.kernel", True),
        ("from benchsys import benchmark, model", True),
        ("from library import tensors", True),
        ("import library.text, helper", True),
        ("import library.text, benchsys\nbenchsys.benchmark(lambda: 'import torch')", False),
        ("def later():\n import torch", False),
        ("if False:\n import torch", False),
        ("import (", False),
    ],
)
def test_a_files_text_tells_whether_it_loads_torch(project, source, loads):
    project.write("src/library/__init__.py", "from . import text")
    project.write("src/library/text.py", "import library")
    project.write("src/library/tensors.py", "from torch import nn")
    project.write("jobs/helper.py", "import library.tensors")
    project.write("jobs/job.py", source)
    assert loads_torch(project.root, "jobs/job.py") == loads


@pytest.mark.slow
def test_a_kernel_that_the_text_hides_is_still_imported_once(project):
    source = """
        import benchsys
        print(file=open("imports", "a"))
        job = getattr(benchsys, "kernel")(inputs=[benchsys.Input(4)], name="k")(lambda x: x + 1)
        job.impl("same")(lambda x: 1 + x)
        benchsys.benchmark(print)
    """
    project.write("jobs/job.py", source)
    assert [r["status"] for r in InProcess(project).json("check").results] == ["pass", "pass"]
    assert (project.root / "imports").read_text() == "\n"


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        ("sort", {}, "name="),
        (lambda: 1, {}, "no usable name"),
        (print, {"setup": [1, 2]}, "not the input"),
        (print, {"fresh": "yes"}, "fresh is True"),
        (print, {"check": 42}, "check is a function"),
    ],
)
def test_a_bad_declaration_is_refused(function, options, words):
    with pytest.raises(BenchsysError, match=words):
        benchmark(function, **options)
