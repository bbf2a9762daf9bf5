"""Compilation is measured in sweeps and comparisons, with nothing declared."""

import os
from dataclasses import replace

import pytest

from benchsys.pipeline.compile_budget import CompileBudget
from benchsys.pipeline.compile_rows import compile_rows
from benchsys.report.comment import comment
from benchsys.spec.case import Case
from benchsys.spec.comparison import Comparison
from benchsys.spec.compilation import Compilation, Event, PastTimes
from benchsys.spec.metrics import COLD, COMPILATION, WARM
from benchsys.spec.result import Result, Run, Status

from support import servers, stand_in
from support.in_process import InProcess

pytestmark = pytest.mark.usefixtures("short_rounds")
HERE = ("--address", "in-process", "--rounds", 1)
JOB = """
import lib

torch.compile(torch.neg, backend="eager")(torch.ones(1))  # no case's, and it spares each a second

def caching(graph, inputs):
    with open(LOG, "a") as log:
        entry = pathlib.Path(os.environ.get("TORCHINDUCTOR_CACHE_DIR", "/none"), "entry")
        if os.environ.get("TRITON_CACHE_DIR") == str(entry.with_name("triton")):
            print("warm" if entry.exists() else "cold", file=log)
            time.sleep(0 if entry.exists() else lib.SECONDS)
            entry.touch()
    return graph.forward

job = kernel(name="double", inputs=[Input(8)], dtypes=["float32"])(lambda x: 2 * x)
job.impl("compiled")(torch.compile(lib.double, backend=caching))
"""
WHOLE = "SECONDS = 0\ndef double(x):\n    return x + x\n"
BROKEN = "SECONDS = 1\ndef double(x):\n    print(end='')\n    return x + x\n"


@pytest.fixture
def log(project, tmp_path):
    project.write("benchsys.toml", "reference_cache_gb = 0")
    project.write(".gitignore", "__pycache__\n.benchsys")
    project.job(f"LOG = {str(tmp_path / 'log')!r}\n{JOB}")
    return tmp_path / "log"


@pytest.mark.slow
def test_a_sweep_stores_the_compilation_of_the_cases_that_compile(project, log):
    project.write("lib.py", BROKEN)
    with (project.root / "jobs/job.py").open("a") as file:
        file.write("job.impl('eager')(lib.double)")
    done = InProcess(project).json("run", *HERE, "-v")
    compiled, eager = (done.one(impl=name) for name in ("compiled", "eager"))
    assert COMPILATION.keys() & eager["metrics"].keys() == set()
    assert done.err.count("measuring the") == 2
    assert log.read_text().split() == ["cold", "warm"]
    assert compiled["metrics"].keys() >= {COLD, WARM}
    assert [compiled["metrics"][n] for n in ("graph_breaks", "recompilations")] == [1, 0]
    assert any(n.startswith("graph break at lib.py:3 (print(end=''))") for n in compiled["notes"])


@pytest.mark.slow
def test_a_comparison_reports_a_new_graph_break_and_a_longer_cold_compilation(project, log):
    project.write("lib.py", WHOLE)
    project.commit()
    project.write("lib.py", BROKEN)
    project.commit()
    done = InProcess(project).json("compare", "HEAD~", "HEAD", "--threshold", "90%")
    breaks, cold = done.one(metric="graph_breaks"), done.one(metric=COLD)
    assert (done.code, breaks["verdict"], cold["verdict"]) == (1, "slower", "slower")
    assert breaks["message"].startswith("new at lib.py:3 (print(end='')): ")
    assert log.read_text().split().count("cold") == 2 * len(cold["ratios"])


@pytest.mark.slow
def test_on_a_card_counting_opens_no_context(project, log, tmp_path):
    project.write("lib.py", BROKEN)
    project.write("benchsys.toml", "reference_cache_gb = 0\ncompile_minutes = 0")
    job = project.root / "jobs/job.py"
    job.write_text(job.read_text().replace('"compiled"', '"compiled", device="stand_in"'))
    servers.put_aside()
    with stand_in.driver(tmp_path / "driver"):
        names = "BENCHSYS_PLUGINS", "PYTHONPATH", "STAND_IN_HOME", "STAND_IN_NAME"
        project.env |= {name: os.environ[name] for name in names}
        done = InProcess(project).json("run", *HERE, "-v")
    metrics = done.one()["metrics"]
    assert (metrics["graph_breaks"], COLD in metrics) == (1, False)
    assert done.err.count("opens a context") == 1


def test_a_moved_break_is_not_new_and_the_comment_names_the_one_that_is():
    case = Case(file="f", job="j")
    old, new = Event("a.py:3", "x.item()", "item"), Event("a.py:4", "print(x)", "builtin")
    sides = [
        Compilation({"graph_breaks": events, "recompilations": (old,)})
        for events in ((old,), (new, replace(old, place="a.py:5")))
    ]
    results = [Result(case, Status.PASS, metrics=side.metrics()) for side in sides]
    (row,) = compile_rows(*results, *sides)
    run = Run(project="p", suite="quick", seed=1, options={}, state="finished")
    text = comment(Comparison(base=run, head=run, rows=[row]), "benchsys", 9999, None, "label")
    assert "graph breaks: 1 to 2, worse\n new at a.py:4 (print(x)): builtin\n benchsys" in text
    assert [row.verdict for row in compile_rows(*results, *reversed(sides))] == ["faster"]


def due(minutes, **past):
    times = {(name, ""): PastTimes(run, {COLD: own}) for name, (run, own) in past.items()}
    budget = CompileBudget(60 * minutes, times, times.keys())
    return [name for name in past if budget.allows((name, ""))]


def test_cases_take_turns_within_the_budget_and_one_that_has_jumped_is_followed():
    past = {"a": (3, [40, 41]), "b": (1, [40, 39]), "c": (2, [40])}
    assert (due(0, **past), due(1, **past), due(9, **past)) == ([], ["b", "c"], ["a", "b", "c"])
    for times, chosen in ([40, 80], "d"), ([40, 40, 80, 80], "d"), ([40, 40, 80, 80, 80], "b"):
        assert due(0.1, **past, d=(3, times)) == [chosen]


def test_new_cases_are_timed_until_they_have_used_the_budget():
    budget = CompileBudget(60, {}, set())
    waiting = budget.allows(("any", ""))
    for allowed in (True, False):
        budget.spend(
            Result(Case(file="f", job="j", kind="kernel"), Status.PASS, metrics={COLD: 40})
        )
        assert bool(waiting) is allowed
