"""Posting, against a server that enforces the hosts' paging, size and rate limits."""

import json
import time
from dataclasses import replace

import pytest
from click.testing import CliRunner

from benchsys.cli.main import main
from benchsys.report import saved
from benchsys.report.hosts import api
from benchsys.report.hosts.publishing import Publication, find_host
from benchsys.settings import Settings

from support.comparisons import broken, comparison, timed
from support.hosts import BOT

HEAD = "b" * 40
SLOWER, SAME = timed("neg", "slower", 1.1), timed("neg", "same", 1.0)


@pytest.fixture(params=["github", "gitlab"])
def environment(request, hosts, tmp_path):
    return hosts.github(tmp_path, HEAD) if request.param == "github" else hosts.gitlab(HEAD)


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(api.time, "sleep", (waited := []).append)
    return waited


def post(environment, *rows):
    publication = Publication(comparison(*rows), Settings(), "benchsys")
    warnings = []
    return publication.post(find_host(environment), warnings.append), " ".join(warnings)


def test_one_comment_is_created_at_the_first_finding_and_then_updated(hosts, environment):
    post(environment, SAME)
    assert hosts.ours == []
    post(environment, SLOWER)
    assert "1 slower" in hosts.ours[0]
    post(environment, SAME)
    assert len(hosts.ours) == 1
    assert "slower" not in hosts.ours[0]
    assert [status["state"] == "success" for status in hosts.statuses] == [True, False, True]
    assert {status["sha"] for status in hosts.statuses} == {HEAD}


def test_our_comment_is_found_on_any_page_and_nobody_elses_is_edited(hosts, environment):
    for number in range(430):
        hosts.add_comment("<!-- benchsys --> forged", system=number % 3 == 0 and number < 400)
        if number == 215:
            hosts.add_comment("<!-- benchsys -->\nold", BOT)
    post(environment, SLOWER)
    assert len(hosts.ours) == 1
    assert "1 slower" in hosts.ours[0]
    assert sum("forged" in comment["body"] for comment in hosts.comments) == 430


def test_a_huge_comparison_fits_every_limit(hosts, tmp_path):
    environment = hosts.github(tmp_path, HEAD)
    rows = [broken(f"job{n}", "off " * 500) for n in range(2500)]
    assert post(environment, *rows) == (True, "")
    assert "more rows did not fit" in hosts.ours[0]
    (tmp_path / "summary.md").write_text("earlier\n")
    Publication(comparison(*rows), Settings(), "benchsys").write_summary(
        find_host(environment), print
    )
    assert 1_000_000 < (tmp_path / "summary.md").stat().st_size <= 1 << 20


@pytest.mark.parametrize(
    ("code", "headers", "least", "most"),
    [
        (403, {"retry-after": 7, "x-ratelimit-remaining": 0, "x-ratelimit-reset": 2**32}, 7, 7),
        (403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": "soon"}, 90, 102),
        (429, {}, 60, 60),
    ],
)
def test_rate_limits_are_obeyed(hosts, environment, waits, code, headers, least, most):
    headers = {k: int(time.time()) + 100 if v == "soon" else v for k, v in headers.items()}
    hosts.interruptions = [("POST", code, headers, False)]
    assert post(environment, SLOWER) == (True, "")
    assert len(hosts.ours) == len(waits) == 1
    assert least <= waits[0] <= most


def test_retries_are_bounded(hosts, environment, waits):
    hosts.interruptions = [("GET", 429, {"retry-after": 1}, False)] * 50
    delivered, warning = post(environment, SLOWER)
    assert (delivered, len(waits), len(hosts.statuses)) == (False, api.ATTEMPTS - 1, 1)
    assert "429" in warning


@pytest.mark.parametrize("effect", [False, True])
def test_a_lost_reply_never_gives_two_comments(hosts, environment, effect):
    hosts.interruptions = [("POST", 502, {}, effect)]
    assert post(environment, SLOWER) == (True, "")
    assert len(hosts.ours) == 1


def test_gitlab_takes_the_status_beside_a_job_of_any_usual_name(hosts):
    hosts.jobs += ["benchsys/gpu"]
    far = Settings(dashboard="https://example.invalid/" + "x" * 250)
    for name in ("benchsys", "benchsys/gpu"):
        publication = Publication(replace(comparison(SLOWER), id=1), far, name)
        assert publication.post(find_host(hosts.gitlab(HEAD, CI_PIPELINE_ID="9")), print)
    assert len({status["name"] for status in hosts.statuses}) == 2


def test_a_branch_pipeline_asks_for_its_target_and_never_guesses(hosts):
    hosts.target, hosts.labels = "release", ["accept-slowdown"]
    job = hosts.gitlab(HEAD, "", CI_MERGE_REQUEST_IID="", CI_OPEN_MERGE_REQUESTS="o/r!7,o/s!8")
    host = find_host(job)
    assert (host.number, host.targets, host.labels) == (7, ["remotes/origin/release"], hosts.labels)
    with pytest.raises(api.HostError, match="merge_request_event"):
        find_host(job | {"CI_JOB_TOKEN": "of a GitLab that does not allow this"})


@pytest.mark.parametrize(("branch", "number"), [("a/pr-3-b/pr-7-0f", 7), ("unforeseen", 0)])
def test_a_merge_queue_gets_a_status_and_no_comment(hosts, tmp_path, branch, number):
    hosts.head = "d" * 40
    group = {"head_sha": HEAD, "base_sha": "a" * 40, "head_ref": f"gh-readonly-queue/{branch}"}
    job = hosts.github(tmp_path, HEAD, event={"merge_group": group})
    host = find_host(job)
    assert (host.number, host.fork_point, host.current().head) == (number, "a" * 40, HEAD)
    assert post(job, SLOWER) == (True, "")
    assert (hosts.ours, [(s["sha"], s["state"]) for s in hosts.statuses]) == (
        [],
        [(HEAD, "failure")],
    )


def test_a_forks_token_is_no_failure(hosts, tmp_path):
    delivered, warning = post(hosts.github(tmp_path, HEAD, token="reader"), SLOWER)
    assert delivered
    assert "--post" in warning


@pytest.fixture
def follow_up(hosts, tmp_path, monkeypatch):
    """Posts a report as the trusted workflow does, after `edit` has tampered with it."""
    monkeypatch.chdir(tmp_path)
    environment = hosts.github(tmp_path, HEAD, event={"workflow_run": {"head_sha": HEAD}})

    def run(edit=lambda report: None):
        saved.write(path := tmp_path / "report.json", saved.Saved(1, 7, HEAD, comparison(SLOWER)))
        edit(report := json.loads(path.read_text()))
        path.write_text(json.dumps(report))
        return CliRunner().invoke(main, ["pr", "--post", str(path)], env=environment)

    return run


def test_only_the_hosts_label_accepts_a_slowdown(hosts, follow_up):
    done = follow_up(lambda report: report["comparison"]["rows"][0].update(excuse="accepted"))
    assert (done.exit_code, hosts.statuses[-1]["state"]) == (1, "failure")
    hosts.labels = ["accept-slowdown"]
    assert (follow_up().exit_code, hosts.statuses[-1]["state"]) == (0, "success")
    assert "Slower, and accepted" in hosts.ours[0]


def test_a_report_cannot_reach_another_commit_or_pull_request(hosts, follow_up):
    assert follow_up(lambda report: report.update(head="c" * 40)).exit_code == 2
    assert hosts.statuses == []
    hosts.head = "d" * 40
    assert "not that pull request's head" in follow_up().stderr
    assert hosts.ours == []


def test_without_a_token_a_saved_report_gives_a_warning_and_its_own_exit_code(
    hosts, environment, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    saved.write(tmp_path / "report.json", saved.Saved(1, 7, HEAD, comparison(SAME)))
    environment |= {"GITHUB_TOKEN": "", "GH_TOKEN": "", "GITLAB_TOKEN": ""}
    done = CliRunner().invoke(main, ["pr", "--post", "report.json"], env=environment)
    assert (done.exit_code, hosts.requests) == (0, [])
    assert "want of a token" in done.stderr


def test_a_missing_report_sets_a_status_that_is_no_success(hosts, environment, tmp_path):
    done = CliRunner().invoke(main, ["pr", "--post", str(tmp_path / "none.json")], env=environment)
    (status,) = hosts.statuses
    assert (done.exit_code, status["sha"]) == (2, HEAD)
    assert status["state"] in ("error", "failed")


@pytest.mark.parametrize(
    "edit",
    [
        lambda report: report.update(pull_request="7/../../1"),
        lambda report: report.update(schema_version=2),
        lambda report: report["comparison"]["rows"][0].update(verdict="@all"),
        lambda report: report["comparison"]["rows"][0].update(ratio=float("nan")),
        lambda report: report["comparison"]["rows"][0].update(base=None, head=None),
        lambda report: report["comparison"]["head"]["options"].update(overrides=3),
        lambda report: report["comparison"].update(nodes={"head": {"a": {"cpu": []}}}),
        lambda report: report["comparison"]["rows"][0]["head"].update(
            specs={"seconds": {"unit": "| @all [a](b)"}}
        ),
        lambda report: report.update(padding="x" * saved.MAX_BYTES),
    ],
)
def test_a_malformed_report_is_refused(hosts, follow_up, edit):
    done = follow_up(edit)
    assert (done.exit_code, hosts.requests) == (2, [])
    assert "report.json" in done.stderr
