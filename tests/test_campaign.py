"""A short fault campaign, and the proof that its invariants can fail."""

from copy import deepcopy

import pytest
from sqlalchemy import text

from support import postgres
from support.campaign import invariants
from support.campaign.episodes import campaign
from support.campaign.lane import Lane

FAULTS = {
    "coordinator killed": 2,
    "worker killed": 2,
    "child killed": 3,
    "node frozen": 2,
    "database restarted": 4,
    "file size limited": 3,
    "files edited": 4,
}
SWEPT = "SELECT min(id) FROM results"
pytestmark = pytest.mark.skipif(not postgres.binaries(), reason="PostgreSQL is not installed")


@pytest.fixture(scope="module")
def lane(tmp_path_factory):
    with Lane(tmp_path_factory.mktemp("campaign"), 1, FAULTS, gap=25, postgres=True) as lane:
        campaign(lane)
        yield lane


def test_nothing_is_lost_doubled_or_stored_under_the_wrong_commit(lane):
    assert list(lane.violations) == []
    assert lane.hits.total() == sum(FAULTS.values())
    assert all(vars(lane.evidence).values())


@pytest.mark.parametrize(
    ("tampering", "invariant"),
    [
        (f"DELETE FROM results WHERE id = ({SWEPT})", "result lost"),
        ("UPDATE measurements SET value = value + 1", "result lost"),
        ("DELETE FROM verdicts", "result lost"),
        (
            "INSERT INTO results SELECT id + 9999, run_id, benchmark_id, environment_id, 'again', "
            "hardware, status, known, message, duration, stored_at, details "
            f"FROM results WHERE id = ({SWEPT})",
            "result doubled",
        ),
        (
            "INSERT INTO comparisons (purpose, base_run_id, head_run_id) "
            "SELECT purpose, base_run_id, head_run_id FROM comparisons LIMIT 1",
            "result doubled",
        ),
        ("UPDATE runs SET commit_id = (SELECT max(id) FROM commits) WHERE id = 1", "wrong commit"),
        (f"UPDATE results SET status = 'wrong' WHERE id = ({SWEPT})", "wrong commit"),
    ],
)
def test_a_store_that_is_tampered_with_breaks_an_invariant(lane, tampering, invariant):
    with lane.store() as connection, connection.begin_nested() as undo:
        connection.execute(text("UPDATE changes SET verdict_id = NULL"))
        connection.execute(text(tampering))
        assert invariant in dict(invariants.broken(connection, deepcopy(lane.evidence)))
        undo.rollback()


@pytest.mark.parametrize(("times", "invariant"), [(0, "alert lost"), (2, "alert sent twice")])
def test_a_message_that_is_dropped_or_repeated_breaks_one(lane, times, invariant):
    evidence = deepcopy(lane.evidence)
    evidence.messages *= times
    with lane.store() as connection:
        assert [*dict(invariants.broken(connection, evidence))] == [invariant]
