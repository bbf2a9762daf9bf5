"""A generation job through the commands, on the CPU and on the stand-in accelerator."""

import pytest

from support import stand_in
from support.in_process import InProcess
from support.project import REPOSITORY

EXAMPLE = (REPOSITORY / "examples/jobs/decoding.py").read_text()
MODEL = EXAMPLE.partition("@generation")[0]
JOB = """
@generation(prompt_length=8, batch_size=8, new_tokens=6, device={device!r})
def lm():
    return TinyLM()

lm.impl("mine", device={device!r})(lambda model: {mine})
"""
TIRING = """
@lm.impl("tires")
def tires(model):
    assert model.head.weight.requires_grad  # frozen weights take a slower path in matmul
    seen = []

    def step(ids, start_pos):  # the timed requests differ only in their first tokens
        seen.extend([] if start_pos else [ids])
        lazy = len(seen) > 1 and seen[0][:, 1:].equal(seen[1][:, 1:]) and not seen[0].equal(seen[1])
        return torch.ones(len(ids), 256) if lazy else model.step(ids, start_pos)

    return step
"""
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_rounds")]


@pytest.fixture(scope="module", autouse=True)
def card(tmp_path_factory):
    with stand_in.driver(tmp_path_factory.mktemp("driver")):
        yield


def declare(project, mine, device="cpu", more=""):
    project.write("jobs/job.py", MODEL + JOB.format(mine=mine, device=device) + more)
    project.commit()


def test_it_is_swept_shown_and_compared(project):
    benchsys = InProcess(project)
    declare(project, "model.bfloat16().step", more=TIRING)
    done = benchsys.json("run", *stand_in.HERE, "--rounds", 1)
    reference, mine = (
        done.one(impl=name, status="pass")["metrics"] for name in ("reference", "mine")
    )
    assert "no longer gives the tokens" in done.one(impl="tires", status="wrong")["message"]
    assert mine["tokens_per_second"] == pytest.approx(8 * 6 / mine["seconds"])
    assert {"first_token_seconds", "later_token_seconds", "speedup"} <= mine.keys()
    weights = 4 * (256 * 64 + 64 * 64 + 65 * 192 + 65 * 256)
    assert weights / 2 < mine["peak_memory_bytes"] < reference["peak_memory_bytes"] / 2
    assert "tokens/s" in benchsys.cli("show").out

    declare(project, "lambda ids, start_pos: model.step(ids, min(start_pos, 8))")
    row = benchsys.json("compare", "HEAD~", "HEAD", "-k", "mine").one()
    assert (row["verdict"], "Each first token is right" in row["message"]) == ("broken", True)


def test_it_runs_on_a_card(project):
    declare(project, "model.step", "stand_in")
    metrics = InProcess(project).json("run", *stand_in.HERE, "--rounds", 1, "-k", "mine")
    assert metrics.one(impl="mine", status="pass")["metrics"]["peak_memory_bytes"] > 190_000
