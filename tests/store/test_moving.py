"""A whole store out and in again, between SQLite and a real PostgreSQL server."""

import json
from datetime import UTC, datetime

import pytest
from alembic import command
from sqlalchemy import create_engine, text

from benchsys.store import reading
from benchsys.store.database import migrations, parse

from support.exchange import pick
from support.stores import NASTY, RESULT, fill, sweep


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request):
    sqlite = request.param == "sqlite"
    return "other.db" if sqlite else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def filled(store_project):
    with store_project.store() as database:
        fill(database, "theirs")
    return store_project


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_a_store_moves_there_and_back_with_nothing_lost(filled, address, ending):
    store_project, original = filled, filled.tables()
    assert all(original.values()), "a table has no rows in support.stores.fill"
    store_project.ok("export", "-o", f"a.{ending}")
    assert (
        "'default'; the runs belong to theirs"
        in store_project.ok("import", f"a.{ending}", "--db", address).out
    )
    assert "already imported" in store_project.ok("import", f"a.{ending}", "--db", address).out
    assert store_project.tables(address) == original
    store_project.ok("export", "-o", f"b.{ending}", "--db", address)
    store_project.ok("import", f"b.{ending}", "--db", "back.db")
    assert store_project.tables("back.db") == original
    with store_project.store(address) as database:
        fill(database, "later")  # every sequence is past the copied ids


def test_a_store_merges_into_one_that_has_rows(filled, address):
    store_project = filled
    with store_project.store(address) as database:
        fill(database, "unrelated")
        fill(database, "theirs", first_day=5)
    store_project.file("a.jsonl", store_project.ok("export", "--format", "jsonl").out)
    store_project.ok("import", "a.jsonl", "--db", address)
    merged = store_project.tables(address)
    store_project.ok("import", "a.jsonl", "--db", address)
    assert store_project.tables(address) == merged
    counts = {name: len(rows) for name, rows in merged.items()}
    assert (counts["series"], counts["alert_events"], counts["environments"]) == (4, 6, 1)
    alerts = "SELECT culprit_sha, job, metric, ratio FROM v_alerts WHERE project = 'theirs'"
    assert sorted(store_project.query(alerts, address)) == [
        ("01" * 20, "relu", "seconds", 2),
        ("06" * 20, "relu", "seconds", 2),
    ]
    verdicts = "SELECT base_sha, job, verdict FROM v_comparisons WHERE project = 'theirs'"
    assert sorted(store_project.query(verdicts, address)) == [
        ("00" * 20, "relu", "slower"),
        ("05" * 20, "relu", "slower"),
    ]


def test_merged_histories_of_another_project_are_ordered_without_this_git(store_project):
    store_project.write("README", "another repository")
    store_project.commit()
    for address, day in (("a.db", 0), ("b.db", 5)):
        with store_project.store(address) as database:
            fill(database, "theirs", day)
            with database.transaction(write=True) as connection:
                connection.execute(text(f"UPDATE commits SET position = id + {day}"))
    store_project.ok("export", "-o", "a.jsonl", "--db", "a.db")
    store_project.ok("import", "a.jsonl", "--db", "b.db")
    ordinals = "SELECT ordinal FROM runs WHERE kind = 'sweep' ORDER BY started_at"
    assert store_project.query(ordinals, "b.db") == [(0,), (1,), (2,), (3,)]


def edited(lines, table, **changes):
    rows = map(json.loads, lines)
    return [json.dumps(row | changes if row.get("table") == table else row) for row in rows]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda lines: lines[:-1], ["cut short", "0 rows of 1"]),
        (lambda lines: [*lines[:-1], lines[-1][:20]], ["line ", "cut short"]),
        (lambda lines: edited(lines, "measurements", value="fast"), ["measurements.value"]),
        (lambda lines: edited(lines, "results", details="{"), ["results.details"]),
        (lambda lines: edited(lines, "results", run_id=99), ["results cannot be stored"]),
        (lambda lines: [lines[0].replace('"note"', '"mood"'), *lines[1:]], ["upgrade benchsys"]),
    ],
)
def test_a_damaged_export_stores_nothing(filled, address, damage, words):
    lines = filled.ok("export", "--format", "jsonl").out.splitlines()
    filled.file("a.jsonl", "\n".join(damage(lines)))
    assert filled.cli("import", "a.jsonl", "--db", address).refused("a.jsonl", *words)
    assert not any(filled.tables(address).values())


def test_a_truncated_parquet_file_is_refused(filled):
    filled.ok("export", "-o", "a.parquet")
    filled.file("a.parquet", (filled.root / "a.parquet").read_bytes()[:-100])
    assert filled.cli("import", "a.parquet").refused("a.parquet", "cut short")


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_exported_values_come_back_in_the_same_series(store_project, address, ending):
    with store_project.store() as database:
        fill(database)
    store_project.ok("export", "--failures", "-o", f"v.{ending}")
    assert "already imported" in store_project.ok("import", f"v.{ending}").out
    store_project.ok("import", f"v.{ending}", "--db", address)
    kept = "job impl params metric value unit low high direction status message known commit time"
    kept = [*kept.split(), "case_id", "node"]
    assert pick(store_project.rows("--db", address), *kept) == pick(store_project.rows(), *kept)
    assert (f"'{NASTY}",) in pick(store_project.rows(), "job")
    with store_project.store(address) as database:
        assert reading.results(database, 1)[1].case.job == NASTY
        sweep(database, 9, RESULT)
    assert store_project.query("SELECT count(*) FROM series", address) == [(2,)]


def test_pruning_drops_old_samples_and_logs_and_nothing_else(store_project, address):
    with store_project.store(address) as database:
        fill(database)
        fill(database, "theirs")
        recent, _ = sweep(
            database, (datetime.now(UTC) - datetime(2024, 5, 3, tzinfo=UTC)).days, RESULT
        )
    before = store_project.tables(address)
    planned = store_project.json("db", "prune", "--dry-run", "--db", address).document["pruned"]
    assert store_project.tables(address) == before
    assert store_project.json("db", "--db", address, "prune").document["pruned"] == planned
    assert [planned[0][name] for name in ("measurements", "verdicts", "logs")] == [4, 1, 4]
    assert planned[0]["traces"] == 1
    del before["profiles"][0]
    old = {r["id"] for r in before["runs"] if r["project"] == "default"} - {recent}
    results = {r["id"]: r for r in before["results"] if r["run_id"] in old}
    for result in results.values():
        result["details"].pop("log", None)
    for row in before["measurements"]:
        row["samples"] = None if row["result_id"] in results else row["samples"]
    before["verdicts"][0]["samples"] = None
    assert store_project.tables(address) == before
    everywhere = store_project.ok(
        "db", "prune", "--all-projects", "--older-than", 0, "--db", address
    )
    assert "dropped the samples of 5 values and 1 verdict" in everywhere.out


def test_a_store_at_the_first_schema_opens_whole(store_project, address):
    case = json.dumps({"case": {"file": "a.py", "job": "relu"}})
    statements = [
        "runs (id, uid, project, kind, state, suite, seed, planned, started_at, dirty, options) "
        "VALUES (1, 'u', 'default', 'sweep', 'finished', 'quick', 7, 1, :at, FALSE, '{}')",
        "benchmarks (id, project, job, fingerprint, kind, version, impl, params, shapes, dtype, "
        "device, threads, timer, hardware, drawn) VALUES (1, 'default', 'relu', 'f', 'kernel', "
        "'1', '', '{}', '[]', '', 'cpu', 1, 'wall', 'A', FALSE)",
        "series (id, benchmark_id, metric, unit, direction) VALUES (1, 1, 'seconds', 's', 'lower')",
        "results (id, run_id, benchmark_id, case_id, hardware, status, known, message, duration, "
        f"stored_at, details) VALUES (1, 1, 1, 'c', 'A', 'pass', FALSE, '', 1, :at, '{case}')",
        "measurements (result_id, series_id, value, samples) VALUES (1, 1, 0.5, '[0.4, 0.6]')",
    ]
    engine, config = create_engine(parse(address, store_project.root)), migrations()
    with engine.begin() as config.attributes["connection"]:
        command.upgrade(config, "0001")
        for statement in statements:
            insert = text(f"INSERT INTO {statement}")
            config.attributes["connection"].execute(insert, {"at": "2024-01-01 00:00:00"})
    engine.dispose()
    assert "migrated from 0001" in store_project.ok("db", "migrate", "--db", address).out
    assert "up to date" in store_project.ok("db", "--db", address).out
    assert store_project.json("show", "--db", address).one(job="relu")["samples"] == {
        "seconds": [0.4, 0.6]
    }
    assert pick(store_project.rows("--db", address), "job", "value") == [("relu", 0.5)]
