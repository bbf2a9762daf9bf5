"""A decision on an alert, or a message about it, hides nothing that is found afterwards."""

from dataclasses import replace

import numpy as np
import pytest

from benchsys.spec.alert import Standing
from benchsys.spec.result import Commit
from benchsys.store import alerts
from benchsys.tracking import culprits

from support.nights import Nights

GOOD, BAD = 8, 6


@pytest.fixture
def nights(store_project):
    made = Nights(store_project)
    yield made
    made.database.close()


def imported(nights, hardware="cpu", **after):
    """Each job takes 1 s, and from the first bad commit on has its value in `after`."""
    noise = np.exp(0.001 * np.random.default_rng(nights.count).normal(size=GOOD + BAD))
    for place in range(GOOD + BAD):
        commit = Commit(f"{place:040x}", None, None, None)
        jobs = {job: 1.0 if place < GOOD else value for job, value in after.items()}
        jobs = {job: v if isinstance(v, str) else v * noise[place] for job, v in jobs.items()}
        nights.add(
            jobs, commit, hardware=hardware, kind="import", suite=None, options={"of": [*after]}
        )


@pytest.fixture
def small(nights):
    imported(nights, a=1.05)
    assert nights.alerts() == [("open", ["a"])]


def test_other_hardware_does_not_join_an_ignored_alert(nights, small, store_project):
    store_project.cli("alerts", "ignore", "1")
    assert store_project.cli("detect").code == 0
    imported(nights, "gpu", a=3.0, b="wrong")
    assert store_project.cli("detect").code == 1
    assert store_project.cli("detect").code == 0
    assert nights.alerts() == [("ignored", ["a"]), ("open", ["a", "b"])]


@pytest.mark.parametrize(
    ("state", "hardware", "job", "after"),
    [
        ("acknowledged", "cpu", "b", "wrong"),
        ("acknowledged", "gpu", "a", 1.05),
        ("ignored", "cpu", "b", 1.05),
        ("fixed", "gpu", "a", 1.05),
    ],
)
def test_what_was_not_decided_on_is_new(nights, small, state, hardware, job, after):
    nights.triage(1, state)
    imported(nights, hardware, **{job: after})
    assert [alert.id for alert in nights.detect().new] == [2]
    assert nights.alerts() == [(state, ["a"]), ("open", [job])]


@pytest.mark.parametrize(
    ("state", "later"),
    [("ignored", [3.0] * 8), ("fixed", [3.0] * 8), ("acknowledged", np.linspace(1.05, 1.6, 25))],
)
def test_a_series_that_gets_much_worse_is_new(nights, state, later):
    nights.extend(a=[1.0] * 20 + [1.05] * 3)
    nights.detect()
    nights.triage(1, state)
    nights.extend(a=[1.05])
    assert nights.alerts() == [(state, ["a"])]
    nights.extend(a=later)
    assert nights.alerts() == nights.alerts() == [(state, ["a"]), ("open", ["a"])]


@pytest.mark.parametrize("state", ["ignored", "acknowledged"])
def test_a_time_out_that_turns_into_a_wrong_result_is_new(nights, state):
    nights.extend(a=[1.0, 1.0, "timeout"])
    nights.detect()
    nights.triage(1, state)
    nights.extend(a=["timeout"])
    assert nights.detect().new == []
    nights.extend(a=["wrong"])
    assert [alert.ranked[0].status for alert in nights.detect().new] == ["wrong"]
    assert nights.alerts() == [(state, ["a"]), ("open", ["a"])]


def test_an_open_alert_that_gets_graver_is_listed_again(nights, small):
    imported(nights, "gpu", a=1.05)
    assert nights.detect().new == []
    imported(nights, b="wrong")
    assert [alert.id for alert in nights.detect().new] == [1]


def test_a_graver_change_is_sent_although_its_commit_was(nights, small, store_project):
    def sent():
        nights.detect()
        return [alert["id"] for alert in store_project.json("notify").document["alerts"]]

    assert sent() == [1]
    imported(nights, "gpu", a=1.05)
    assert sent() == []
    imported(nights, "tpu", a=3.0)
    assert (sent(), sent()) == ([2], [])


@pytest.mark.parametrize(("after", "merged"), [(1.06, True), (3.0, False), ("wrong", False)])
def test_bisection_merges_only_what_an_ignored_alert_covers(nights, small, after, merged):
    nights.triage(1, "ignored")
    imported(nights, b=after)
    nights.detect()
    with alerts.editing(nights.database, "default") as editor:
        for alert in list(editor.alerts.values()):
            located = tuple(replace(c, standing=Standing.LOCATED) for c in alert.changes)
            editor.put(replace(alert, culprit=alert.first_bad).with_changes(located))
        assert culprits._merged(editor, editor.alerts[2]).id == (1 if merged else 2)
