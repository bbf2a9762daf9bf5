"""`import` and `export` as a user meets them."""

import gzip
import json

import pandas as pd
import pytest

from support.exchange import pick

NIGHTS = "date,commit,job,seconds\n2024-01-01,a1,load,1\n2024-01-02,b2,load,2\n"


def timed(seconds):
    return {"results": [{"command": "make", "mean": seconds, "median": seconds}]}


def test_importing_again_changes_nothing_and_a_grown_file_adds_its_new_rows(desk):
    desk.take(NIGHTS)
    before = desk.tables()
    desk.take(NIGHTS)
    desk.take(NIGHTS.replace(",", ";"), name="saved again.csv")
    assert desk.tables() == before
    rows = desk.take(NIGHTS + "2024-01-03,c3,load,3\n")
    assert pick(rows, "commit", "ordinal") == [("a1", "0"), ("b2", "1"), ("c3", "2")]


def test_one_bad_file_keeps_all_from_being_stored(desk):
    desk.file("good.csv", NIGHTS)
    assert desk.refuses("{", "cut short", name="bad.json", options=["good.csv"])
    assert desk.cli("import", "good.csv", "bad.json").refused("bad.json")
    assert desk.cli("import", "good.csv", "absent.json").refused("absent.json", "no such file")
    assert not any(desk.tables().values())


def test_git_orders_the_commits_and_leaves_other_branches_out(desk):
    shas = []
    for number in range(3):
        if number == 2:
            desk.git("checkout", "-qb", "side")
        desk.write("code", str(number))
        shas.append(desk.commit())
    desk.file("out.json", timed(1))
    for day, revision in enumerate(["HEAD", shas[1][:9], shas[0]], 1):
        desk.ok("import", "out.json", "--commit", revision, "--time", f"2024-01-0{day}")
    desk.take(f"date,commit,job,seconds\n2024-01-04,{shas[0][:8]},make,1\n")
    assert pick(desk.rows(), "commit", "ordinal") == [
        (shas[2], ""),
        (shas[1], "2"),
        (shas[0], "0"),
        (shas[0], "1"),
    ]


def test_options_win_over_the_file_unless_they_cannot_be_true(desk):
    assert desk.refuses(NIGHTS, "several commits", options=["--commit", "c3"])
    assert desk.cli("import", "results.csv", "--commit", "").refused("empty")
    assert desk.cli("import", "results.csv", "--time", "soon").refused("not a date")
    rows = desk.take("commit,hardware,seconds\na1,old,1\n", "--commit", "c3", "--machine", "new")
    assert pick(rows, "commit", "hardware") == [("c3", "new")]


def test_imported_runs_are_shown_but_not_run_again(desk):
    desk.file("a.csv", "job,seconds,status\nload,0.25,\n[red]save,,failed\n")
    (file,) = desk.json("import", "a.csv").document["files"]
    assert (file["format"], file["runs"], file["statuses"]) == ("csv", [1], {"pass": 1, "error": 1})
    shown = desk.ok("show", 1).out
    assert all(part in shown for part in ("250 ms  load", "[red]save", "imported from a.csv"))
    assert "repro" not in shown + desk.ok("show", "--result", 2).out
    assert "import" in desk.ok("show", "--runs").out
    assert desk.cli("repro", 1).refused("imported from a.csv")
    assert desk.cli("run", "--resume", 1).refused("imported from a.csv")


def test_other_tools_results_go_into_postgresql(desk, postgres):
    address = postgres.new_database()
    desk.file("a.csv", NIGHTS)
    desk.file("b.json", {"results": [{"command": "a\\b\t", "mean": 2, "times": [1, 2, 3]}]})
    desk.file("c.json", {"results": [{"command": "a\0", "mean": 2}]})
    assert desk.cli("import", "a.csv", "c.json", "--db", address).refused("c.json", "NUL")
    for name in ("a.csv", "b.json", "a.csv"):
        desk.ok("import", name, "--db", address)
    rows = desk.rows("--db", address)
    assert pick(rows, "job", "value") == [("load", 1), ("load", 2), ("a\\b\t", 2)]


def test_export_has_a_row_for_each_value_and_filters(desk):
    desk.take(NIGHTS + "2024-01-02,b2,=SUM(A1),-3\n2024-01-03,c3,load,nan\n")
    assert len(desk.ok("export", "--format", "csv").out.splitlines()) == 4
    assert pick(desk.rows("--job", "=SUM(A1)"), "job", "value") == [("'=SUM(A1)", -3)]
    assert pick(desk.rows("--since", "2024-01-02", "--until", "2024-01-03"), "value") == [
        (2,),
        (-3,),
    ]
    lines = desk.ok("export", "--format", "jsonl", "--run", 1).out.splitlines()
    assert [(row["value"], row["params"]) for row in map(json.loads, lines)] == [(1, {})]
    (file,) = desk.json("export", "--values", "-o", "v.parquet").document["files"]
    assert (file["rows"], file["whole_store"]) == (3, False)
    assert pd.read_parquet(desk.root / "v.parquet")["job"].tolist() == ["load", "load", "=SUM(A1)"]
    desk.ok("export", "-o", "v.csv.gz")
    assert gzip.decompress((desk.root / "v.csv.gz").read_bytes()).decode() == desk.ok("export").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--json"], "-o FILE"),
        (["-o", "a.xlsx"], "--format"),
        (["--format", "csv", "-o", ".benchsys/results.db"], "the store itself"),
        (["--db", "missing.db"], "nothing is stored"),
    ],
)
def test_an_export_that_cannot_be_is_refused(desk, arguments, cause):
    rows = desk.take(NIGHTS)
    assert desk.cli("export", *arguments).refused(cause)
    assert desk.rows() == rows
