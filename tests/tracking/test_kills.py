"""A child that is killed once costs a night no alert, and a run neither its node nor its cases."""

import pytest

from benchsys.cluster import scheduler
from benchsys.errors import MachineError, UnfinishedError
from benchsys.revisions.git import Repository

from support.in_process import InProcess

pytestmark = pytest.mark.usefixtures("short_rounds")
NIGHT = ("nightly", "--address", "in-process", "--suite", "quick")
JOB = """
import os, pathlib, benchsys

def die_if_told(name):
    told = pathlib.Path({folder!r}, name)
    if told.exists():
        left = told.read_text()
        told.write_text(left[1:])
        if left[:1] == "x":
            os.kill(os.getpid(), 9)

def check(output):
    return {right}

def setup():
    die_if_told("case")

benchsys.command(
    "printf seconds={seconds}\\\\\\\\npeak_memory_bytes=1",
    name="a",
    setup=setup,
    check=check,
    metrics=[benchsys.Reported("seconds"), benchsys.Reported("peak_memory_bytes")],
)
die_if_told("import")
"""


@pytest.fixture
def commit(project, tmp_path):
    def make(seconds=1, right=True):
        project.write("jobs/job.py", JOB.format(folder=str(tmp_path), seconds=seconds, right=right))
        project.commit()

    project.write("benchsys.toml", "bisect_minutes = 0")
    return make


def told(project):
    return [alert["changes"][0] for alert in InProcess(project).json(*NIGHT).document["alerts"]]


def test_a_crash_that_is_not_reproduced_hides_no_wrong_result(project, commit, tmp_path):
    project.write("benchsys.toml", "bisect_minutes = 0\nscreen_minutes = 0")
    sweep = ("run", "--address", "in-process", "--rounds", "1")
    commit()
    InProcess(project).cli(*sweep)
    commit()
    (tmp_path / "case").write_text("x")
    assert InProcess(project).json(*sweep).one()["status"] == "crash"
    commit(right=False)
    assert told(project) == []
    assert InProcess(project).cli("detect").code == 1
    (tmp_path / "case").write_text("xx")
    assert "it crashed when it was measured again" in InProcess(project).cli("confirm").out
    (alert,) = InProcess(project).json("confirm").document["alerts"]
    assert (alert["state"], alert["changes"][0]["status"]) == ("confirmed", "wrong")


def test_a_slowdown_outlasts_kills_in_the_sweep_and_in_screening(project, commit, tmp_path):
    commit()
    InProcess(project).cli("run", "--address", "in-process", "--rounds", "1")
    commit(seconds=2)
    (tmp_path / "case").write_text("x..x")  # the sweep, its confirmation, and the screening
    assert told(project) == []
    assert [change["metric"] for change in told(project)] == ["seconds"]


def test_a_killed_probe_or_import_is_repeated(project, commit, tmp_path, monkeypatch):
    probe, probed = scheduler.probe, []

    def failing_once(*arguments):
        probed.append(True)
        if len(probed) == 1:
            raise UnfinishedError("the fork server ended")
        return probe(*arguments)

    monkeypatch.setattr(scheduler, "probe", failing_once)
    commit()
    (tmp_path / "import").write_text("xx")
    assert InProcess(project).json("check").one()["status"] == "pass"


def test_git_on_a_full_disk_is_no_fault_of_a_commit(project, commit):
    commit()
    with pytest.raises(MachineError, match="No space left"):
        Repository(project.root).run("archive", "--output", "/dev/full", "HEAD")
