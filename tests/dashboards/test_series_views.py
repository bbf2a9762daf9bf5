"""Which part of a history a page shows, and what it says when that is not the part asked for."""

import contextlib
import json
import re
from pathlib import Path

import pytest

from benchsys.store.browse import series
from benchsys.store.database import Database

from perf import large_store
from support.dashboard import client_for
from support.series import FAILED, RUNS, SKIPPED, STOPPED, fill


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def store(request, tmp_path_factory):
    on_server = request.param == "postgresql"
    address = request.getfixturevalue("postgres").new_database() if on_server else "s"
    with contextlib.closing(Database(address, tmp_path_factory.mktemp("series"))) as database:
        yield database, fill(database)


@pytest.fixture(scope="module")
def shown(store):
    client, paths = client_for(store[0]), store[1]

    def shown(query, metric="seconds", job="steps", impl="mine"):
        path = f"{paths[job, impl, metric]}?{query}"
        document, page = client.get(f"/api{path}").json, client.get(path).text
        assert page.count('<p class="remark">') == len(document["notices"])
        runs = [point["run"] for point in document["series"][0]["points"]]
        return document | {"page": page, "own": runs, "notice": " ".join(document["notices"])}

    return shown


def chart_in(page):
    return json.loads(re.search('<script type="application/json">(.*?)</script>', page)[1])


def last_of_early(count, until=STOPPED):
    return [run for run in range(1, until + 1) if run != SKIPPED][-count:]


def test_a_metric_that_stopped_keeps_its_last_points(store, shown):
    found = shown("last=30", "early")
    assert found["own"] == last_of_early(30) and FAILED in found["own"] and not found["notices"]

    client = client_for(store[0])
    (listed,) = client.get("/api/series?metric=early").json["series"]
    assert [point["run"] for point in listed["points"]] == last_of_early(40)
    result = listed["points"][0]["result"]
    rows = {one["metric"]: one for one in client.get(f"/api/results/{result}").json["series"]}
    assert rows["early"]["points"] == listed["points"]
    early = series.one(store[0], listed["id"])
    (card,) = series.histories(store[0], [series.Stretch(early.benchmark.id, early.id, 5, 36)])
    assert [point.run_id for point in card] == last_of_early(5, until=37)


def test_a_run_before_the_last_thousand_is_shown(tmp_path):
    large_store.build(tmp_path / "long.db", series=4, points=1050)
    with contextlib.closing(Database(str(tmp_path / "long.db"), Path.cwd())) as database:
        client = client_for(database)
        assert client.get("/api/series/1?run=51").json["runs"][0]["id"] == 51
        found = client.get("/api/series/1?run=30").json
        assert [run["id"] for run in found["runs"]] == list(range(10, 1051))
        assert found["notices"][0].startswith("Run 30 is before the last 1,000 values")
        assert chart_in(client.get("/series/1?run=30").text)["selected"] == 20


@pytest.mark.parametrize(
    ("query", "metric", "notice"),
    [
        (
            f"run={SKIPPED}",
            "seconds",
            f"no value in this series, so the chart opens at run {SKIPPED - 1}.",
        ),
        (f"run={SKIPPED}&overlay=impl", "seconds", f"Run {SKIPPED} has no value in this series."),
        ("run=80", "early", f"no value in this series, so the chart opens at run {STOPPED}."),
        (f"run={RUNS + 1}", "seconds", f"project's history, so the chart opens at run {RUNS}."),
        ("run=999999999999999", "seconds", "is not in this project's history"),
        ("from=3&to=999", "seconds", "Run 999 is not in this project's history, so the zoom"),
        ("from=70&to=80", "early", "have no value here, so the zoom is left out."),
        ("from=3&to=9&last=30", "seconds", "Run 3 is before the last 30 values"),
    ],
)
def test_a_run_that_the_chart_lacks_gets_a_notice(shown, query, metric, notice):
    assert notice in shown(query, metric)["notice"]


@pytest.mark.parametrize(
    ("query", "first", "last"),
    [("from=30&to=80", 30, STOPPED), ("from=9&to=3", 3, 9), ("to=9", 1, 9), ("from=35", 36, 40)],
)
def test_a_zoom_takes_the_runs_between_its_ends(shown, query, first, last):
    found = shown(query, "early")
    ends = [found["own"][chart_in(found["page"])[end]] for end in ("first", "last")]
    assert ends == [first, last] and not found["notices"]


def test_an_overlay_has_every_line_or_names_those_left_out(shown):
    found = shown("overlay=impl", job="of 11", impl="i0")
    assert len(found["series"]) == 11 and not found["notices"]
    found = shown("overlay=impl", job="of 26", impl="i0")
    assert found["notice"] == "The chart has room for 24 of the 26 lines."
    assert all(f">i{n}</a>" in found["page"] for n in range(26))
