"""What is asked of NVIDIA's driver, with a script in the place of its tool."""

import pytest

from benchsys.devices.registry import DEVICES

from support.in_process import InProcess

CUDA = DEVICES["cuda"]


@pytest.fixture
def driver(project, monkeypatch):
    tool = project.write(
        "bin/nvidia-smi",
        """\
        #!/bin/sh
        case "$1 $2" in
          --query-gpu=index,*) printf '0, GPU-aa, NVIDIA H100\\n1, GPU-bb, NVIDIA H100\\n';;
          --query-gpu=driver_version*) printf '580.1\\n580.1\\n';;
          "--query-compute-apps=pid --id=1") printf '111\\n222\\n';;
        esac
    """,
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(("visible", "ids"), [("", "01"), ("1", "1"), ("GPU-aa", "0"), ("-1", "")])
def test_the_visible_cards_are_listed(driver, monkeypatch, visible, ids):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert CUDA.cards() == [(card, "NVIDIA H100") for card in ids]


def test_a_cards_users_and_the_drivers_version(driver):
    assert [CUDA.state(card).processes for card in "01"] == [0, 2]
    assert CUDA.versions()["nvidia-driver"] == "580.1"


def test_a_cpu_variant_of_a_cuda_model_is_judged_without_a_card(project):
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    project.job("""
        def data():
            return torch.utils.data.TensorDataset(torch.randn(64, 4), torch.zeros(64).long())

        job = model(name="net", data=data, device="cuda")(lambda: torch.nn.Linear(4, 4))
        job.impl("same")(lambda network: network)
        job.impl("negated")(lambda network: lambda x: -network(x))
    """)
    statuses = {r["impl"]: r["status"] for r in InProcess(project).json("check").results}
    assert statuses == {"reference": "skipped", "same": "pass", "negated": "wrong"}
