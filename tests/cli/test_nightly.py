"""Nights on a real repository, with real measurements."""

import pytest

from benchsys.store import alerts

from support.in_process import InProcess
from support.library import jobs, library
from support.nights import Nights
from support.project import Project

pytestmark = pytest.mark.usefixtures("short_rounds")
HERE = ("--address", "in-process")
CASE = {"dtype": "float32", "shapes": [[4]]}


@pytest.fixture(scope="module")
def hardware(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("hardware"))
    library(project, a=0)
    jobs(project, "a")
    return InProcess(project).json("check").one()["hardware"]


@pytest.fixture
def history(project):
    """Commit 3 slows a, 4 and 5 do not import, 7 breaks b, and 9 slows c."""
    jobs(project, "a", "b", "c")
    commits = []
    for number in range(11):
        times = {"a": 1.5 if number >= 3 else 1, "b": 1, "c": 1.3 if number >= 9 else 1}
        prelude = "def (" if number in (4, 5) else f"NUMBER = {number}"
        library(project, wrong=["b"] * (number >= 7), prelude=prelude, **times)
        commits.append(project.commit(f"commit {number}"))
    return commits


def test_two_nights_name_every_culprit_once(project, history, hosts):
    project.env["BENCHSYS_WEBHOOK"] = f"{hosts.url}/hook"
    first = InProcess(project).json("run", *HERE, "--commits", history[0])
    assert (first.code, {row["commit"] for row in first.results}) == (0, {history[0]})

    project.write("benchsys.toml", "bisect_minutes = 0.001")
    (project.root / ".git/info/exclude").write_text("benchsys.toml")
    done = project.json("nightly", "--suite", "quick")
    (alert,) = done.document["alerts"]
    assert (done.code, alert["state"], alert["culprit"]) == (1, "confirmed", None), done
    assert [change["job"] for change in alert["changes"]] == ["b", "a", "c"]
    assert alert["skipped_commits"] == [history[5]]

    project.write("benchsys.toml", "")
    done = InProcess(project).cli("nightly", "--no-sweep")
    assert history[5][:10] not in done.err.split("bisecting")[1]  # it goes on where it stopped
    found = InProcess(project).json("alerts").document["alerts"]
    named = [([c["job"] for c in a["changes"]], a["culprit_subject"]) for a in found]
    assert named == [(["b"], "commit 7"), (["a"], "commit 3"), (["c"], "commit 9")], done
    assert len(hosts.messages) == 1

    library(project, a=1, b=1, c=1.3)
    project.commit("repairs")
    assert InProcess(project).cli("nightly", *HERE, "--suite", "quick").code == 0
    left = InProcess(project).json("alerts").document["alerts"]
    assert [alert["culprit_subject"] for alert in left] == ["commit 9"]
    assert len(hosts.messages) == 1


def test_a_commit_that_breaks_every_import_is_named(project, hosts):
    jobs(project, "a")
    library(project, a=0.1)
    project.commit()
    night = ("nightly", *HERE, "--suite", "quick")
    InProcess(project).cli(*night)
    project.commit()
    project.write("mylib.py", "def (")
    project.commit("a typo")
    project.commit()
    done = InProcess(project).json(*night, "--webhook", f"{hosts.url}/hook")
    assert [alert["culprit_subject"] for alert in done.document["alerts"]] == ["a typo"], done
    assert (done.code, len(hosts.messages)) == (1, 1)


def test_a_second_cause_that_is_seen_late_is_sent_too(project, hosts, hardware):
    jobs(project, "a", "b")
    commits = []
    for number in range(3):
        library(project, wrong=["a"] * (number > 0), a=1, b=2 if number > 1 else 1)
        commits.append(project.commit(f"commit {number}"))
    nights = Nights(project)

    def night():
        found = InProcess(project).json("nightly", "--no-sweep", "--webhook", f"{hosts.url}/hook")
        return [alert["culprit_subject"] for alert in found.document["alerts"]]

    for sha, values in [(commits[0], {"a": 1e-3, "b": 1e-3})] * 10 + [
        (commits[2], {"a": "wrong", "b": 2e-3})
    ]:
        nights.add(values, sha, hardware=hardware, case=CASE)
    assert night() == ["commit 1"]
    for _ in range(3):
        nights.add({"a": "wrong", "b": 2e-3}, commits[2], hardware=hardware, case=CASE)
    assert (night(), len(hosts.messages)) == (["commit 2"], 2)
    nights.database.close()


def test_what_does_not_reproduce_notifies_nobody(project, hosts, hardware):
    jobs(project, "a", "b")
    library(project, a=1, b=1)
    commits = [project.commit() for _ in range(16)]
    nights = Nights(project)
    for night, sha in enumerate(commits):
        values = {"a": 2e-3 if night >= 8 else 1e-3, "b": "wrong" if night == 15 else 1e-3}
        nights.add(values, sha, hardware=hardware, case=CASE)
    done = InProcess(project).cli("nightly", "--no-sweep", "--webhook", f"{hosts.url}/hook")
    assert (done.code, hosts.messages) == (0, []), done
    assert [state for state, _ in nights.alerts()] == ["not reproduced"] * 2
    nights.database.close()


def test_an_upgrade_is_sent_as_unconfirmed(project, hosts):
    sha, nights = project.commit(), Nights(project)
    for night in range(20):
        packages = {"torch": "2.13" if night >= 12 else "2.12"}
        nights.add(dict.fromkeys("abc", 2.0 if night >= 12 else 1.0), sha, packages=packages)
    assert (
        InProcess(project).cli("nightly", "--no-sweep", "--webhook", f"{hosts.url}/hook").code == 1
    )
    (message,) = hosts.messages
    assert all(words in message for words in ("1 new alert", "unconfirmed", "torch 2.12 to 2.13"))
    assert len(alerts.load(nights.database, "default")[0].changes) == 3
    nights.database.close()


def test_bisect_gives_a_range_where_commits_do_not_build(project):
    project.write("benchsys.toml", 'build = "test ! -e unbuildable"')
    jobs(project, "a")
    commits = []
    for number in range(6):
        library(project, wrong=["a"] * (number >= 3), a=1)
        marker = project.write("unbuildable", "")
        if number not in (2, 3):
            marker.unlink()
        commits.append(project.commit())
    done = InProcess(project).json("bisect", commits[0])
    (found,) = done.results
    assert (done.code, found["culprit"]) == (1, None)
    assert (found["last_good"], found["first_bad"]) == (commits[1], commits[4])
    assert InProcess(project).cli("bisect", "HEAD", commits[0]).refused("no ancestor")


def test_a_backfill_lends_the_jobs_skips_what_does_not_build_and_resumes(project):
    project.write("benchsys.toml", 'build = "test ! -e unbuildable"')
    library(project, a=0.1)
    commits = [project.commit(), project.commit()]
    project.write("unbuildable", "")
    commits.append(project.commit())
    (project.root / "unbuildable").unlink()
    jobs(project, "a")
    commits.append(project.commit())
    done = InProcess(project).json("run", *HERE, "--commits", "HEAD~3..HEAD", "--rounds", "1")
    assert [(row["commit"], row["status"]) for row in done.results] == [
        (commits[1], "pass"),
        (commits[3], "pass"),
    ]
    assert "the build failed" in done.document["skipped"][commits[2]]
    again = InProcess(project).cli("run", *HERE, "--commits", "HEAD~3..HEAD", "--every", "2")
    assert (again.code, again.out.count("already stored")) == (0, 2)
    assert (
        InProcess(project).cli("run", "--commits", "HEAD..HEAD~").refused("older one comes first")
    )
