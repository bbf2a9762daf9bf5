"""A run whose coordinator was killed does not stay `running`."""

import contextlib
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select, update

from benchsys.spec.result import Run
from benchsys.store import liveness, reading, recorder, tables, writing
from benchsys.store.database import Database

from support.project import wait_for


@pytest.fixture
def database(tmp_path):
    with contextlib.closing(Database("results.db", tmp_path)) as database:
        yield database


def begin(database, minutes=0, **sign):
    """A run that was last heard of so long ago."""
    then = datetime.now(UTC) - timedelta(minutes=minutes)
    run = Run(project="p", suite="quick", seed=1, options={"seed": 1}, started=then)
    number, options = writing.begin_run(database, run), liveness.signed(run.options)
    options["coordinator"] |= sign | {"seen": then.isoformat()}
    with database.transaction(write=True) as connection:
        kept = run.options if "earlier_release" in sign else options
        connection.execute(update(tables.Run).filter_by(id=number).values(options=kept))
    return run


@pytest.mark.parametrize(
    ("minutes", "sign", "state"),
    [
        (60, {}, "running"),
        (0, {"started": 1}, "interrupted"),  # another process has its id now
        (0, {"pid": 2**23}, "interrupted"),
        (4, {"machine": "another", "pid": 2**23}, "running"),
        (6, {"machine": "another"}, "interrupted"),
        (600, {"earlier_release": True}, "running"),
        (1500, {"earlier_release": True}, "interrupted"),
    ],
)
def test_a_run_is_running_while_its_coordinator_lives(database, minutes, sign, state):
    begin(database, minutes, **sign)
    found = reading.run(database, "p", 1)
    assert (found.state, found.options) == (state, {"seed": 1})
    begin(database)
    with database.transaction() as connection:
        assert connection.scalar(select(tables.Run.state).filter_by(id=1)) == state


def test_a_heartbeat_revives_a_run_that_was_taken_for_dead(database, tmp_path, monkeypatch):
    run = begin(database, 6, machine="another")
    begin(database)
    monkeypatch.setattr(recorder, "HEARTBEAT_SECONDS", 0)
    recording = recorder.Recorder(database, run.uid, tmp_path, {}, print)
    try:
        wait_for(lambda: reading.run(database, "p", 1).state == "running", 20)
    finally:
        recording.close("finished")
    with database.transaction() as connection:
        row = connection.execute(select(tables.Run).filter_by(id=1)).one()
    assert (row.state, row.options) == ("finished", {"seed": 1})
