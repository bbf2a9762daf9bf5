"""The rounds on a claimed card, with a script in the place of the driver's tool."""

import threading

import pytest

from benchsys.spec.case import Case
from benchsys.worker.forks import close_shared_server
from benchsys.worker.kernels import run_kernels
from benchsys.worker.messages import Effort, Point, Task, TaskSettings, Workspace
from benchsys.worker.tasks import perform


@pytest.fixture(scope="module", autouse=True)
def fork_server():
    yield
    close_shared_server()


@pytest.mark.parametrize(
    ("intrusions", "rounds", "note"), [(0, 3, ""), (1, 3, "1 round"), (99, 0, "4 rounds")]
)
def test_a_round_that_shared_the_card_is_discarded(project, monkeypatch, intrusions, rounds, note):
    tool = project.write(
        "bin/nvidia-smi",
        f"""\
        #!/bin/sh
        echo "$@" >> {project.root}/asked
        calls=$(wc -l < {project.root}/asked)
        if [ $((calls % 2)) = 0 ]; then echo 111; [ $calls -gt {2 * intrusions} ] || echo 222; fi
    """,
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent), prepend=":")
    project.job("""
        job = kernel(name="neg", inputs=[Input(4)])(torch.neg)
        job.impl("a")(lambda x: -x * (os.environ["CUDA_VISIBLE_DEVICES"] == "5"))
    """)
    case = Case(file="jobs/job.py", job="neg", impl="a", dtype="float32", baseline="a")
    settings = TaskSettings(workspace=Workspace(root=str(project.root)), effort=Effort(3, 0.001))
    events = []
    perform(
        Task(run_kernels, [Point((case,))], settings, gpu=True),
        ["5"],
        bytes,
        events.append,
        threading.Event(),
    )
    (result,) = events[-1].value
    assert (result.status, len(result.samples.get("seconds", []))) == ("pass", rounds)
    assert " ".join(result.notes).startswith(note)
    assert bool(result.notes) == bool(intrusions)
    assert "--id=5" in (project.root / "asked").read_text()
