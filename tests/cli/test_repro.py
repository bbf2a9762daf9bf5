import subprocess
import sys

import pytest

from support.in_process import InProcess
from support.project import Project

JOBS = """
from helpers import tail_dropped

@kernel(
    inputs=lambda rows, cols: [Input(rows, cols, grad=True)],
    grid={"rows": [2], "cols": [8]},
    sampler=lambda rng: {"rows": rng.randint(1, 40), "cols": rng.randint(1, 200)},
)
def total(x):
    return x.sum(-1)

total.impl("tail")(tail_dropped)
total.impl("fragile")(lambda x, cols: ctypes.string_at(0) if cols > 20 else x.sum(-1))

def mended():
    return "MENDED" in os.environ

@kernel(inputs=[Input(3, 4, grad=True)], grid={"f": [torch.sin]})
def apply(x, *, f):
    return f(x)

cache = {}
apply.impl("stale", backward=False)(
    lambda x, f: f(x) if mended() else cache.setdefault(x.data_ptr(), (x, f(x)))[1].clone()
)
apply.impl("gradient", setup=lambda x: x * 1)(
    lambda x, f: f(x) if mended() else f(x) + (x - x.detach())
)
"""

HELPERS = """
import os

def tail_dropped(x):
    return (x if "MENDED" in os.environ else x[:, :64]).sum(-1)
"""

WITHOUT_BENCHSYS = (
    "import runpy, sys; sys.modules['benchsys'] = None; "
    "runpy.run_path(sys.argv[1], run_name='__main__')"
)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("drawn"))
    project.job(JOBS)
    project.write("helpers.py", HELPERS)
    return project, InProcess(project).json("check", "--random", 4, "--seed", 5)


def smallest(done, impl):
    return next(r["shrunk"] for r in done.results if r["impl"] == impl and r["shrunk"])


def test_random_cases_find_what_the_grid_misses_and_are_shrunk(drawn):
    _, done = drawn
    assert [r["status"] for r in done.results if r["job"] == "total" and not r["random"]] == [
        "pass"
    ] * 2
    assert sum(r["random"] for r in done.results) == 8
    assert smallest(done, "tail")["params"] == {"rows": 1, "cols": 65}
    assert smallest(done, "fragile")["params"] == {"rows": 1, "cols": 21}


def test_the_seed_decides_the_draws(drawn):
    project, done = drawn
    same, other = (
        InProcess(project).json("list", "--random", 4, "--seed", seed).results for seed in (5, 6)
    )
    assert [r["case_id"] for r in same] == [r["case_id"] for r in done.results]
    assert [r["case_id"] for r in other] != [r["case_id"] for r in same]


@pytest.mark.parametrize(
    ("impl", "code", "words"),
    [
        ("tail", 1, "output: 1 of 1"),
        ("fragile", -11, "Segmentation"),
        ("stale", 1, "output"),
        ("gradient", 1, "gradient of x"),
    ],
)
def test_a_script_fails_alike_without_benchsys_or_the_project(drawn, tmp_path, impl, code, words):
    project, done = drawn
    failure = smallest(done, impl) if impl in ("tail", "fragile") else done.one(impl=impl)
    again = InProcess(project).json(
        "repro", failure["case_id"], "--seed", 5, "--script", tmp_path / "bug.py"
    )
    assert again.results[0]["message"] == failure["message"]
    assert str(project.root) not in (tmp_path / "bug.py").read_text()

    def run(**env):
        command = [sys.executable, "-c", WITHOUT_BENCHSYS, "bug.py"]
        return subprocess.run(
            command, cwd=tmp_path, env=project.env | env, capture_output=True, text=True
        )

    broken = run()
    assert (broken.returncode, words in broken.stderr) == (code, True), broken.stderr
    if code == 1:
        assert "no failure" in run(MENDED="1").stdout
