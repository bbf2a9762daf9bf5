"""Where the oracle of a card's case runs, and that its verdicts are those of the CPU."""

import pytest

from support import stand_in
from support.in_process import InProcess
from support.project import Project

JOBS = """
import fcntl

def card_is_claimed():
    card = os.environ["STAND_IN_NAME"] + "-0"
    with open(os.path.join(os.environ["BENCHSYS_CLAIMS"], f"gpu-{card}")) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False

def declare(name, function, *inputs, mine=None, **options):
    def oracle(*tensors):
        with open(f"{name}.log", "a") as log:
            print(tensors[0].device.type, tensors[0].dtype, file=log)
        return function(*tensors)

    job = kernel(name=name, inputs=inputs, **options)(oracle)
    job.impl("mine", device="stand_in")(mine or function)
    return job

def attention(q, k):
    ahead = torch.ones(6, 6, dtype=torch.bool, device=q.device).triu(1)
    return F.layer_norm(q @ k.T, [6]).masked_fill(ahead, -torch.inf).softmax(-1)

for name, options in (("attention", {}), ("kept_on_cpu", {"cpu_oracle": True})):
    job = declare(name, attention, *[Input(6, 8, grad=True)] * 2, **options)
    job.impl("unmasked", device="stand_in")(lambda q, k: F.layer_norm(q @ k.T, [6]).softmax(-1))
    job.impl("host")(attention)

TABLE, add_1 = torch.arange(8.0), lambda x: x + 1
declare("factory", lambda x: x * torch.arange(8), Input(8), mine=lambda x: x * TABLE.to(x.device))
declare("host_table", lambda x: x * TABLE, Input(8), mine=lambda x: x * TABLE.to(x.device))
declare("missing", lambda x: x + 0 * torch.special.zeta(x * 0 + 2, 1), Input(8), mine=torch.clone)
declare("greedy", lambda x: x + x.new_empty(1 if x.is_cpu else 1 << 27).dim(), Input(8), mine=add_1)
declare("loops", lambda x: torch.stack([2 * y for y in x]), Input(300), mine=lambda x: 2 * x)
declare("faulty", lambda x: x.view(3), Input(8))
"""


@pytest.fixture(scope="module", autouse=True)
def _driver(tmp_path_factory):
    with stand_in.driver(tmp_path_factory.mktemp("driver")):
        yield


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("oracles"))
    project.write("benchsys.toml", "reference_cache_gb = 0")
    project.job(JOBS)
    on_card = InProcess(project).json("check", "--seed", 1, "-k", "stand_in")
    on_card.places = {
        log.stem: set(log.read_text().splitlines()) for log in project.root.glob("*.log")
    }
    return on_card, InProcess(project).json("check", "--seed", 1, "-k", "attention and host")


def test_it_runs_in_float64_on_the_card_and_allows_what_the_cpu_does(checked):
    on_card, on_host = checked
    assert on_card.places["attention"] == on_card.places["factory"] == {"stand_in torch.float64"}
    assert on_card.one(job="attention", impl="unmasked")["status"] == "wrong"
    ours, theirs = on_card.one(job="attention", impl="mine"), on_host.one()
    on_both = [step for step in theirs["tried"] if "2^31" not in step]
    assert (ours["status"], ours["tried"]) == ("pass", on_both)
    assert ours["power"] == pytest.approx(theirs["power"], 1e-3)


def test_a_job_can_keep_its_oracle_on_the_cpu(checked):
    assert checked[0].places["kept_on_cpu"] == {"cpu torch.float64"}
    assert checked[0].one(job="kept_on_cpu", impl="mine", status="pass")["notes"] == []


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ("host_table", "both on the card and on the host"),
        ("missing", "special_zeta is not implemented"),
        ("greedy", "out of memory"),
        ("loops", "it loops over small tensors"),
    ],
)
def test_the_cpu_takes_over_with_every_kind_of_input_and_the_cause_is_noted(checked, job, cause):
    result = checked[0].one(job=job, status="pass")
    (note,) = result["notes"]
    assert note.startswith("the oracle ran on the CPU: ") and cause in note
    assert result["tried"] == checked[0].one(job="factory")["tried"]


def test_an_oracles_own_error_is_reported_as_before(checked):
    result = checked[0].one(job="faulty", status="error")
    assert result["message"].startswith("no reference to judge by: RuntimeError: shape")


def test_no_card_is_held_while_the_oracle_runs_on_the_cpu(project):
    project.write("benchsys.toml", "reference_cache_gb = 0")
    project.job(
        JOBS.partition("def declare")[0]
        + """
@kernel(inputs=[Input(8)], cpu_oracle=True)
def neg(x):
    assert not card_is_claimed() and not os.environ["STAND_IN_VISIBLE"]
    return -x

neg.impl("mine", device="stand_in")(lambda x: -x if card_is_claimed() else x)
"""
    )
    result = InProcess(project).json("check").one()
    assert result["status"] == "pass", result["message"]


def test_a_large_point_is_screened_on_the_card(project):
    project.job("""
        job = kernel(name="squares", inputs=[Input(1025, 4096)])(lambda x: x * x)
        job.impl("right", device="stand_in")(torch.square)

        @job.impl("last_element", device="stand_in")
        def last_element(x):
            y = x * x
            y[-1, -1] += 1
            return y
    """)
    done = InProcess(project).json("check")
    assert {r["impl"]: r["status"] for r in done.results} == {
        "right": "pass",
        "last_element": "wrong",
    }
    assert not any("CPU" in note for result in done.results for note in result["notes"])
