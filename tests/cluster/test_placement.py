import io
import zipfile

import pytest

from benchsys.cluster.nodes import Node, Placement, oddities
from benchsys.cluster.pool import Member
from benchsys.errors import UsageError
from benchsys.revisions import shipping


def node(name, cards=(), mkl=True, refusals=(), ray=None, **packages):
    facts = {
        "cpu": "x",
        "cores": 4,
        "mkl": mkl,
        "gpus": [{"id": f"GPU-{i}", "name": n, "device": "cuda"} for i, n in enumerate(cards)],
        "packages": {"torch": "2.13.0+cpu", "benchsys": "1+abc"} | packages,
    }
    member = Member(id=name, name=name, cpus=4, cards={} if ray is None else {"cuda": ray})
    return Node(member, name, facts, {"cuda": list(refusals)})


def placed(*nodes):
    return {
        hardware: [n.name for n in found] for hardware, found in Placement().classes(nodes).items()
    }


def test_cpu_cases_prefer_mkl_nodes_without_a_gpu():
    arm, mkl, gpu = node("arm", mkl=False), node("mkl"), node("gpu", ["H100"])
    assert placed(arm, mkl, gpu) == {("cpu", "x"): ["mkl"], ("cuda", "H100"): ["gpu"]}
    assert placed(arm, gpu)["cpu", "x"] == ["gpu"]
    assert placed(arm) == {("cpu", "x"): ["arm"]}


def test_odd_nodes_are_named():
    nodes = [
        node("a"),
        node("b", torch="2.13.0+cu130"),
        node("old", torch="2.9.1"),
        node("mixed", ["A", "B"], benchsys="1+def"),
    ]
    assert [text.split()[:3] for text in oddities(nodes)] == [
        ["mixed", "has", "GPUs"],
        ["mixed", "has", "benchsys"],
        ["old", "has", "torch"],
    ]
    assert list(placed(*nodes)) == [("cpu", "x")]


@pytest.mark.parametrize(
    ("cards", "refusals", "ray", "slots", "warnings"),
    [
        (["H100"], ["GPU 1 is lost"], None, 1, ["on a, GPU 1 is lost"]),
        (["H100"], ["GPU 1 is lost"], 1, 1, ["on a, GPU 1 is lost"]),
        (["H100"], ["GPU 1 is lost"], 2, 0, ["GPU 1 is lost", "CUDA_VISIBLE_DEVICES=GPU-0"]),
        (["H100"], [], 4, 0, ["Ray would hand out 4 GPUs and only 1 can be used"]),
        ([], ["no library"], 1, 0, ["on a, no library"]),
        ([], ["no library"], 0, 0, ["on a, no library"]),
        ([], [], 1, 1, []),  # Ray's logical GPU
    ],
)
def test_ray_is_never_left_to_choose_a_refused_card(cards, refusals, ray, slots, warnings):
    one = node("a", cards, refusals=refusals, ray=ray)
    assert one.cards.get("cuda", 0) == slots
    assert {device for device, _ in placed(one)} == ({"cpu", "cuda"} if slots else {"cpu"})
    for wanted, warning in zip(warnings, oddities([one]), strict=True):
        assert wanted in warning and warning in Placement().why_none("cuda", [one])


def test_a_shipment_depends_on_content_alone_and_leaves_out_the_store(project):
    for name in (
        "a.py",
        "results.db",
        "results.db-journal",
        "env/pyvenv.cfg",
        "env/big.py",
        ".env",
    ):
        project.write(name, "text")

    def pack():
        return shipping.archive(
            shipping.project_entries(project.root, project.root), [str(project.root / "results.db")]
        )

    first = pack()
    assert zipfile.ZipFile(io.BytesIO(first.archive)).namelist() == ["a.py"]
    project.write("a.py", "text")
    assert pack().digest == first.digest
    project.write("a.py", "changed")
    assert pack().digest != first.digest


def test_too_much_to_ship_is_refused_unread(project):
    with (project.root / "weights.bin").open("wb") as sparse:
        sparse.truncate(10**11)
    with pytest.raises(UsageError, match=r"exceeds 200 MB.*weights\.bin"):
        shipping.archive(shipping.project_entries(project.root, project.root), [])
