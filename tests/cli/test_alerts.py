"""Triage and notification, on histories that cannot be measured again."""

import json

import pytest
from click.testing import CliRunner

from benchsys.cli.main import main

from support.nights import Nights
from support.project import Finished

NASTY = "<!channel> `@here` [x](y) & <b>"


@pytest.fixture
def cli(project, hosts, monkeypatch):
    monkeypatch.chdir(project.root)

    def run(*arguments, webhook=f"{hosts.url}/hook"):
        done = CliRunner().invoke(
            main, arguments, env={"BENCHSYS_WEBHOOK": webhook}, catch_exceptions=False
        )
        return Finished(done.exit_code, done.stdout, done.stderr)

    return run


@pytest.fixture
def nights(project):
    made = Nights(project)
    made.extend(**{NASTY: [1.0] * 20 + [1.5] * 3, "b": [2.0] * 20 + [2.4] * 3})
    yield made
    made.database.close()


def test_weak_evidence_waits_and_strong_evidence_is_sent_once(cli, nights, hosts, project):
    assert (cli("nightly", "--no-sweep").code, hosts.messages) == (0, [])
    assert "unconfirmed" in cli("alerts").out
    nights.extend(**{NASTY: [1.5] * 5, "b": [2.4] * 5})
    assert cli("nightly", "--no-sweep").code == 1
    (message,) = hosts.messages
    assert "1 new alert" in message
    assert "+50.0%, worse, unconfirmed" in message
    assert "`&lt;!channel&gt; '@here' [x](y) &amp; &lt;b&gt; mine`" in message
    assert f"`` {NASTY} mine on cpu ``" in (project.root / ".benchsys/digest.md").read_text()
    assert (cli("nightly", "--no-sweep").code, len(hosts.messages)) == (0, 1)
    assert "Still open" in (project.root / ".benchsys/digest.md").read_text()


def test_a_failed_delivery_is_tried_again_on_that_channel_alone(cli, nights, hosts, project):
    nights.extend(**{NASTY: [1.5] * 5, "b": [2.4] * 5})
    assert cli("detect").code == 1
    hosts.interruptions = [("POST", 500, {}, False)]
    failed = cli("notify")
    assert (failed.code, hosts.messages) == (3, [])
    assert "500" in failed.err
    assert "/hook" not in failed.err + failed.out
    assert "1 new alert" in (project.root / ".benchsys/digest.md").read_text()
    assert "nothing to send" in cli("notify", webhook=None).out
    assert (cli("notify").code, cli("notify").code, len(hosts.messages)) == (0, 0, 1)
    assert "no new alert" in (project.root / ".benchsys/digest.md").read_text()


def test_triage_with_notes(cli, nights, hosts):
    cli("detect")
    assert cli("alerts", "ack", "1", "--note", "[bold]mine[/] '); --").code == 0
    assert "[bold]mine[/] '); --" in cli("alerts").out
    assert cli("alerts", "ignore", "1", "9").refused("no alert 9")
    assert cli("alerts", "note", "1").refused("--note")
    assert cli("alerts", "note", "1", "--note", "x" * 10_001).refused("10,000")
    cli("alerts", "ignore", "1")
    nights.extend(**{NASTY: [1.5] * 5, "b": [2.4] * 5})
    assert (cli("nightly", "--no-sweep").code, hosts.messages) == (0, [])
    assert "no open alert" in cli("alerts").out
    cli("alerts", "reopen", "1")
    (alert,) = json.loads(cli("alerts", "--state", "open", "--json").out)["alerts"]
    assert [event["state"] for event in alert["events"]] == ["acknowledged", "ignored", "open"]


def test_imported_throughput_alerts_on_a_drop_and_not_on_a_speed_up(cli, project, hosts):
    rows = [
        f"{job},{night:07d}a,2026-01-{night:02d},{value},ops/s"
        for night in range(1, 29)
        for job, value in (
            ("drops", 80 if night > 18 else 100),
            ("gains", 150 if night > 9 else 100),
        )
    ]
    project.write("old.csv", "\n".join(["job,commit,time,value,unit", *rows]))
    assert cli("import", "old.csv").code == 0
    (alert,) = json.loads(cli("nightly", "--no-sweep", "--json").out)["alerts"]
    assert [change["job"] for change in alert["changes"]] == ["drops"]
    assert "it was imported" in hosts.messages[0]


def test_a_bad_webhook_is_refused_before_the_sweep(cli):
    assert cli("nightly", "--webhook", "hooks.invalid/secret").refused("https://")
