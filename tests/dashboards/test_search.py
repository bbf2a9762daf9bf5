"""What a search finds, on both databases."""

import unicodedata
from dataclasses import replace

import pytest

from benchsys.spec.comparison import Comparison, Row, Verdict
from benchsys.spec.result import Run, Status
from benchsys.store import comparisons
from benchsys.store.browse import search

from support.dashboard import client_for, record
from support.exchange import StoreProject
from support.stores import CASE, NODES, RESULT

DECOMPOSED = unicodedata.normalize("NFD", "Größe")
CASES = {
    "a": {"params": {"rows": 64, "größe": "Groß"}, "dtype": "int8"},
    "b": {"params": {"rows": 640, "causal": True}, "dtype": "uint8", "impl": DECOMPOSED},
    "c": {"params": {"num_rows": 64, "pad": None, "mode": "a, b"}, "threads": 16},
    "d": {"params": {"rows": 64.5, "kernel": [3], "dims": [0.5, 'x"y']}, "impl": "ΟΔΟΣ"},
    "e[rows=64]": {"params": {"kernel": [13, 3]}, "impl": "100%'\\"},
}
RESULTS = [replace(RESULT, case=replace(CASE, job=job, **case)) for job, case in CASES.items()]
FOUND = {
    **dict.fromkeys(("größe", "GRÖSSE", DECOMPOSED), "ab"),
    "größe=groß": "a",
    "-größe": "cde",
    "grose": "",
    "οδος": "d",
    "%'\\": "e",
    ".*": "",
    "rows=64": "ae",
    "rows=640": "b",
    "rows=": "abde",
    "=64": "ace",
    "-rows=64": "bcd",
    "64": "acde",
    "3x3": "",
    "13x3": "e",
    "int8": "a",
    "threads=1": "abde",
    "kernel=[3]": "d",
    "pad=None causal=True": "",
    "pad=none": "c",
    "(": "",
    "not": "",
    "-": "",
    **{result.case.label: result.case.job[0] for result in RESULTS},
    RESULTS[1].case.id: "b",
}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def client(request, tmp_path_factory):
    on_server = request.param == "postgresql"
    address = request.getfixturevalue("postgres").new_database() if on_server else "s"
    with StoreProject(tmp_path_factory.mktemp("search") / "project").store(address) as database:
        record(database, RESULTS, NODES)
        rows = [Row(result, result, Verdict.SAME, "seconds", 1.0) for result in RESULTS[:-1]]
        rows.append(Row(None, replace(RESULTS[-1], status=Status.WRONG), Verdict.BROKEN))
        sides = {
            side: Run(project="default", suite="", seed=0, options={}, state="finished")
            for side in ("base", "head")
        }
        comparisons.save(database, Comparison(rows=rows, **sides))
        yield client_for(database)


def jobs(client, path, text, **more):
    answer = client.get(f"/api{path}", query_string={"q": text, **more}).json
    rows = answer["series" if path == "/series" else "results"]
    return "".join(sorted((row.get("head") or row)["job"][0] for row in rows))


@pytest.mark.parametrize("path", ["/series", "/runs/1", "/comparisons/1"])
def test_every_list_finds_the_same_cases(client, path):
    assert {text: jobs(client, path, text) for text in FOUND} == FOUND


def test_a_diff_finds_them_too():
    def selected(text):
        return "".join(r.case.job[0] for r in RESULTS if search.selects(text)(r.case))

    assert {text: selected(text) for text in FOUND} == FOUND


def test_metrics_statuses_and_verdicts_are_found_as_they_are_shown(client):
    assert jobs(client, "/series", "Time") == jobs(client, "/series", "seconds") == "abcde"
    assert jobs(client, "/series", "-time rows=640", metric="*") == "b"
    assert (
        jobs(client, "/comparisons/1", "time") == jobs(client, "/comparisons/1", "same") == "abcd"
    )
    assert (
        jobs(client, "/comparisons/1", "-time") == jobs(client, "/comparisons/1", "broken") == "e"
    )
    assert (jobs(client, "/runs/1", "pass"), jobs(client, "/runs/1", "wrong")) == ("abcde", "")


def test_matches_under_other_metrics_are_counted_and_linked(client):
    page = client.get("/series?q=speedup").text
    assert '<a href="/series?q=speedup&amp;metric=%2A">5 series</a> match under other' in page
    assert "1 more series</a> matches" in client.get("/series?q=int8&metric=speedup").text
    assert client.get("/api/series?q=rows=64").json["under_other_metrics"] == 2
    for query in ("q=speedup&metric=*", "q=time", "q=absent", ""):
        assert "other metrics" not in client.get(f"/series?{query}").text
