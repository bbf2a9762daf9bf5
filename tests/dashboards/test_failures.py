"""Failures that really happened: the figures on their pages, and the commands that repeat them."""

import html
import re
import shlex
from dataclasses import replace

import pytest

from benchsys.report import verdicts, wording
from benchsys.spec.case import FILE
from benchsys.spec.comparison import Row, Verdict

from support import comparisons
from support.dashboard import client_for, record
from support.exchange import StoreProject
from support.in_process import InProcess
from support.project import Project

KERNELS = """
@kernel(inputs=[Input(16, 64, grad=True)])
def soft(x):
    return x.softmax(1)

@soft.impl("later")
def later(x):
    return x.clamp(-8, 8).softmax(1)

@soft.impl("one_element")
def one_element(x):
    y = x.softmax(1)
    return y * (1 + (y == y.min()) / 2)

@soft.impl("backward")
def backward(x):
    y = x.softmax(1)
    return y.detach() + 2 * (y - y.detach())

@soft.impl("nan")
def nan(x):
    return x.exp() / x.exp().sum(1, keepdim=True)

@soft.impl("mutates")
def mutates(x):
    y = x.softmax(1)
    x.data.zero_()
    return y

def data():
    values = torch.arange(256.0).reshape(128, 2).mul(7).sin()
    return torch.utils.data.TensorDataset(values, values.argmax(1))

@model(data=data, batch_size=16, loss=F.cross_entropy, metrics=["accuracy"], workers=0)
def tiny():
    return torch.nn.Identity()

@tiny.impl("flips")
def flips(model):
    return lambda x: x.flip(1)
"""
PLAIN = """
import os, time
from benchsys import benchmark

@benchmark
def waits():
    time.sleep(30)

@benchmark(setup=lambda: os.mkdir(TAKEN))
def once():
    pass

@benchmark
def works():
    sum(range(10))
"""


def run(project, *arguments):
    return InProcess(project).json("run", "--address", "in-process", "--rounds", 1, *arguments)


def page_of(project, path):
    with StoreProject(project.root).store() as database:
        return client_for(database).get(path).text


def copied(page):
    (command,) = re.findall(r'class="command"><code>(.*?)</code>', page)
    return shlex.split(html.unescape(command))[1:]


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("wrong"))
    project.env["XDG_CACHE_HOME"] = str(project.root / ".benchsys/cache")
    project.job(KERNELS)
    return project, run(project, "--seed", 1, "-k", "not reference")


@pytest.mark.parametrize(
    ("impl", "errors", "words"),
    [
        ("later", {"error": (0.1, 10)}, "on large input"),
        ("one_element", {"error": (0.49, 0.51)}, "1 of 1,024 elements"),
        ("backward", {"gradient_error": (0.99, 1.01)}, "gradient of x"),
        ("nan", {}, "got nan"),
        ("mutates", {}, "it changed its input x"),
        ("flips", {}, "128 of 128 predictions"),
    ],
)
def test_a_wrong_result_shows_the_error_that_failed_it_and_no_other(wrong, impl, errors, words):
    project, done = wrong
    result = done.one(impl=impl, status="wrong")
    shown = {n: v for n, v in result["metrics"].items() if n in ("error", "gradient_error")}
    assert shown.keys() == errors.keys()
    assert all(low < shown[name] < high for name, (low, high) in errors.items()), shown
    assert result["metrics"].get("error_sigmas", 7) > 6
    page = page_of(project, f"/results/{result['id']}")
    assert words in page and words in page_of(project, "/runs/1")
    assert (">of the elements that are off<" in page) == bool(errors)
    assert impl == "flips" or not re.search(r'class="number">[^<]*e-', page)


def test_the_error_that_an_earlier_release_stored_says_where_it_is_from(empty):
    record(empty, [comparisons.result(status="wrong", error=6e-8)], {})
    assert ">on normal input<" in client_for(empty).get("/results/1").text


def test_the_command_of_a_time_out_repeats_it_whatever_ran_since(project):
    project.write("jobs/plain.py", PLAIN)
    number = run(project, "-k", "waits", "--timeout", 0.25).one(status="timeout")["id"]
    run(project, "-k", "waits", "--timeout", 0.5)
    command = copied(page_of(project, f"/results/{number}"))
    assert command[-2:] == ["--timeout", "0.25"]
    assert "0.25 s" in InProcess(project).json(*command).one(status="timeout")["message"]


def test_a_replay_takes_its_time_limit_from_the_run_with_its_seed_or_else_the_latest(project):
    project.write("jobs/plain.py", PLAIN)
    case = run(project, "-k", "waits", "--seed", 1, "--timeout", 0.25).one()["case_id"]
    run(project, "-k", "waits", "--seed", 2, "--timeout", 0.5)
    for seed, limit in ((1, "0.25 s"), (3, "0.5 s")):
        again = InProcess(project).json("repro", case, "--seed", seed).one(status="timeout")
        assert limit in again["message"]


def test_the_command_of_a_failure_while_timing_times_it_again(project):
    taken = project.root.with_name("taken")
    project.write("jobs/plain.py", f"{PLAIN}TAKEN = {str(taken)!r}")
    first = run(project, "-k", "once").one(status="error")
    taken.rmdir()
    command = copied(page_of(project, f"/results/{first['id']}"))
    again = InProcess(project).json(*command, "--address", "in-process").one()
    assert (again["status"], again["message"]) == ("error", first["message"])


def test_the_command_of_a_comparison_keeps_its_threshold(project):
    project.write("jobs/plain.py", PLAIN)
    project.commit()
    options = ("-k", "works", "--threshold", "97.5%", "--timeout", 90)
    first = InProcess(project).json("compare", "HEAD", *options).one(metric="seconds")
    page = page_of(project, "/comparisons/1?q=seconds")
    assert "threshold 97.5%" in page and "--timeout" in copied(page)
    again = InProcess(project).json(*copied(page)).one(metric="seconds")
    assert (again["threshold"], again["seed"]) == (0.975, first["seed"])


def test_the_command_of_an_alert_repeats_its_time_out(project):
    project.write(".gitignore", "__pycache__\n")
    for seconds in (0, 30):
        project.write("other/plain.py", PLAIN.replace("sleep(30)", f"sleep({seconds})"))
        project.commit()
        run(project, "other", "-k", "waits", "--threads", 1, "--timeout", 0.25 if seconds else 99)
    InProcess(project).cli("detect")
    command = copied(page_of(project, "/alerts/1"))
    again = InProcess(project).json(*command).one(status="timeout")
    assert "0.25 s" in again["message"]


def test_a_command_has_what_else_made_its_row_fail():
    doubtful, slower = (comparisons.timed("a", word, 1.1) for word in ("inconclusive", "slower"))
    found = replace(comparisons.comparison(), strict=True)
    assert verdicts.command(doubtful, found).endswith("--threshold 2% --strict")
    assert verdicts.command(slower, found).endswith("--threshold 2%")

    hung = replace(comparisons.result(status="timeout"), time_limit=5.0)
    assert "--timeout 5" in verdicts.command(Row(hung, slower.head, Verdict.FIXED), found)
    file = replace(hung, case=replace(hung.case, kind=FILE, file="my jobs/a.py"))
    found = replace(found, head=replace(found.head, options={"paths": ["my jobs"]}))
    command = verdicts.command(Row(None, file, Verdict.BROKEN), found)
    assert command.endswith("--jobs 'my jobs/a.py' --timeout 5")

    blind = replace(slower.head, blind=("rounding",))
    assert wording.repro_command(blind, found.base, strict=True).endswith("--strict")
