"""The files that `init` writes, executed from a push to a posted verdict."""

import shutil

import pytest

from support import gitlab_ci
from support.github_actions import Actions
from support.in_process import in_this_process
from support.project import Project
from support.runners import build_wheel

JOB = """
import benchsys
import mylib

benchsys.benchmark(mylib.total, name="total", check=lambda total: total == 6)
"""
RIGHT, WRONG = "def total():\n    return 6\n", "def total():\n    return 7\n"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))


def codes(ran):
    return {name: done.code for name, done in ran.items()}


@pytest.mark.slow
def test_github_posts_a_verdict_for_a_project_without_packaging(project, hosts, wheel):
    project.write("pyproject.toml", "[tool.ruff]\nline-length = 100\n")
    project.write("jobs/job.py", JOB)
    project.write("mylib.py", RIGHT)
    in_this_process(project.root, ["init", "--gpu", "--requirement", wheel])
    project.commit()
    project.git("switch", "-qc", "feature")
    project.write("mylib.py", WRONG)
    head = project.commit()
    ran = Actions(project, hosts).pull_request("feature", repository="a fork")
    assert codes(ran) == {"benchsys": 1, "after benchsys": 0}, ran
    assert "1 broken" in hosts.ours[0]
    assert [(s["sha"], s["context"], s["state"]) for s in hosts.statuses] == [
        (head, "benchsys", "failure")
    ]


@pytest.mark.slow
def test_gitlab_posts_a_verdict_for_a_package_in_a_folder(project, hosts, wheel):
    inner = Project(project.root / "my $lib")
    inner.write("setup.py", "import setuptools, yaml\nsetuptools.setup(name='mylib', version='1')")
    shutil.copy(wheel, inner.root)
    inner.write("jobs/job.py", JOB + "import importlib.metadata as m; m.version('mylib')\n")
    inner.write("src/mylib.py", RIGHT)
    project.commit()
    in_this_process(inner.root, ["init", "--ci", "gitlab", "--requirement", wheel.name])
    base = project.commit()
    project.git("switch", "-qc", "feature")
    inner.write("src/mylib.py", WRONG)
    head = project.commit()
    ran = gitlab_ci.run_pipeline(project, hosts, gitlab_ci.merge_request(base), "writer")
    assert codes(ran) == {"benchsys": 1, "benchsys-comment": 0}, ran
    assert "1 broken" in hosts.ours[0]
    assert [(s["sha"], s["state"], s["pipeline_id"]) for s in hosts.statuses] == [
        (head, "failed", "9")
    ]


OURS = ["benchsys", "benchsys-comment", "benchsys-gpu", "benchsys-gpu-comment"]
BRANCHES_ONLY = "workflow: {rules: [{if: $CI_COMMIT_BRANCH}]}"


@pytest.mark.parametrize(
    ("own", "pipeline", "jobs"),
    [
        ("", gitlab_ci.merge_request(), [*OURS, "unit"]),
        ("", gitlab_ci.merge_request(source="6"), ["benchsys", "unit"]),
        ("", gitlab_ci.push("feature"), []),
        ("", gitlab_ci.push("feature", is_open=False), ["unit"]),
        ("", gitlab_ci.push("develop", protected=True), ["unit"]),
        ("", {"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_TAG": "v1"}, ["unit"]),
        ("", {"CI_PIPELINE_SOURCE": "schedule"}, ["benchsys-nightly", "unit"]),
        (BRANCHES_ONLY, gitlab_ci.merge_request(), []),
        (BRANCHES_ONLY, gitlab_ci.push("feature"), [*OURS, "unit"]),
    ],
)
def test_one_gitlab_pipeline_holds_our_jobs_and_the_projects(store_project, own, pipeline, jobs):
    store_project.ok("init", "--ci", "gitlab", "--gpu", "--nightly")
    with (store_project.root / ".gitlab-ci.yml").open("a") as file:
        file.write(f"unit: {{script: [pytest]}}\n{own}\n")
    assert list(gitlab_ci.jobs_of(gitlab_ci.configuration(store_project.root), pipeline)) == jobs


def test_init_says_what_it_left_for_the_user(store_project):
    theirs = store_project.write(".gitlab-ci.yml", "include: [.gitlab/benchsys.yml]\n")
    store_project.write("pyproject.toml", "[project]\nname = 'flat'\n")
    said = store_project.cli("init", "--nightly").out
    assert "include:\n  - local: .gitlab/benchsys-nightly.yml\n\n" in said
    assert theirs.read_text() == "include: [.gitlab/benchsys.yml]\n"
    assert "[tool.setuptools]" in said
    store_project.write("src/flat.py", "")
    assert "[tool.setuptools]" not in store_project.cli("init").out
