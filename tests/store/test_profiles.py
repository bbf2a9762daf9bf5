from dataclasses import replace

import pytest
from sqlalchemy import update

from benchsys.spec.alert import State
from benchsys.spec.causes import TRACE_LIMIT
from benchsys.store import alerts, comparisons, profiles, tables

from support.comparisons import comparison, timed
from support.profiled import explanation, slower, trace
from support.stores import TRACE, fill

PAIR = {"base": b"b" * 300, "head": b"h" * 300}  # 800 bytes as stored


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, store_project):
    sqlite = request.param == "sqlite"
    address = "other.db" if sqlite else request.getfixturevalue("postgres").new_database()
    with store_project.store(address) as database:
        yield database


def traced(database, rows):
    kept = profiles.sides(database, [row.id for row in rows])
    return [row.result.case.job for row in rows if kept[row.id] == ["base", "head"]]


def test_explanations_come_back_and_traces_keep_to_their_limits(database, monkeypatch):
    monkeypatch.setattr(profiles, "PER_COMPARISON", 2000)
    rows = [
        slower(job, ratio, traces=PAIR) for job, ratio in zip("abc", (1.2, 1.1, 3), strict=True)
    ]
    rows += [slower("d", 9, traces=PAIR | {"head": bytes(TRACE_LIMIT + 1)}), timed("e", "same", 1)]
    saved = comparisons.save(database, comparison(*rows))
    loaded = comparisons.load(database, "default", saved.id).rows
    assert [row.explanation for row in loaded] == [explanation(traces={})] * 4 + [None]
    assert [row.id for row in loaded] == [row.id for row in saved.rows]
    assert traced(database, loaded) == ["a", "c"]
    assert profiles.trace(database, loaded[0].id, "head") == PAIR["head"]

    monkeypatch.setattr(profiles, "PER_PROJECT", 2500)
    fill(database)
    with database.transaction(write=True) as connection:
        connection.execute(update(tables.Alert).values(state=State.CONFIRMED.value))
        connection.execute(update(tables.Change).values(verdict_id=loaded[0].id))
    for job in "fg":
        loaded += comparisons.save(database, comparison(slower(job, traces=PAIR))).rows
    assert traced(database, loaded) == ["a", "f", "g"]  # the alert's outlives a newer one


def test_a_change_keeps_the_profile_that_explains_more(database):
    fill(database)
    rows = slower("relu"), slower("relu2", name="aten::cat", explained=False)
    first, second = comparisons.save(database, comparison(*rows)).rows
    with database.transaction(write=True) as connection:
        connection.execute(update(tables.Alert).values(state=State.CONFIRMED.value))
    with alerts.editing(database, "default") as editor:
        (alert,) = editor.alerts.values()
        change = alert.changes[0].explained_by(first).explained_by(second).explained_by(None)
        editor.put(replace(alert, changes=(change,)))
    found = alerts.load(database, "default")[0].profiled
    assert (found.verdict_id, found.explanation) == (first.id, explanation(traces={}))


def test_traces_are_written_until_they_are_pruned(store_project):
    with store_project.store() as database:
        fill(database)
        with database.transaction(write=True) as connection:
            connection.execute(update(tables.Alert).values(state=State.CONFIRMED.value))
        comparisons.save(database, comparison(timed("a", "same", 1)))
        comparisons.save(database, comparison(slower("a"), slower("../b", name="aten::cat")))

    def written(*arguments):
        files = store_project.json("traces", *arguments).document["files"]
        return [(store_project.root / file["file"]).read_bytes() for file in files]

    assert written("-k", "../b", "-o", "x/y") == [trace("aten::cat base"), trace("aten::cat head")]
    assert written("--alert", 1) == [TRACE]
    assert "ui.perfetto.dev" in store_project.ok("traces", 3).out
    assert "`benchsys traces 3`" in store_project.cli("show", "--comparison").out
    for arguments, words in (
        ([2], "only a slowdown"),
        ([9], "no comparison 9"),
        (["--alert", 9], "no alert 9"),
        ([3, "--alert", 1], "not both"),
        (["-k", "nothing"], "matches -k"),
        (["-o", "traces/profile-3-base.json.gz/z"], "cannot write"),
    ):
        assert store_project.cli("traces", *arguments).refused(words)
    store_project.ok("db", "prune", "--older-than", 0)
    assert store_project.cli("traces").refused("pruned")
    assert "aten::sort" in store_project.cli("show", "--comparison").out
