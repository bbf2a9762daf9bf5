"""What only a sequence of calls shows: a plan kept from another shape, and a replayed result."""

import pytest

from benchsys.spec.result import OF_OFF_ELEMENTS

from support import stand_in
from support.in_process import InProcess
from support.project import Project
from support.stand_in import HERE

pytestmark = pytest.mark.slow

MEAN = """
@kernel(inputs=lambda n: [Input(n)], grid={"n": [4, 6]}, tolerance=1e-4)
def mean(x):
    return x.mean()

first = {}

def keeps(x):
    return x.sum() / first.setdefault("keeps", len(x))

def refuses(x):
    assert first.setdefault("refuses", len(x)) == len(x), "built for another size"
    return x.mean()

def strays(x):
    if len(x) == 6:
        x.as_strided([1], [1], x.storage_offset() + 6).zero_()
    return x.mean()
"""
ON_THE_HOST = """
mean.impl("keeps")(keeps)
mean.impl("refuses")(refuses)
mean.impl("strays")(strays)
mean.impl("crashes")(lambda x, n: x.mean() if n == 4 else ctypes.string_at(0))
mean.impl("only_four", supports=lambda n: n == 4)(keeps)
mean.impl("marked", known=Known("too long", lambda n: n == 6))(keeps)
"""
ON_A_CARD = """
mean.impl("fixed", device="stand_in")(torch.mean)
mean.impl("keeps", device="stand_in")(keeps)
"""
REPLAY = """
from stand_in_runtime import work

job = kernel(name="neg", inputs=[Input(8)], tolerance=1e-4)(torch.neg)
kept = {}

@job.impl("mine", device=DEVICE)
def mine(x):
    if kept.get("key") != (key := x.sum().item()) or not REPLAYS:
        work(0.005) if DEVICE == "stand_in" else time.sleep(0.005)
        kept.update(key=key, y=-x)
    return kept["y"].clone()
"""


@pytest.fixture(scope="module", autouse=True)
def _driver(tmp_path_factory):
    with stand_in.driver(tmp_path_factory.mktemp("driver")):
        yield


def project_with(folder, text):
    project = Project(folder)
    project.write("benchsys.toml", "reference_cache_gb = 0")
    project.job(text)
    return project


@pytest.fixture(scope="module")
def one_shape(tmp_path_factory):
    project = project_with(tmp_path_factory.mktemp("host"), MEAN + ON_THE_HOST)
    return project, InProcess(project).json("check", "-k", "n=4")


def test_a_plan_kept_from_a_shape_that_is_not_selected_is_wrong(one_shape):
    result = one_shape[1].one(impl="keeps", status="wrong")
    assert result["tried"][-1] == "normal input, after a call with n=6 in the same process"
    assert result["message"].endswith(result["tried"][-1])


@pytest.mark.parametrize(
    ("impl", "words"),
    [("refuses", "built for another size"), ("strays", "wrote past"), ("crashes", "SIGSEGV")],
)
def test_a_refusal_and_trouble_on_the_other_shape_are_only_noted(one_shape, impl, words):
    assert words in one_shape[1].one(impl=impl, status="pass")["notes"][-1]


@pytest.mark.parametrize("impl", ["only_four", "marked"])
def test_unsupported_and_marked_shapes_are_not_called(one_shape, impl):
    assert "after" not in one_shape[1].one(impl=impl, status="pass")["tried"][-1]


def test_repro_repeats_it_and_says_why_it_writes_no_script(one_shape):
    project, done = one_shape
    case = done.one(impl="keeps")["case_id"]
    again = InProcess(project).cli("repro", case, "--seed", 1, "--script", "a.py")
    assert "needs calls on others first" in again.err
    assert not (project.root / "a.py").exists()


def test_a_cards_kept_child_finds_it_at_both_shapes_and_spares_the_others(tmp_path):
    done = InProcess(project_with(tmp_path, MEAN + ON_A_CARD)).json("check")
    found = [(r["impl"], r["status"], r["notes"][1:]) for r in done.results]
    assert found == [("fixed", "pass", []), ("keeps", "wrong", [OF_OFF_ELEMENTS])] * 2
    assert all(r["metrics"]["error"] > 0.1 for r in done.results if r["impl"] == "keeps")


def test_a_replay_on_a_card_gets_no_time(tmp_path):
    project = project_with(tmp_path, f"DEVICE, REPLAYS = 'stand_in', True{REPLAY}")
    result = InProcess(project).json("run", *HERE, "--rounds", 1).one(status="wrong")
    assert "replays" in result["message"]
    assert "seconds" not in result["metrics"]


def test_a_head_that_replays_is_broken_and_not_faster(tmp_path):
    project = project_with(tmp_path, f"DEVICE, REPLAYS = 'cpu', False{REPLAY}")
    project.commit()
    project.job(f"DEVICE, REPLAYS = 'cpu', True{REPLAY}")
    row = InProcess(project).json("compare", "HEAD").one(verdict="broken")
    assert "replays" in row["message"]
