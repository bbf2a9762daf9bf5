"""`import` and `export` as a user meets them."""

import gzip
import json

import pandas as pd
import pytest

from support.exchange import pick

NIGHTS = "date,commit,job,seconds\n2024-01-01,a1,load,1\n2024-01-02,b2,load,2\n"


def timed(seconds):
    return {"results": [{"command": "make", "mean": seconds, "median": seconds}]}


def test_importing_again_changes_nothing_and_a_grown_file_adds_its_new_rows(store_project):
    store_project.take(NIGHTS)
    before = store_project.tables()
    store_project.take(NIGHTS)
    store_project.take(NIGHTS.replace(",", ";"), name="saved again.csv")
    assert store_project.tables() == before
    rows = store_project.take(NIGHTS + "2024-01-03,c3,load,3\n")
    assert pick(rows, "commit", "ordinal") == [("a1", "0"), ("b2", "1"), ("c3", "2")]


def test_one_bad_file_keeps_all_from_being_stored(store_project):
    store_project.file("good.csv", NIGHTS)
    assert store_project.refuses("{", "cut short", name="bad.json", options=["good.csv"])
    assert store_project.cli("import", "good.csv", "bad.json").refused("bad.json")
    assert store_project.cli("import", "good.csv", "absent.json").refused(
        "absent.json", "no such file"
    )
    assert not any(store_project.tables().values())


def test_git_orders_the_commits_and_leaves_other_branches_out(store_project):
    shas = []
    for number in range(3):
        if number == 2:
            store_project.git("checkout", "-qb", "side")
        store_project.write("code", str(number))
        shas.append(store_project.commit())
    store_project.file("out.json", timed(1))
    for day, revision in enumerate(["HEAD", shas[1][:9], shas[0]], 1):
        store_project.ok("import", "out.json", "--commit", revision, "--time", f"2024-01-0{day}")
    store_project.take(f"date,commit,job,seconds\n2024-01-04,{shas[0][:8]},make,1\n")
    assert pick(store_project.rows(), "commit", "ordinal") == [
        (shas[2], ""),
        (shas[1], "2"),
        (shas[0], "0"),
        (shas[0], "1"),
    ]


def test_options_win_over_the_file_unless_they_cannot_be_true(store_project):
    assert store_project.refuses(NIGHTS, "several commits", options=["--commit", "c3"])
    assert store_project.cli("import", "results.csv", "--commit", "").refused("empty")
    assert store_project.cli("import", "results.csv", "--time", "soon").refused("not a date")
    rows = store_project.take(
        "commit,hardware,seconds\na1,old,1\n", "--commit", "c3", "--machine", "new"
    )
    assert pick(rows, "commit", "hardware") == [("c3", "new")]


def test_imported_runs_are_shown_but_not_run_again(store_project):
    store_project.file("a.csv", "job,seconds,status\nload,0.25,\n[red]save,,failed\n")
    (file,) = store_project.json("import", "a.csv").document["files"]
    assert (file["format"], file["runs"], file["statuses"]) == ("csv", [1], {"pass": 1, "error": 1})
    shown = store_project.ok("show", 1).out
    assert all(part in shown for part in ("250 ms  load", "[red]save", "imported from a.csv"))
    assert "repro" not in shown + store_project.ok("show", "--result", 2).out
    assert "import" in store_project.ok("show", "--runs").out
    assert store_project.cli("repro", 1).refused("imported from a.csv")
    assert store_project.cli("run", "--resume", 1).refused("imported from a.csv")


def test_other_tools_results_go_into_postgresql(store_project, postgres):
    address = postgres.new_database()
    store_project.file("a.csv", NIGHTS)
    store_project.file(
        "b.json", {"results": [{"command": "a\\b\t", "mean": 2, "times": [1, 2, 3]}]}
    )
    store_project.file("c.json", {"results": [{"command": "a\0", "mean": 2}]})
    assert store_project.cli("import", "a.csv", "c.json", "--db", address).refused("c.json", "NUL")
    for name in ("a.csv", "b.json", "a.csv"):
        store_project.ok("import", name, "--db", address)
    rows = store_project.rows("--db", address)
    assert pick(rows, "job", "value") == [("load", 1), ("load", 2), ("a\\b\t", 2)]


def test_export_has_a_row_for_each_value_and_filters(store_project):
    store_project.take(NIGHTS + "2024-01-02,b2,=SUM(A1),-3\n2024-01-03,c3,load,nan\n")
    assert len(store_project.ok("export", "--format", "csv").out.splitlines()) == 4
    assert pick(store_project.rows("--job", "=SUM(A1)"), "job", "value") == [("'=SUM(A1)", -3)]
    assert pick(store_project.rows("--since", "2024-01-02", "--until", "2024-01-03"), "value") == [
        (2,),
        (-3,),
    ]
    lines = store_project.ok("export", "--format", "jsonl", "--run", 1).out.splitlines()
    assert [(row["value"], row["params"]) for row in map(json.loads, lines)] == [(1, {})]
    (file,) = store_project.json("export", "--values", "-o", "v.parquet").document["files"]
    assert (file["rows"], file["whole_store"]) == (3, False)
    assert pd.read_parquet(store_project.root / "v.parquet")["job"].tolist() == [
        "load",
        "load",
        "=SUM(A1)",
    ]
    store_project.ok("export", "-o", "v.csv.gz")
    assert (
        gzip.decompress((store_project.root / "v.csv.gz").read_bytes()).decode()
        == store_project.ok("export").out
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--json"], "-o FILE"),
        (["-o", "a.xlsx"], "--format"),
        (["--format", "csv", "-o", ".benchsys/results.db"], "the store itself"),
        (["--db", "missing.db"], "nothing is stored"),
    ],
)
def test_an_export_that_cannot_be_is_refused(store_project, arguments, cause):
    rows = store_project.take(NIGHTS)
    assert store_project.cli("export", *arguments).refused(cause)
    assert store_project.rows() == rows
