"""A training job through the commands, on the CPU and on the stand-in accelerator."""

import pytest

from benchsys.kinds.training.metrics import METRICS, PARTS
from benchsys.spec.metrics import COMPILATION

from support import stand_in
from support.in_process import InProcess
from support.project import REPOSITORY

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_rounds")]
JOB = """
from benchsys import training

def data():
    x = torch.randn(64, 64)
    return torch.utils.data.TensorDataset(x, x[:, :2].argmax(1))

@training(
    data=data, loss=F.cross_entropy, steps=8,
    optimizer=lambda params: torch.optim.Adam(params, {rate}),
)
def net():
    return torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.Tanh(), torch.nn.Linear(512, 2))

net.impl("on_card", device="stand_in")(lambda run: run)
net.impl("frozen", device="stand_in")(lambda run: run.model[0].requires_grad_(False) and None)
"""


@pytest.fixture(scope="module", autouse=True)
def driver(tmp_path_factory):
    with stand_in.driver(tmp_path_factory.mktemp("driver")):
        yield


def test_it_is_swept_stored_and_shown(project):
    project.job(JOB.format(rate=0.01))
    benchsys = InProcess(project)
    done = benchsys.json("run", *stand_in.HERE, "--rounds", 1, "-k", "not reference")
    sound, frozen = done.one(impl="on_card"), done.one(impl="frozen")
    assert (sound["status"], frozen["status"]) == ("pass", "wrong")
    assert "0.weight and 1 more got no gradient" in frozen["message"]
    assert "seconds" not in frozen["metrics"]
    metrics, weights = sound["metrics"], 4 * (65 * 512 + 513 * 2)
    assert min(metrics[part] for part in PARTS) > 0
    assert metrics["samples_per_second"] == pytest.approx(32 / metrics["seconds"])
    assert 4 * weights <= metrics["peak_memory_bytes"] < 8 * weights  # gradients, two moments
    assert metrics["loss"] < metrics["first_loss"] / 2
    assert benchsys.json("show").results == sorted(done.results, key=lambda result: result["id"])
    assert "optimizer" in benchsys.cli("show").out
    lines = (REPOSITORY / "tests/interface.txt").read_text().splitlines()
    assert {
        f"metric training {name} {METRICS[name].unit or '-'} {METRICS[name].direction}"
        for name in (*metrics, *COMPILATION)
    } == {line for line in lines if line.startswith("metric training ")}


def test_a_change_that_stops_the_reference_from_learning_fails_a_comparison(project):
    for rate in (0.01, 1e-5):
        project.job(JOB.format(rate=rate))
        project.commit()
    done = InProcess(project).json(
        "compare", "HEAD~", "HEAD", "-k", "reference", "--threshold", "90%"
    )
    assert {r["metric"] for r in done.results} == {"loss", "seconds", *PARTS}
    assert (done.code, done.one(metric="loss")["verdict"]) == (1, "broken")
