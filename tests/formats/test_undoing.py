"""`import --dry-run` and `import --undo`."""

from support.exchange import pick


def nights(days, job="load", value=1.0):
    rows = (f"2024-01-{day:02},c{day},box,{job},{value + day % 3 / 1000}\n" for day in days)
    return "date,commit,host,job,latency (ms)\n" + "".join(rows)


def test_a_dry_run_shows_what_would_be_stored_and_changes_nothing(store_project):
    store_project.file("a.csv", nights([1, 2]))
    said = " ".join(store_project.ok("import", "--dry-run", "a.csv").out.split())
    assert "2024-01-02 00:00:00 c2 1 result" in said
    assert "load latency_seconds in s lower is better 2 values" in said
    assert not (store_project.root / ".benchsys").exists()
    store_project.ok("import", "a.csv")
    before = store_project.tables()
    store_project.file("b.csv", nights([2, 3]) + "2024-01-03,c3,box,save,4\n")
    shown = store_project.json("import", "--dry-run", "b.csv").document
    assert [run["commit"] for run in shown["runs"]] == ["c3"]
    assert [(s["job"], s["values"], s["new"]) for s in shown["series"]] == [
        ("load", 1, False),
        ("save", 1, True),
    ]
    assert "would remove 2 runs" in store_project.ok("import", "--undo", "--dry-run").out
    assert store_project.tables() == before


def test_undoing_takes_alerts_and_series_along_and_the_file_can_come_again(store_project):
    store_project.take(nights(range(1, 21)))
    store_project.cli("detect")
    before = store_project.tables()
    store_project.take(nights(range(21, 31), value=2) + "2024-01-30,c30,new,save,4\n", name="b.csv")
    assert store_project.cli("detect").code == 1
    assert "1 series, 1 alert" in store_project.ok("import", "--undo").out
    assert store_project.tables() | {"projects": []} == before | {"projects": []}
    store_project.ok("import", "b.csv")
    assert store_project.cli("detect").code == 1


def test_undoing_an_earlier_file_closes_up_the_history(store_project):
    store_project.take(nights([1, 2]), name="a.csv")
    store_project.take(nights([1, 2, 3]), name="b.csv")
    store_project.ok("import", "--undo", "a.csv")
    assert pick(store_project.rows(), "commit", "ordinal") == [("c3", "0")]
    assert store_project.cli("import", "--undo", "a.csv").refused("a.csv", "no stored run")
    store_project.ok("import", "b.csv")
    assert pick(store_project.rows(), "commit", "ordinal") == [
        ("c1", "0"),
        ("c2", "1"),
        ("c3", "2"),
    ]
    store_project.ok("import", "--undo", "b.csv")
    assert store_project.cli("import", "--undo").refused("no import to undo")


def test_an_option_or_a_run_chooses_among_the_imports_of_a_file(store_project, postgres):
    at = ("--db", postgres.new_database())
    store_project.file("a.csv", "model,seconds\nm,1\n")
    for commit in "abc":
        store_project.ok("import", "a.csv", "--commit", commit, *at)
    assert "continues" in store_project.ok("import", "a.csv", "--dry-run", *at).out
    store_project.ok("import", "--undo", "a.csv", "--commit", "b", *at)
    store_project.ok("import", "--undo", 1, *at)
    assert pick(store_project.rows(*at), "commit", "ordinal") == [("c", "0")]
