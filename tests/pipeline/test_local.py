"""Commands on this machine, without Ray: which nodes they take, and what they log."""

import platform
import re

import pytest

from benchsys.worker import phases

from support.in_process import InProcess
from support.library import jobs, library


@pytest.fixture
def benchsys(project):
    library(project, a=0.1)
    jobs(project, "a")
    project.commit()
    library(project, wrong=["a"], a=0.1)
    return InProcess(project)


@pytest.mark.parametrize("command", [("compare", "HEAD"), ("doctor",), ("bisect", "HEAD", "HEAD")])
def test_a_node_or_a_label_that_is_not_here_is_refused(benchsys, command):
    assert benchsys.cli(*command, "--node", "gpu7").refused("no node is called 'gpu7'")
    assert benchsys.cli(*command, "--label", "rack=1").refused("--label", "--address")


def test_this_machine_can_be_named_or_left_out(project, benchsys):
    project.write("benchsys.toml", "pools.cpu.labels.rack = '2'")  # that is about the cluster
    assert benchsys.json("compare", "HEAD", "--node", platform.node()).one()["verdict"] == "broken"
    done = benchsys.cli("compare", "HEAD", "--exclude-node", platform.node())
    assert (done.code, "no selected node" in done.err) == (3, True)


def test_verbose_tells_where_a_stalled_case_stands(project, monkeypatch):
    monkeypatch.setattr(phases, "REMINDER_SECONDS", 0.3)
    project.job("""
        job = kernel(name="neg", inputs=[Input(4)])(torch.neg)
        job.impl("stalls")(lambda x: time.sleep(60))
    """)
    done = InProcess(project).json("check", "--timeout", 1.5, "-v")
    assert done.one()["status"] == "timeout"
    for line in (
        r"still waiting for child \d+ \(Check of neg stalls float32\): run on normal input",
        r"still waiting for task \d+ \(check_point neg on ",
        r"child \d+ .*: timeout: no result after 1.5 s",
    ):
        assert re.search(rf"^\d\d:\d\d:\d\d\.\d+ .*{line}", done.err, re.MULTILINE), done.err
    assert "task" not in InProcess(project).cli("list").err
