"""What a release stored opens whole, its job file runs, and its series continue.

Each folder in earlier/ was made with the commit that it is named after, and is never edited.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import sqlite3
from collections import Counter
from pathlib import Path

import pytest

from support.exchange import StoreProject
from support.in_process import InProcess
from support.project import Project
from support.releases import HARDWARE, SWEEP, commit_history

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("earlier/*/store.sql"))
IDENTITY = "kind version impl params shapes dtype device threads timer hardware drawn".split()
POINTS = "SELECT * FROM v_measurements ORDER BY result_id, series_id"
VERDICTS = "SELECT * FROM v_comparisons ORDER BY comparison_id, job, impl, dtype, metric"
CHANGES = "SELECT * FROM v_alerts ORDER BY alert_id, job, series_id"
KERNEL_ERRORS = ("error", "error_sigmas", "gradient_error")


@functools.cache
def hardware_class():
    """This machine's, as 80a17b3 names it."""
    import torch

    first = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    info = dict(re.findall(r"^(.+?)\s*: (.*)$", first, re.MULTILINE))
    name = re.sub(r"\((R|TM)\)| CPU| Processor", "", info.get("model name", os.uname().machine))
    numbers = [info[k] for k in ("cpu family", "model", "CPU implementer", "CPU part") if k in info]
    capability = torch.backends.cpu.get_cpu_capability()
    return f"{' '.join(name.split())} ({'/'.join(numbers)}) {capability}"


def fingerprint(benchmark):
    """Of a row of the table `benchmarks`, as 80a17b3 computes it."""
    parts = {name: benchmark[name] for name in IDENTITY} | {"drawn": bool(benchmark["drawn"])}
    parts |= {name: json.loads(parts[name]) for name in ("params", "shapes")}
    return hashlib.sha256(json.dumps([parts], sort_keys=True).encode()).hexdigest()


def rows(store, query, *values):
    cursor = store.execute(query, values)
    return [dict(zip([c[0] for c in cursor.description], row, strict=True)) for row in cursor]


def like(value, earlier):
    """Without the fields that it has gained since."""
    if isinstance(value, dict) and isinstance(earlier, dict):
        return {key: like(value[key], earlier[key]) for key in earlier if key in value}
    if isinstance(value, list) and isinstance(earlier, list) and len(value) == len(earlier):
        return list(map(like, value, earlier))
    return value


class Release:
    """Its files, as if they had been made on this machine."""

    def __init__(self, folder):
        self.folder = folder
        self.shown = json.loads(self.read("shown.json"))
        for alert in self.shown["alerts"]["alerts"]:
            del alert["summary"]  # wording may change
        for run in self.shown["show --runs"]["runs"]:
            if run["state"] == "running":  # it was killed, which that release could not tell
                run["state"] = "interrupted"
        self.store = sqlite3.connect(":memory:")
        self.store.executescript(self.read("store.sql"))
        with self.store:
            for row in rows(self.store, "SELECT * FROM benchmarks"):
                self.store.execute(
                    "UPDATE benchmarks SET fingerprint = ? WHERE id = ?",
                    (fingerprint(row), row["id"]),
                )
        tables = rows(self.store, "SELECT name FROM sqlite_master WHERE type = 'table'")
        self.counts = {
            name: len(rows(self.store, f"SELECT * FROM {name}"))
            for name in {table["name"] for table in tables} - {"alembic_version"}
        }
        (self.sweep,) = self.store.execute(
            "SELECT max(id) FROM runs "
            "WHERE kind = 'sweep' AND json_array_length(options, '$.select') = 0"
        ).fetchone()

    def read(self, name):
        return (self.folder / name).read_text().replace(HARDWARE, hardware_class())

    def restore(self, project):
        commits = commit_history(project, self.folder)
        assert commits == [row["sha"] for row in rows(self.store, "SELECT * FROM commits")]
        project.write(".benchsys/.gitignore", "*")
        for file in self.folder.glob("spool/*"):
            project.write(f".benchsys/spool/{file.name}", self.read(file))
        with store_of(project) as store:
            self.store.backup(store)


def store_of(project):
    return contextlib.closing(sqlite3.connect(project.root / ".benchsys/results.db"))


def points(project):
    with store_of(project) as store:
        return rows(store, POINTS)


def stored_points(release):
    return rows(release.store, POINTS)


def by_series(points, run):
    return {point["series_id"]: point for point in points if point["run_id"] == run}


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    release = Release(request.param)
    yield release
    release.store.close()


@pytest.fixture(scope="module")
def continued(release, tmp_path_factory):
    """The project after one more sweep like the release's last, and that sweep's id."""
    project = Project(tmp_path_factory.mktemp("continued"))
    project.env["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    release.restore(project)
    done = InProcess(project).json("run", *SWEEP, "--rounds", 1, "--address", "in-process")
    assert (done.code, done.document["problems"]) == (1, []), done
    return StoreProject(project.root), done.document["run"]["id"]


def assert_whole(store_project, release, hardware):
    def here(value):
        return json.loads(json.dumps(value).replace(hardware_class(), hardware))

    assert like(store_project.json("db").document["tables"], release.counts) == release.counts
    for command in ("show --runs", "show 1", "show --comparison 1", "alerts"):
        shown = here(release.shown[command])
        assert like(store_project.json(*command.split()).document, shown) == shown, command
    with store_of(store_project) as store:
        for query in (POINTS, VERDICTS, CHANGES):
            stored = here(rows(release.store, query))
            assert like(rows(store, query), stored) == stored != [], query


def test_the_store_shows_what_it_showed(release, store_project):
    release.restore(store_project)
    assert_whole(store_project, release, hardware_class())
    stored = stored_points(release)
    for run in release.shown["show --runs"]["runs"]:
        results = store_project.json("show", run["id"]).results
        assert Counter(result["status"] for result in results) == run["counts"]
        assert {(r["id"], *pair) for r in results for pair in r["metrics"].items()} == {
            (p["result_id"], p["metric"], p["value"]) for p in by_series(stored, run["id"]).values()
        }


def test_the_export_imports_whole(release, store_project):
    commit_history(store_project, release.folder)
    store_project.ok("import", release.folder / "export.jsonl.gz")
    assert_whole(store_project, release, HARDWARE)


def test_the_saved_report_renders(release, store_project):
    report = store_project.write("report.json", release.read("report.json"))
    done = store_project.json("pr", "--post", report, "--dry-run")
    saved = json.loads(report.read_text())["comparison"]["rows"]
    assert done.code == 1, done
    assert [(r["job"], r["verdict"], r["ratio"], r["ratios"]) for r in done.results] == [
        (r["head"]["case"]["job"], r["verdict"], r["ratio"], r["samples"]) for r in saved
    ]
    comment = store_project.cli("pr", "--post", report, "--dry-run").out
    assert [r["job"] for r in done.results if r["job"] not in comment] == []


def test_the_job_file_lists_the_same_cases(release, project):
    commit_history(project, release.folder)
    listed = release.shown["list"]
    assert like(InProcess(project).json("list", *SWEEP).document, listed) == listed


def test_a_new_run_adds_no_benchmark_and_no_series(release, continued):
    store_project, _ = continued
    tables = store_project.json("db").document["tables"]
    for name in ("benchmarks", "series", "commits"):
        assert tables[name] == release.counts[name], name


def test_each_series_of_a_sweep_gains_a_point_in_the_history(release, continued):
    store_project, run = continued
    stored, now = stored_points(release), points(store_project)

    def described(points, run):
        names = ("case_id", "status", "metric", "unit", "direction", "in_history", "commit_sha")
        return {
            series: [point[name] for name in names]
            for series, point in by_series(points, run).items()
        }

    assert described(now, run) == described(stored, release.sweep) != {}
    kept = {(p["result_id"], p["series_id"], p["value"]) for p in now}
    assert {(p["result_id"], p["series_id"], p["value"]) for p in stored} <= kept


def test_seeded_values_agree_with_the_stored_ones(release, continued):
    store_project, run = continued
    before, after = (
        by_series(stored_points(release), release.sweep),
        by_series(points(store_project), run),
    )
    scores = {
        series: point["value"]
        for series, point in before.items()
        if point["kind"] == "model" and point["unit"] not in ("s", "1/s", "B")
        if point["metric"] != "speedup"
    }
    assert {"accuracy", "main_loss", "edit_distance"} <= {before[s]["metric"] for s in scores}
    assert {series: after[series]["value"] for series in scores} == pytest.approx(scores, rel=1e-4)
    # A kernel's error is itself rounding, which differs between processors.
    errors = {s: p["value"] for s, p in before.items() if p["metric"] in KERNEL_ERRORS}
    assert errors
    assert [before[s] for s, e in errors.items() if not e / 3 <= after[s]["value"] <= e * 3] == []


def test_detect_watches_the_same_series_and_keeps_the_alert(release, continued):
    store_project, _ = continued
    detected = store_project.json("detect").document
    assert (detected["series"], detected["fixed"]) == (release.shown["detect"]["series"], [])

    def changes(document):
        """Without times and memory, in which the new run may differ by any amount."""
        return sorted(
            (alert["id"], alert["state"], c["case_id"], c["metric"] or "", c["after_run"])
            for alert in document["alerts"]
            for c in alert["changes"]
            if c["unit"] not in ("s", "B")
        )

    assert changes(store_project.json("alerts").document) == changes(release.shown["alerts"]) != []


def test_the_spooled_results_are_delivered(release, continued):
    store_project, _ = continued
    batches = [json.loads(release.read(file)) for file in sorted(release.folder.glob("spool/*"))]
    (run,) = rows(release.store, "SELECT id FROM runs WHERE uid = ?", batches[0]["run_uid"])
    shown = store_project.json("show", run["id"])
    names = ("status", "hardware", "metrics", "intervals", "samples", "ran")
    assert {r["impl"]: [r[name] for name in names] for r in shown.results} == {
        r["case"]["impl"]: [r[name] for name in names] for b in batches for r in b["results"]
    }
    assert shown.document["run"]["state"] == "finished"
    assert list(store_project.root.glob(".benchsys/spool/*")) == []
