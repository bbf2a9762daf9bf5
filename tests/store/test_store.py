"""Each test runs on SQLite and on a real PostgreSQL server."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text

from benchsys.errors import UsageError
from benchsys.spec.case import Case
from benchsys.spec.result import Attempt, Commit, Result, Run, Shrunk, Status
from benchsys.store import reading
from benchsys.store.database import Database, UnavailableError
from benchsys.store.recorder import Recorder, deliver
from benchsys.store.tables import Base
from benchsys.store.writing import Batch, begin_run, store

from support.postgres import PASSWORD

CASE = Case(
    file="jobs/a.py", job="relu", impl="mine", dtype="float32", params={"n": 3}, shapes=[[3]]
)
RESULT = Result(CASE, Status.PASS, metrics={"seconds": 0.5}, hardware="cpu A", node="one", seed=7)
NODES = {"one": {"cpu": "cpu A", "packages": {"torch": "2.13.0"}}}


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request):
    return (
        "results.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres").new_database()
    )


@pytest.fixture
def database(address, tmp_path):
    with contextlib.closing(Database(address, tmp_path)) as opened:
        yield opened


def new_run(**fields):
    return Run(**{"project": "p", "suite": "quick", "seed": 7, "options": {}} | fields)


def sweep(database, *results, nodes=NODES, **fields):
    run_id = begin_run(database, run := new_run(**fields))
    store(database, Batch(run.uid, list(results), nodes, "finished"))
    return run_id


def rows(database, query):
    with database.transaction() as connection:
        return [tuple(row) for row in connection.execute(text(query))]


def test_the_migrations_give_the_models(database):
    with database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"compare_type": True})
        assert compare_metadata(context, Base.metadata) == []


def test_a_run_and_its_result_come_back_whole(database):
    nasty = "'); DROP TABLE results; -- %s :x \U0001f600"
    result = replace(
        RESULT,
        case=replace(
            CASE, job=nasty, choices=(1, 2), known="bug", params={"b": [1, 2.5], "a": None}
        ),
        status=Status.WRONG,
        message=nasty,
        seed=2**63 - 1,
        intervals={"seconds": (0.4, 0.6)},
        samples={"seconds": [0.4, 0.5, 0.6]},
        ran=("mkl:sgemm",),
        shrunk=Shrunk("id", {"n": 1}, "small"),
        attempts=(Attempt("one", Status.WRONG, "a"), Attempt("two", Status.PASS, "")),
    )
    noon = datetime(2026, 1, 1, 12, tzinfo=timezone(timedelta(hours=5)))
    commit = Commit("a" * 40, None, nasty, noon)
    run_id = sweep(database, result, seed=2**63 - 1, started=noon, commit=commit, dirty=True)
    run = reading.run(database, "p", None)
    assert (run.id, run.started, run.commit, run.dirty, run.state) == (
        run_id,
        noon,
        commit,
        True,
        "finished",
    )
    assert run.started.utcoffset() == timedelta(0)
    assert [replace(found, id=None) for found in reading.results(database, run_id)] == [result]
    assert reading.nodes(database, run_id) == NODES


def test_storing_a_result_again_changes_nothing(database):
    begin_run(database, run := new_run())
    first = store(database, Batch(run.uid, [RESULT], NODES))
    assert (
        store(database, Batch(run.uid, [replace(RESULT, metrics={"seconds": 9.0})], NODES)) == first
    )
    assert rows(database, "SELECT value FROM measurements") == [(0.5,)]


def test_a_series_outlives_hosts_and_versions_but_no_change_of_the_case(database):
    sweep(database, RESULT)
    upgraded = {"two": {"cpu": "cpu A", "packages": {"torch": "2.14.0"}}}
    sweep(
        database, replace(RESULT, node="two", case=replace(CASE, file="moved.py")), nodes=upgraded
    )
    assert rows(database, "SELECT metric, unit, direction FROM series") == [
        ("seconds", "s", "lower")
    ]
    changes = {
        "version": "2",
        "impl": "b",
        "params": {},
        "shapes": [[4]],
        "dtype": "float16",
        "threads": 2,
        "timer": "cuda-graph",
    }
    for name, value in changes.items():
        sweep(database, replace(RESULT, case=replace(CASE, **{name: value})))
    sweep(database, replace(RESULT, hardware="cpu B"))
    sweep(database, RESULT, project="other")
    assert rows(database, "SELECT count(*) FROM series") == [(len(changes) + 3,)]


@pytest.mark.parametrize("declared_late", [False, True])
def test_a_rename_keeps_the_history(database, declared_late):
    renamed = replace(CASE, job="rectifier")
    sweep(database, RESULT)
    sweep(database, replace(RESULT, case=renamed if declared_late else CASE))
    sweep(database, replace(RESULT, case=replace(renamed, former_names=("relu",))))
    sweep(database, RESULT)  # an old checkout
    assert rows(database, "SELECT job FROM benchmarks") == [("rectifier",)]
    assert rows(database, "SELECT count(*) FROM measurements GROUP BY series_id") == [(4,)]


def test_four_writers_can_start_on_an_empty_database(address, tmp_path):
    results = [replace(RESULT, case=replace(CASE, params={"n": n})) for n in range(50)]

    def write(order):
        with contextlib.closing(Database(address, tmp_path)) as database:
            return len(reading.results(database, sweep(database, *results[::order])))

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(write, [1, -1, 1, -1])) == [50] * 4


def test_a_newer_schema_is_refused(database, address, tmp_path):
    with database.transaction(write=True) as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UsageError, match=r"'9999', which is newer .* upgrade benchsys"):
        Database(address, tmp_path)


def test_results_that_outlast_an_outage_are_stored_by_the_next_run(postgres, tmp_path):
    with contextlib.closing(Database(postgres.new_database(), tmp_path)) as database:
        run_id, warnings = begin_run(database, run := new_run()), []
        postgres.stop()
        try:
            recorder = Recorder(database, run.uid, tmp_path / "spool", NODES, warnings.append)
            recorder.add(RESULT)
            recorder.close("finished")
            with pytest.raises(UnavailableError, match="wait in"):
                recorder.wait(0)
        finally:
            postgres.start()
        with contextlib.closing(Database("another.db", tmp_path)) as another:
            deliver(another, tmp_path / "spool")
        deliver(database, tmp_path / "spool")
        assert [replace(r, id=None) for r in reading.results(database, run_id)] == [RESULT]
        assert reading.run(database, "p", run_id).state == "finished"
    assert PASSWORD not in warnings[0]
    assert not any((tmp_path / "spool").iterdir())


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://me:hunter2@127.0.0.1:{port}/db", "password authentication failed"),
        ("postgres://me@127.0.0.1:{port}/db?password=hunter2", "password authentication failed"),
        ("postgresql://me:hunter2@127.0.0.1:port/db", "cannot be read"),
        ("postgresql:/me:hunter2@127.0.0.1/db", "cannot be read"),
        ("postgresql://me:x@hunter2@127.0.0.1/db", "%40"),
        ("mysql://me:hunter2@127.0.0.1/db", "neither SQLite nor PostgreSQL"),
        ("sqlite://", "names no file"),
        ("text.db", "not a database"),
        ("text.db/inside.db", "cannot use the database"),
    ],
)
def test_an_unusable_address_is_refused_without_its_password(postgres, tmp_path, url, cause):
    (tmp_path / "text.db").write_text("these are my notes, and they must survive" * 9)
    with pytest.raises(UsageError, match=cause) as raised:
        Database(url.format(port=postgres.port), tmp_path)
    assert "hunter2" not in str(raised.value)
