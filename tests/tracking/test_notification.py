"""Each alert reaches the webhook once, through two nights at once, kills and restarts."""

import contextlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from benchsys.report.channels import channels_for
from benchsys.settings import find_project
from benchsys.store import alerts
from benchsys.store.database import Database
from benchsys.store.faults import AwayError
from benchsys.tracking import notification
from benchsys.tracking.detection import detect
from benchsys.tracking.night import Night

from support.nights import Nights
from support.project import finish

REPEAT = "you may have had this already"


@pytest.fixture
def address(request):
    on_server = getattr(request, "param", "") == "postgresql"
    return request.getfixturevalue("postgres").new_database() if on_server else "results.db"


@pytest.fixture
def nights(store_project, address):
    store_project.write("benchsys.toml", f'db = "{address}"')
    made = Nights(store_project, address)
    made.extend(a=[1.0, 1.0, "wrong"])
    yield made
    made.database.close()


@pytest.fixture
def night(store_project, hosts):
    def run(webhook=f"{hosts.url}/hook"):
        return store_project.cli("nightly", "--no-sweep", *["--webhook", webhook] * bool(webhook))

    return run


@contextlib.contextmanager
def begun(nights, address, note=print):
    """A night beside the one that the test runs as a command."""
    project = find_project(nights.project.root)
    with (
        contextlib.closing(Database(address, project.root)) as database,
        contextlib.closing(Night(project, database, note)) as night,
    ):
        database.patience = 60
        yield project, database, night


def second_night(nights, address, hosts, note):
    with begun(nights, address, note) as (project, database, night):
        night.step(lambda: detect(project, database))
        return night.notifier.notify(channels_for(project, f"{hosts.url}/hook", None))


@pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)
def test_a_second_night_waits_for_the_first(nights, night, hosts, address):
    waiting, second = threading.Event(), []
    with ThreadPoolExecutor(1) as threads:

        def meanwhile():
            hosts.on_message = waiting.set
            note = lambda text: waiting.set()  # noqa: E731
            second.append(threads.submit(second_night, nights, address, hosts, note))
            waiting.wait()

        hosts.on_message = meanwhile
        assert night().code == 1
    assert second[0].result() == notification.Notified()
    assert (len(hosts.messages), len(nights.alerts())) == (1, 1)
    assert not list(nights.project.root.glob("*-lock"))


@pytest.mark.parametrize("address", ["postgresql"], indirect=True)
def test_a_restart_while_the_webhook_answers_sends_nothing_twice(
    nights, night, hosts, address, postgres
):
    second = []
    with ThreadPoolExecutor(1) as threads:

        def meanwhile():
            hosts.on_message = lambda: None
            postgres.stop("immediate")
            postgres.start()
            second.append(threads.submit(second_night, nights, address, hosts, print))
            with contextlib.suppress(TimeoutError):
                second[0].result(timeout=1)  # it has the turn now, and would send

        hosts.on_message = meanwhile
        assert night().code == 1
    assert (second[0].result(), len(hosts.messages)) == (notification.Notified(), 1)


@pytest.mark.parametrize("address", ["postgresql"], indirect=True)
def test_a_night_that_has_lost_its_turn_edits_nothing_until_it_has_it_again(
    nights, address, postgres
):
    with begun(nights, address) as (project, database, night):
        night.step(postgres.stop)
        postgres.start()
        with pytest.raises(AwayError):
            detect(project, database)
        assert len(night.step(lambda: detect(project, database)).new) == 1


def test_a_night_that_is_killed_while_the_webhook_answers(nights, night, hosts, project):
    project.root = nights.project.root
    killed = project.start("nightly", "--no-sweep", "--webhook", f"{hosts.url}/hook")
    hosts.on_message = lambda: os.killpg(killed.pid, signal.SIGKILL)
    assert finish(killed).code == -signal.SIGKILL
    hosts.on_message = lambda: None
    assert (night().code, len(hosts.messages)) == (0, 1)
    assert alerts.load(nights.database, "default")[0].delivered == ("digest", "webhook")
    assert not list(project.root.glob(".benchsys/spool/*"))


def edit(nights, **fields):
    with alerts.editing(nights.database, "default") as editor:
        editor.put(replace(editor.alerts[1], **fields))


def test_a_message_whose_fate_nobody_knows_is_repeated_and_says_so(nights, night, hosts):
    night(webhook=None)
    edit(nights, posting="1-lost-with-its-machine")
    assert (night().code, night().code) == (1, 0)
    assert [REPEAT in message for message in hosts.messages] == [True]


@pytest.mark.parametrize(("code", "doubtful"), [(429, False), (504, True)])
def test_a_webhook_that_fails_gets_the_alert_later(nights, night, hosts, code, doubtful):
    hosts.interruptions = [("POST", code, {}, False)]
    assert [night().code for _ in range(3)] == [3, 1, 0]
    assert [REPEAT in message for message in hosts.messages] == [doubtful]


def test_a_webhook_that_is_set_later_hears_of_what_is_still_open(nights, night, hosts):
    nights.add({"a": "wrong", "b": 1.0, "c": 1.0})
    nights.add({"a": "wrong", "b": "wrong", "c": 1.0})
    nights.add({"a": "wrong", "b": "wrong", "c": "wrong"})
    assert [night(webhook=None).code for _ in range(2)] == [1, 0]
    nights.add({"a": 1.0, "b": "wrong", "c": "wrong"})
    numbers = {
        a.changes[0].benchmark.case.job: a.id for a in alerts.load(nights.database, "default")
    }
    nights.triage(numbers["b"], "acknowledged")
    assert [night().code for _ in range(2)] == [1, 0]
    (message,) = hosts.messages
    assert ("1 new alert" in message, "`c mine`" in message) == (True, True)


def test_what_an_earlier_release_sent_is_not_sent_again(nights, night, hosts):
    nights.detect()
    edit(nights, notified_at=datetime.now(UTC))
    assert (night().code, hosts.messages) == (0, [])
