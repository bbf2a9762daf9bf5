import functools
import os
import shutil
import subprocess

import pytest
import yaml

from benchsys.report.diagnosis import advice
from benchsys.spec.comparison import Verdict
from benchsys.spec.diagnosis import Diagnosis, Trial
from benchsys.spec.request import Request

from support.in_process import InProcess
from support.project import Project


def test_init_writes_a_job_that_runs_and_replaces_nothing(tmp_path):
    project = Project(tmp_path / 'a "quoted" é name')
    assert project.cli("init", "--gpu").code == 0
    results = project.json("check").results
    assert {row["status"] for row in results if row["device"] == "cpu"} == {"pass"}
    assert {row["impl"] for row in results if row["device"] == "cuda"} == {
        "torch_cuda",
        "mine_cuda",
    }
    workflow = project.write(".github/workflows/benchsys-pr.yml", "mine")
    assert "wrote .github/workflows/benchsys-nightly.yml" in project.cli("init", "--nightly").out
    assert workflow.read_text() == "mine"


def test_the_github_workflows_pass_actionlint(project):
    if not shutil.which("actionlint"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("actionlint is not installed")
    project.commit()
    inner = Project(project.root / "bench marks")
    requirement = "benchsys @ https://a.invalid/b.whl"
    assert inner.cli("init", "--nightly", "--gpu", "--requirement", requirement).code == 0
    assert len(list(project.root.glob(".github/workflows/*.yml"))) == 4
    project.write(".github/actionlint.yaml", "self-hosted-runner: {labels: [gpu]}")
    done = subprocess.run(["actionlint"], cwd=project.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_no_workflow_hands_a_secret_to_a_forks_code(project):
    project.cli("init")
    project.cli("init", "--ci", "gitlab", "--nightly")
    text = (project.root / ".github/workflows/benchsys-pr.yml").read_text()
    measuring = yaml.safe_load(text)
    assert (list(measuring[True]), measuring["permissions"]) == (
        ["pull_request", "merge_group"],
        {"contents": "read"},
    )
    assert "secrets." not in text
    assert "token" not in text.lower()
    posting = yaml.safe_load((project.root / ".github/workflows/benchsys-comment.yml").read_text())
    assert "ref" not in posting["jobs"]["post"]["steps"][0]["with"]
    gitlab = yaml.safe_load((project.root / ".gitlab/benchsys.yml").read_text())
    assert "environment" not in gitlab["benchsys"]
    assert "SOURCE_PROJECT_ID ==" in gitlab["benchsys-comment"]["rules"][0]["if"]
    assert yaml.safe_load((project.root / ".gitlab/benchsys-nightly.yml").read_text())


def test_doctor_measures_injected_slowdowns(project, monkeypatch):
    """The ends of its ladder: on a busy machine each rung between takes up to 44 rounds."""
    ends = functools.partial(Request, overrides={"extra": [0, 20]})
    monkeypatch.setattr("benchsys.pipeline.doctor.Request", ends)
    (node,) = InProcess(project).json("doctor").document["nodes"]
    largest = max(
        (t for t in node["trials"] if t["workload"] == "compute"), key=lambda t: t["injected"]
    )
    assert largest["verdict"] == "slower"
    assert node["resolution"] <= largest["injected"]
    assert node["advice"]


def test_the_resolution_lies_above_every_miss_and_false_alarm():
    def diagnosis(identical, **conditions):
        found = {0: identical, 0.01: "slower", 0.02: "inconclusive", 0.03: "slower", 0.1: "slower"}
        trials = [Trial("compute", k, Verdict(v), 1.03, None, None, 7) for k, v in found.items()]
        quiet = {"busy": 0, "stolen": 0, "governor": None, "boost": None, "hyper_threads": False}
        return Diagnosis("node", "cpu", trials, quiet | conditions)

    assert (diagnosis("same").resolution(), diagnosis("slower").resolution()) == (0.03, 0.1)
    said = " ".join(advice(diagnosis("same", busy=0.5, governor="powersave"), 0.02))
    assert all(words in said for words in ("threshold=0.03", "50%", "powersave"))
