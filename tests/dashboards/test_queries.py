"""The dashboard's SQL on both databases, held to what the Python records say."""

import itertools
from dataclasses import replace

import pytest

from benchsys.report import verdicts
from benchsys.spec.alert import Alert, Change, Standing, State
from benchsys.spec.comparison import Comparison, Row, Verdict
from benchsys.spec.result import Run, Status
from benchsys.store import alerts, comparisons
from benchsys.store.browse import alerts as summaries
from benchsys.store.browse import comparisons as excerpts
from benchsys.store.browse import runs, series
from benchsys.store.browse.paging import Window

from support.dashboard import client_for, record
from support.stores import CASE, NODES, RESULT


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, store_project):
    on_server = request.param == "postgresql"
    with store_project.store(
        request.getfixturevalue("postgres").new_database() if on_server else "s"
    ) as db:
        yield db


def result(status=Status.PASS, **case):
    return replace(RESULT, case=replace(CASE, **case), status=status)


def test_postgresql_gives_the_same_pages(world, store_project, client, postgres):
    address, file = postgres.new_database(), store_project.root / "store.jsonl"
    world.store_project.ok("export", "-o", file)
    world.store_project.ok("import", file, "--db", address)
    with store_project.store(address) as database:
        other = client_for(database)
        for path in world.paths():
            assert other.get(path).status_code == 200, path
        for path in (
            "/api/comparisons/1",
            f"/api/series/{world.series(impl='mine')}",
            "/api/nodes",
        ):
            assert other.get(path).json == client.get(path).json


def test_search_takes_the_words_of_a_label(store):
    wide = result(job="conv_2d", dtype="bfloat16", params={"kernel": [3, 5], "mode": "same"})
    record(store, [wide, result(job="conv%2d", dtype="float16", params={"rows": 64})], NODES)

    def found(text, metric=None):
        page = series.search(store, "default", text, metric, Window()).page
        return sorted(one.benchmark.case.job for one in page.items)

    assert found("CONV mine") == ["conv%2d", "conv_2d"]
    for text in (wide.case.label, wide.case.id, "v_2", "-rows=64", "-float16"):
        assert found(text) == ["conv_2d"], text
    assert found("float16") == found("%") == found("speedup rows", "") == ["conv%2d"]
    assert found("speedup") == []


def test_alerts_are_ranked_as_in_python(store):
    model = replace(result(job="net", kind="model"), metrics={"accuracy": 0.9})
    run = record(store, [RESULT, model], NODES).id
    (time,) = series.search(store, "default", "-net", None, Window()).page.items
    (score,) = series.search(store, "default", "net", None, Window()).page.items

    def change(of, **fields):
        named = {"series_id": of.id, "metric": of.metric, "unit": of.unit, "kind": "step"}
        given = named | fields if "before" in fields else fields
        return Change(benchmark=of.benchmark, before_run=run, after_run=run, **given)

    changes = [
        change(time, before=1.0, after=1.5),
        change(time, kind="vanished"),
        change(time, kind="status", status="wrong"),
        change(time, before=1.0, after=9.0, ratio=1.1),
        change(score, before=0.9, after=0.89),
        change(time, before=0.0, after=1.0),
        change(time, kind="status", status="crash"),
        change(time, before=1.0, after=0.5),
        change(time, before=1.0, after=50.0, standing=Standing.FIXED),
    ]
    with alerts.editing(store, "default") as editor:
        for number, own in enumerate([changes, *([one] for one in changes)]):
            editor.put(Alert(cause=str(number), changes=tuple(own)))
    expected = alerts.load(store, "default")
    pages = (summaries.listed(store, "default", list(State), Window(n, 4), 2) for n in (1, 2, 3))
    listed = [summary.alert for page in pages for summary in page.items]
    assert [(a.id, a.ranked) for a in listed] == [(a.id, a.ranked[:2]) for a in expected]
    (whole,), (summary, page) = (
        alerts.load(store, "default", [1]),
        summaries.one(store, 1, Window(2, 5)),
    )
    assert (summary.alert.ranked, page.items) == (whole.ranked[:1], whole.ranked[5:])


def test_comparisons_are_counted_and_ordered_as_in_python(store):
    ratios = [1.6, 0.5, None]
    kinds = itertools.product(Verdict, ("", "a reason"), (Status.PASS, Status.SKIPPED), ratios)
    rows = [
        Row(None, result(status, params={"n": n}), verdict, ratio=ratio, excuse=excuse)
        for n, (verdict, excuse, status, ratio) in enumerate(kinds)
    ]
    for some in (rows, [r for r in rows if r.word == "same"], [r for r in rows if r.skipped]):
        sides = {
            side: Run(project="default", suite="", seed=0, options={}, state="finished")
            for side in ("base", "head")
        }
        whole = comparisons.save(store, Comparison(rows=some, **sides))
        counted = excerpts.one(store, whole.id)
        assert (verdicts.tally(counted), counted.exit_code) == (
            verdicts.tally(whole),
            whole.exit_code,
        )
        page = excerpts.rows(store, whole.id, verdicts.WORDS, "", Window())
        expected = verdicts.by_importance(whole)
        assert [row.head.id for _, row in page.items] == [row.head.id for row in expected]
        assert list(dict.fromkeys(row.ratio for row in expected)) == [None, 0.5, 1.6]


def test_pages_of_a_run_keep_jobs_together_and_lose_nothing(store):
    sizes = {"a": 2, "b": 2, "c": 2, "d": 7, "e": 1}
    results = [result(job=job, params={"n": n}) for job in sizes for n in range(sizes[job])]
    run = record(store, results, NODES)
    pages = [runs.measured(store, run, "", Window(number, 5)) for number in range(1, 6)]
    jobs = ["".join(result.case.job for result in page.items) for page in pages]
    assert jobs == ["aabb", "cc", "ddddd", "dd", "e"] and pages[0].pages == 5
    assert len({result.id for page in pages for result in page.items}) == len(results)
