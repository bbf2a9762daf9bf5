"""The whole pipeline on an accelerator that the product has never heard of."""

import os

import pytest

from support.in_process import InProcess, plugged_in
from support.project import REPOSITORY, Project

HERE = ("--address", "in-process")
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
    """The driver's record of the processes that have started on the card."""
    home = tmp_path_factory.mktemp("driver")
    with plugged_in("stand_in_device", REPOSITORY / "tests/stand_in", STAND_IN_HOME=str(home)):
        (home / "users/stand-in-0").mkdir(parents=True)
        yield home / "users/stand-in-0"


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


def test_memory_is_the_cards_own(checked):
    assert checked.one(impl="stock")["metrics"]["peak_memory_bytes"] == 4 * 32 * 32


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


@pytest.mark.slow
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
    assert len(done.one(impl="same_on_card")["samples"]["speedup"]) == 3
    assert InProcess(project).json("show").one(impl="slow") == done.one(impl="slow")
    # Four cases are each checked once and timed three times. The oracle needs no card.
    assert len(list(users.iterdir())) - before == 4 * (1 + 3)
    assert "task 2: child " in done.err  # a Ray worker's own log


@pytest.mark.slow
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
    assert (done.code, done.one()["verdict"]) == (1, "slower"), done
    assert done.one()["ratio"] == pytest.approx(2, rel=0.2)


def test_a_call_that_launches_nothing_has_a_time_all_the_same(project):
    project.job("""
        job = kernel(name="transposed", inputs=[Input(2, 3)])(torch.t)
        job.impl("view", device="stand_in")(torch.t)
    """)
    result = InProcess(project).json("run", *HERE, "--rounds", 2).one()
    assert 0 < result["intervals"]["seconds"][0] <= result["metrics"]["seconds"]


def test_a_round_in_which_another_process_came_to_the_card_is_discarded(project, users):
    """The second process on the card, which is the first that is timed, has company."""
    first = len(list(users.iterdir()))
    project.job(f"""
        import threading
        users = pathlib.Path({str(users)!r})

        @kernel(name="neg", inputs=[Input(4)])(torch.neg).impl("mine", device="stand_in")
        def mine(x):
            if len(list(users.iterdir())) == {first} + 2:
                (company := threading.Thread(target=time.sleep, args=[60])).start()
                (users / str(company.native_id)).touch()  # an id that ends with this process
            return -x
    """)
    result = InProcess(project).json("run", *HERE, "--rounds", 3).one()
    assert len(result["samples"]["seconds"]) == 3
    assert result["notes"] == ["1 round discarded: another process was using the stand-in card"]


@pytest.mark.slow
def test_a_case_gets_no_time_on_a_card_that_stays_shared(project, users):
    project.job(KERNEL + "on_card('stock')(torch.mm)")
    (resident := users / str(os.getpid())).touch()
    result = InProcess(project).json("run", *HERE).one()
    resident.unlink()
    assert (result["status"], "seconds" in result["metrics"]) == ("pass", False)
    assert result["notes"][-1].startswith("4 rounds discarded")
