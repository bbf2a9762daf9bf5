"""One child on a card serves many cases, and none of them answers for another."""

import os
import re

import pytest

from benchsys.spec.result import OF_OFF_ELEMENTS
from benchsys.worker import card_children

from support import stand_in
from support.in_process import InProcess
from support.project import Project
from support.stand_in import HERE

NEGATION = """
from stand_in_runtime import context, fail_an_assert, work

job = kernel(name=pathlib.Path(__file__).stem, inputs=[Input(8)])(torch.neg)

def on_card(name, before=lambda x: None, result=torch.neg, **options):
    job.impl(name, device="stand_in", **options)(lambda x: (before(x), result(x))[1])
"""
FAULTS = """
hidden = {}

on_card("first")
on_card("asserts", lambda x: fail_an_assert())
on_card("after_the_assert")
on_card("hangs", lambda x: work(1e6))
on_card("after_the_hang")
on_card("strays", lambda x: x.as_strided([1], [1], x.storage_offset() + 8).zero_())
on_card("after_the_stray_write")
on_card("only_wrong", result=torch.abs)
on_card("poisons", lambda x: hidden.update(damage=1))
on_card("poisoned", result=lambda x: hidden.get("damage", 0) - x)
"""
# By name: how one implementation flips a switch, and how the next would see that.
SWITCHES = {
    "setting": ("torch.backends.cudnn.benchmark = True", "torch.backends.cudnn.benchmark"),
    "precision": (
        "torch.set_float32_matmul_precision('medium')",
        "torch.get_float32_matmul_precision() == 'medium'",
    ),
    "function": ("F.gelu = F.relu", "F.gelu is F.relu"),
    "method": ("torch.Tensor.sinc = torch.Tensor.neg", "'sinc' in vars(torch.Tensor)"),
    "compiler": (
        "import torch._dynamo; torch._dynamo.config.verbose = True",
        "'torch._dynamo' in __import__('sys').modules and torch._dynamo.config.verbose",
    ),
    "variable": ("os.environ['MODE'] = 'fast'", "'MODE' in os.environ"),
    "constant": ("import lib; lib.MODE = 'fast'", "__import__('lib').MODE == 'fast'"),
    "attribute": ("import lib; lib.Config.fast = True", "__import__('lib').Config.fast"),
}
LIBRARY = "MODE = 'exact'\nclass Config:\n    fast = False"


@pytest.fixture(scope="module", autouse=True)
def users(tmp_path_factory):
    with stand_in.driver(tmp_path_factory.mktemp("driver")) as record:
        yield record


@pytest.fixture
def project(project):
    project.write("benchsys.toml", "reference_cache_gb = 0")  # its look at torch takes a while
    return project


@pytest.fixture
def mode(users):
    """Sets one of the driver's switches for a test."""
    home = users.parents[1]
    yield lambda name, text="": (home / name).write_text(text)
    for name in ("throttled", "exclusive"):
        (home / name).unlink(missing_ok=True)


def contexts(done):
    return done.err.count("opens a context")


def test_the_cases_of_several_files_are_checked_and_timed_in_one_context(project, users):
    for name in "abc":
        project.job(NEGATION + "on_card('one')\non_card('two')", f"jobs/{name}.py")
    before = len(list(users.iterdir()))
    done = InProcess(project).json("run", *HERE, "--rounds", 2, "-v")
    assert [len(r["samples"]["seconds"]) for r in done.results] == [2] * 6
    assert len(list(users.iterdir())) - before == contexts(done) == 1


def test_every_check_and_round_gets_a_fresh_child_if_the_project_asks(project):
    project.write("benchsys.toml", "reuse_contexts = false")
    project.job(NEGATION + "on_card('one')")
    done = InProcess(project).json("run", *HERE, "--rounds", 2, "-v")
    assert (len(done.one()["samples"]["seconds"]), contexts(done)) == (2, 1 + 1 + 2 + 1)


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("faults"))
    project.job(NEGATION + FAULTS)
    return InProcess(project).json("check", "--timeout", 2, "-v")


def test_a_sticky_error_a_hang_and_a_stray_write_are_blamed_on_their_own_cases(faults):
    failed = {r["impl"]: r["status"] for r in faults.results if r["status"] != "pass"}
    assert failed == {
        "asserts": "error",
        "hangs": "timeout",
        "strays": "wrong",
        "only_wrong": "wrong",
    }
    noted = [r["impl"] for r in faults.results if set(r["notes"]) - {OF_OFF_ELEMENTS}]
    assert noted == ["poisoned"]
    reasons = re.findall("leaves the card: (.*)", faults.err)
    for words in ("device-side assert", "no result after", "wrote outside"):
        assert sum(words in reason for reason in reasons) == 2, reasons


def test_a_failure_that_a_fresh_child_does_not_repeat_is_only_noted(faults):
    (note,) = faults.one(impl="poisoned", status="pass")["notes"]
    assert note.startswith("it failed once after other cases, and not in a fresh process: output")


def test_a_failure_that_seldom_shows_gets_several_chances_to_repeat(project):
    project.job(
        NEGATION
        + "import itertools\ncalls = itertools.count()\n"
        + "on_card('first', lambda x: next(calls))\n"
        + "on_card('races', result=lambda x: int(next(calls) == 19) - x)"
    )
    assert InProcess(project).json("check").one(impl="races")["status"] == "wrong"


def test_no_implementations_switch_reaches_another(project):
    project.write("lib.py", LIBRARY)
    lines = [
        f"on_card('flips_{name}', lambda x: exec({flip!r}))\n"
        f"on_card('sees_{name}', result=lambda x: int({seen}) - x)\n"
        for name, (flip, seen) in SWITCHES.items()
    ]
    project.job(NEGATION + "".join(lines))
    done = InProcess(project).json("run", *HERE, "--rounds", 1, "-v")
    assert {(r["status"], *r["notes"]) for r in done.results} == {("pass",)}
    changed = set(re.findall("leaves the card: the case changed (.*)", done.err))
    assert len(changed) == 3, changed  # only torch's settings cannot be set back


@pytest.mark.parametrize(
    ("name", "files"),
    [("setting", "ab"), ("setting", "ba"), ("variable", "ab"), ("constant", "ba")],
)
def test_no_job_files_switch_reaches_another_file(project, name, files):
    flip, seen = SWITCHES[name]
    project.write("lib.py", LIBRARY)
    own = f"{flip}\non_card('flips', result=lambda x: int(not ({seen})) - x)"
    project.job(NEGATION + own, f"jobs/{files[0]}.py")
    project.job(
        NEGATION + f"on_card('sees', result=lambda x: int({seen}) - x)", f"jobs/{files[1]}.py"
    )
    done = InProcess(project).json("check")
    assert [(r["status"], r["notes"]) for r in done.results] == [("pass", [])] * 2


def test_helpers_of_one_name_in_two_folders_are_kept_apart(project):
    for folder, offset in (("a", 0), ("b", 1)):
        project.write(f"jobs/{folder}/_helper.py", f"OFFSET = {offset}")
        mine = "from _helper import OFFSET\non_card('mine', result=lambda x: OFFSET - x)"
        project.job(NEGATION + mine, f"jobs/{folder}/{folder}.py")
    done = InProcess(project).json("check")
    assert {r["job"]: r["status"] for r in done.results} == {"a": "pass", "b": "wrong"}


def test_compiled_code_is_specialised_for_each_of_many_shapes_in_one_context(project):
    project.job("""
        def static_only(graph, inputs):
            assert all(isinstance(x, torch.Tensor) for x in inputs), "it is compiled for any shape"
            return lambda x: (-x,)

        job = kernel(name="neg", inputs=lambda n: [Input(n)], grid={"n": range(2, 12)})(torch.neg)
        eager_is_wrong = torch.compile(lambda x: x + 1, backend=static_only)
        job.impl("compiled", device="stand_in", contiguous=True)(eager_is_wrong)
    """)
    project.write("benchsys.toml", "compile_minutes = 0")  # a compile time needs a fresh process
    done = InProcess(project).json("run", *HERE, "--rounds", 2, "-v")
    assert [r["status"] for r in done.results] == ["pass"] * 10
    notes = {note for r in done.results for note in r["notes"][1:]}
    assert all(note.startswith(("not tried", "it refuses this shape")) for note in notes)
    assert contexts(done) == 1, re.findall("leaves the card.*", done.err)


def compared(project, base, head):
    project.job(NEGATION + base)
    project.commit()
    project.job(NEGATION + head)
    done = InProcess(project).json("compare", "HEAD", "--threshold", "40%", "-v")
    return done, {row["metric"]: row["verdict"] for row in done.results}


def test_twice_the_hosts_overhead_is_slower_end_to_end(project):
    launch = """
def launch(x):
    end = time.perf_counter() + {}
    while time.perf_counter() < end:
        pass
    work(0.0002)

on_card("mine", launch)
"""
    done, verdicts = compared(project, launch.format(0.002), launch.format(0.004))
    assert (done.code, verdicts["end_to_end_seconds"]) == (1, "slower"), done
    assert done.one(metric="seconds")["ratio"] < 1.4


def test_a_process_that_happens_to_be_slow_is_no_slowdown(project, tmp_path):
    """The head's first process is slow for as long as it lives, as after unlucky autotuning."""
    unlucky = f"""
import functools

@functools.cache
def tuned():
    first = not os.path.exists({str(tmp_path / "tuned")!r})
    open({str(tmp_path / "tuned")!r}, "w").close()
    return 0.004 if first else 0.002

on_card("mine", lambda x: work(tuned()))
"""
    done, verdicts = compared(project, "on_card('mine', lambda x: work(0.002))", unlucky)
    assert done.one(metric="seconds")["ratios"][0] > 1.4, "the first look is past the threshold"
    assert (done.code, "slower" in verdicts.values()) == (0, False)


def test_a_throttled_round_is_repeated_and_lasting_throttling_is_marked(project, mode):
    project.job(NEGATION + "on_card('mine')")
    mode("throttled", "too hot")
    done = InProcess(project).json("run", *HERE, "--rounds", 2, "-v")
    assert done.err.count("a round is repeated") == 3
    assert done.one()["notes"] == [
        "the stand-in card was throttled in 2 rounds, to 500 MHz: too hot"
    ]


def test_an_exclusive_card_is_swept_and_checked_but_no_comparison_is_timed(project, mode):
    mode("exclusive")
    done, _ = compared(project, "on_card('a')\non_card('b')", "on_card('a')\non_card('b', None)")
    assert done.one(impl="b")["verdict"] == "broken"
    assert done.one(impl="a")["verdict"] == "inconclusive"
    assert "admits one process at a time" in done.one(impl="a")["message"]
    assert InProcess(project).json("run", *HERE, "--rounds", 1).one(impl="a")["metrics"]["seconds"]


def test_a_card_that_cannot_be_opened_gives_no_verdict(project, mode, users):
    project.job(NEGATION + "on_card('mine')")
    mode("exclusive")
    (other := users / str(os.getpid())).touch()
    done = InProcess(project).json("check")
    other.unlink()
    assert (done.code, done.one()["status"]) == (3, "skipped")
    assert re.search("cannot be opened: .* busy or unavailable", done.one()["message"])


def test_an_idle_child_ends_while_the_cpu_cases_go_on(project, users, monkeypatch):
    monkeypatch.setattr(card_children, "IDLE_SECONDS", 0.2)
    before = {user.name for user in users.iterdir()}
    project.job(f"""
        from support.project import wait_for

        def card_was_left():
            ours = set(os.listdir({str(users)!r})) - {before!r}
            return ours and not any(os.path.exists(f"/proc/{{pid}}") for pid in ours)

        job = kernel(name="neg", inputs=[Input(8)])(torch.neg)
        job.impl("card", device="stand_in")(torch.neg)
        job.impl("host")(lambda x: (wait_for(card_was_left, 30), -x)[1])
    """)
    assert [r["status"] for r in InProcess(project).json("check").results] == ["pass"] * 2
