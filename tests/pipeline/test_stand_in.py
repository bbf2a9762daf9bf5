"""The whole pipeline on an accelerator that the product has never heard of."""

import os
from unittest import mock

import pytest

from benchsys.devices.device import CardState
from benchsys.devices.registry import DEVICES

from support import stand_in
from support.cluster import Cluster
from support.in_process import InProcess
from support.project import Project
from support.stand_in import HERE

KERNEL = """
from stand_in_runtime import fail_an_assert, work

@kernel(inputs=[Input(32, 32, grad=True)] * 2)
def product(a, b):
    return a @ b

def on_card(name, **options):
    return product.impl(name, device="stand_in", **options)
"""
FAULTS = """
product.impl("host")(torch.mm)
on_card("stock")(torch.mm)
on_card("asserts")(lambda a, b: (a @ b, fail_an_assert())[0])
on_card("after_the_fault")(torch.mm)
on_card("collects")(lambda a, b: (__import__("gc").collect(), a @ b)[1])
on_card("greedy")(lambda a, b: a.new_empty(1 << 28))
on_card("unwritten")(lambda a, b: a @ b + torch.empty_like(a))
on_card("on_the_host")(lambda a, b: (a @ b).cpu())
on_card("mixes")(lambda a, b: a @ b + torch.zeros(32, 32))
"""
MODEL = """
def data():
    x = torch.randn(96, 4)
    return torch.utils.data.TensorDataset(x, x.argmax(1))

@model(data=data, metrics=["accuracy"], loss=F.cross_entropy, device="stand_in", workers=0)
def net():
    return torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))

net.impl("same_on_card", device="stand_in")(lambda network: network)
net.impl("same_on_host")(lambda network: network)
net.impl("flipped_on_host")(lambda network: lambda x: network(x).flip(1))
"""


@pytest.fixture(scope="module", autouse=True)
def users(tmp_path_factory):
    with stand_in.driver(tmp_path_factory.mktemp("driver")) as record:
        yield record


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("checked"))
    project.job(KERNEL + FAULTS + MODEL)
    return InProcess(project).json("check")


@pytest.mark.parametrize(
    ("impl", "status", "words"),
    [
        ("host", "pass", ""),
        ("stock", "pass", ""),
        ("asserts", "error", "device-side assert"),
        ("after_the_fault", "pass", ""),
        ("greedy", "error", "out of memory"),
        ("unwritten", "wrong", "got nan"),
        ("on_the_host", "wrong", "is on cpu, not on stand_in"),
        ("mixes", "error", "both on the card and on the host"),
    ],
)
def test_faults_on_the_card_are_told_apart_and_spare_the_others(checked, impl, status, words):
    result = checked.one(impl=impl)
    assert (result["status"], words in result["message"]) == (status, True), result["message"]
    assert (result["hardware"] == "Stand-in 1000") == (impl != "host")


@pytest.mark.parametrize("impl", ["stock", "collects"])
def test_memory_is_the_cards_own_whenever_earlier_garbage_is_freed(checked, impl):
    assert checked.one(impl=impl)["metrics"]["peak_memory_bytes"] == 4 * 32 * 32


def test_a_cpu_variant_is_judged_though_the_reference_is_declared_for_a_card(checked):
    statuses = {r["impl"]: r["status"] for r in checked.results if r["job"] == "net"}
    assert statuses == {
        "reference": "pass",
        "same_on_card": "pass",
        "same_on_host": "pass",
        "flipped_on_host": "wrong",
    }
    on_host, on_card = checked.one(impl="same_on_host"), checked.one(impl="same_on_card")
    assert on_host["metrics"]["loss"] == pytest.approx(on_card["metrics"]["loss"])
    assert on_host["notes"] == ["the reference ran on the CPU, and not on stand_in"]
    assert on_card["notes"] == []


def test_a_job_file_may_use_the_card_when_it_is_imported(project):
    project.job(
        KERNEL + "if os.environ['STAND_IN_VISIBLE']:\n    work(0.001)\non_card('stock')(torch.mm)"
    )
    done = InProcess(project).json("check", "-v")
    assert (done.one()["status"], "since that uses stand_in" in done.err) == ("pass", True)


def test_a_hidden_card_is_not_used(project):
    project.job(KERNEL + "on_card('stock')(torch.mm)")
    project.env["STAND_IN_VISIBLE"] = ""
    done = InProcess(project).json("check")
    assert (done.code, done.one()["message"]) == (3, "no node has a stand-in card")


def test_a_sweep_on_ray_times_the_cards_work_and_stores_it(project, users):
    project.job(
        KERNEL
        + MODEL
        + "on_card('stock')(torch.mm)\non_card('slow')(lambda a, b: (work(0.004), a @ b)[1])"
    )
    before = len(list(users.iterdir()))
    done = project.json("run", "--rounds", 3, "-k", "stand_in", "-v")
    assert done.code == 0, done
    slow = done.one(impl="slow")["metrics"]
    assert slow["seconds"] > 0.004 > done.one(impl="stock")["metrics"]["seconds"]
    assert slow["backward_seconds"] > 0
    limit = done.one(impl="slow")["roofline"]["forward"]  # in the card's own, simulated time
    assert limit["peak"] == pytest.approx(2 * 128**3 / (5e-6 + 4 * 128**2 / 100e9), rel=0.01)
    assert len(done.one(impl="same_on_card")["samples"]["speedup"]) == 3
    assert InProcess(project).json("show").one(impl="slow") == done.one(impl="slow")
    assert slow["end_to_end_seconds"] > 0.004 and slow["backward_end_to_end_seconds"] > 0
    assert len(list(users.iterdir())) - before == 1
    assert "task 2: child " in done.err  # a Ray worker's own log


def test_a_comparison_sees_more_work_on_the_card(project):
    def declare(seconds):
        project.job(f"""
            from stand_in_runtime import work
            job = kernel(name="neg", inputs=[Input(4)])(torch.neg)
            job.impl("mine", device="stand_in")(lambda x: (work({seconds}), -x)[1])
        """)

    declare(0.002)
    project.commit()
    declare(0.004)
    done = InProcess(project).json("compare", "HEAD", "--threshold", "20%")
    assert (done.code, done.one(metric="seconds")["verdict"]) == (1, "slower"), done
    assert done.one(metric="seconds")["ratio"] == pytest.approx(2, rel=0.2)


def test_ray_reserves_a_card_for_each_use_and_a_killed_supervisor_is_replaced(project, tmp_path):
    variables = {"STAND_IN_RESOURCE": "GPU", "STAND_IN_CARDS": "2"}
    cluster = Cluster(tmp_path, variables)
    project.env |= cluster.env | variables
    project.job(f"""
        @kernel(inputs=lambda n: [Input(n)], grid={{"n": range(1, 7)}}, cpu_oracle=True)
        def neg(x):
            return -x

        @neg.impl("mine", device="stand_in")
        def mine(x):
            print(os.environ["STAND_IN_VISIBLE"])
            if len(x) == 3 and not os.path.exists(mark := {str(tmp_path / "killed")!r}):
                open(mark, "w").close()
                pid = os.getpid()
                while not pathlib.Path(f"/proc/{{pid}}/cmdline").read_text().startswith("ray::"):
                    stat = pathlib.Path(f"/proc/{{pid}}/stat").read_text()
                    pid = int(stat.split(") ")[1].split()[1])
                os.kill(pid, 9)
            return -x
    """)
    try:
        cluster.add("gpu", {"CUDA_VISIBLE_DEVICES": "1"}, num_cpus=2, num_gpus=1)
        done = project.json("run", "--rounds", 1, "-v")
    finally:
        cluster.close()
    assert [r["status"] for r in done.results] == ["pass"] * 6, done
    assert (tmp_path / "killed").exists()
    assert {line for r in done.results for line in r["log"].split()} == {
        DEVICES["stand_in"].card_of(1)
    }


def test_a_call_that_launches_nothing_has_a_time_all_the_same(project):
    project.job("""
        job = kernel(name="transposed", inputs=[Input(2, 3)])(torch.t)
        job.impl("view", device="stand_in")(torch.t)
    """)
    result = InProcess(project).json("run", *HERE, "--rounds", 2).one()
    assert 0 < result["intervals"]["seconds"][0] <= result["metrics"]["seconds"]


def test_a_round_in_which_another_process_came_to_the_card_is_discarded(project):
    project.job(KERNEL + "on_card('stock')(torch.mm)")
    ours_and_another = iter([1, 2])
    device = DEVICES["stand_in"]
    with mock.patch.object(device, "state", lambda card: CardState(next(ours_and_another, 1))):
        result = InProcess(project).json("run", *HERE, "--rounds", 3).one()
    assert len(result["samples"]["seconds"]) == 3
    assert result["notes"] == ["1 round discarded: another process was using the stand-in card"]


def test_a_case_gets_no_time_on_a_card_that_stays_shared(project, users):
    project.job(KERNEL + "on_card('stock')(torch.mm)")
    (resident := users / str(os.getpid())).touch()
    result = InProcess(project).json("run", *HERE).one()
    resident.unlink()
    assert (result["status"], "seconds" in result["metrics"]) == ("pass", False)
    assert result["notes"][-1].startswith("4 rounds discarded")


def test_the_causes_are_kernels(project):
    project.job("""
        from stand_in_runtime import work
        job = kernel(name="neg", inputs=[Input(4)], dtypes=["float32"])(torch.neg)
        job.impl("plain", device="stand_in")(torch.neg)
        job.impl("busy", device="stand_in")(lambda x: (work(0.02), -x)[1])
    """)
    done = InProcess(project).json("profile", "busy", "--against", "plain")
    for found in done.document["profiles"]:
        first = found["causes"][0]
        assert (first["kind"], first["name"]) == ("kernel", "stand_in_kernel")
        assert first["line"].startswith("stand_in_runtime.py:")  # which launches it
    assert {found["metric"] for found in done.document["profiles"]} == {
        "seconds",
        "end_to_end_seconds",
    }
