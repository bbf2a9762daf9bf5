"""The whole command, from a repository to a host."""

import sqlite3

import pytest

from support.in_process import InProcess
from support.library import jobs, library

pytestmark = pytest.mark.usefixtures("short_rounds")


@pytest.fixture
def pushed(project):
    """A slowdown, a second push that changes nothing, and a main that has since got slower too."""
    library(project, a=1)
    jobs(project, "a")
    fork = project.commit()
    library(project, a=2)
    tip = project.commit("on main")
    project.git("checkout", "-qb", "feature", fork)
    library(project, a=1.5)
    project.commit("first push")
    return fork, tip, project.commit("second push")


def test_a_slowdown_is_posted_and_stays_outside_the_history(project, hosts, pushed, tmp_path):
    fork, tip, head = pushed
    project.write("benchsys.toml", 'dashboard = "https://example.invalid/b/"')
    project.env |= hosts.github(tmp_path, head, tip)
    done = project.cli("pr")
    assert done.code == 1, done
    assert hosts.ours == [done.out] == [(tmp_path / "summary.md").read_text()]
    assert f"benchsys compare {fork[:12]} {head[:12]}" in done.out
    assert "https://example.invalid/b/comparisons/1" in done.out
    assert [(s["sha"], s["state"], s["description"]) for s in hosts.statuses] == [
        (head, "failure", "1 slower")
    ]
    InProcess(project).cli("detect")
    with sqlite3.connect(project.root / ".benchsys/results.db") as store:
        assert store.execute("SELECT count(ordinal), max(pull_request) FROM runs").fetchone() == (
            0,
            "7",
        )


def test_when_posting_fails_the_report_is_printed_and_can_be_posted_later(project, hosts, pushed):
    fork, _, head = pushed
    labelled = {
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": fork,
        "CI_MERGE_REQUEST_LABELS": "a,accept-slowdown",
    }
    project.env |= hosts.gitlab(head, **labelled)
    hosts.interruptions = [("GET", 404, {}, False)] * 2
    done = InProcess(project).cli("pr")
    assert (done.code, hosts.ours) == (3, [])
    assert "1 accepted" in done.out
    assert "posting failed" in done.err

    before = len(hosts.requests)
    assert (
        "1 slower"
        in InProcess(project).cli("pr", "--post", ".benchsys/report.json", "--dry-run").out
    )
    assert len(hosts.requests) == before
    hosts.labels = ["accept-slowdown"]
    assert InProcess(project).cli("pr", "--post", ".benchsys/report.json").code == 0
    assert hosts.ours == [done.out]


def test_it_is_refused_outside_a_pull_request_or_beside_secrets(project, hosts, tmp_path):
    assert InProcess(project).cli("pr").refused("--dry-run --base")
    project.env |= hosts.github(tmp_path, "a", event={"ref": "refs/heads/main"})
    assert InProcess(project).cli("pr").refused("no pull request")
    fork = {"pull_request": {"head": {"repo": {"id": 2}}, "base": {"repo": {"id": 1}}}}
    project.env |= hosts.github(tmp_path, "a", event=fork)
    project.env["GITHUB_EVENT_NAME"] = "pull_request_target"
    assert InProcess(project).cli("pr").refused("secrets")
