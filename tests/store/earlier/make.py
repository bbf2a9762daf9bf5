"""Fills a release's folder from the project/ in it. Run it once, with that release:

PYTHONPATH=tests python tests/store/earlier/make.py tests/store/earlier/COMMIT
"""

import contextlib
import json
import sqlite3
import sys
import tempfile
from pathlib import Path

from support.cluster import Cluster
from support.project import Project
from support.releases import HARDWARE, SWEEP, commit_history

SHOWN = ["show --runs", "show 1", "show --comparison 1", "alerts", "detect"]
AWAY = "CREATE TRIGGER away BEFORE INSERT ON results BEGIN SELECT * FROM no_table; END"


def measure(project, commits, store):
    """The last run finds the database away, and leaves its results in the spool."""

    def run(*options):
        return project.json("run", "--rounds", 3, *options).document

    for commit, repeats in zip(commits, (7, 4), strict=True):
        project.git("reset", "--hard", commit)
        sweep = run(*SWEEP)
        for _ in range(repeats):
            run("-k", "two_heads", "--seed", sweep["seed"])
    assert project.cli("pr", "--dry-run", "--base", commits[0], "-k", "pinned or scale").code == 1
    assert project.cli("compare", *commits, "-k", "two_heads or pinned").code == 1
    assert project.cli("detect").code == 1
    assert project.cli("alerts", "ack", 1, "--note", "the fix is in review").code == 0
    store.execute(AWAY)
    assert run("-k", "classifier", "--seed", 8)["run"]["state"] == "incomplete"
    store.execute("DROP TRIGGER away")
    return sweep


def scrubbed(value, names):
    """Without this machine's names and its list of packages."""
    if isinstance(value, dict):
        if {"torch", "python"} <= value.keys():
            return {name: value[name] for name in ("benchsys", "python", "torch")}
        value = value | {"host": "host"} if "host" in value else value
        return {scrubbed(key, names): scrubbed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item, names) for item in value]
    for name, replacement in names.items() if isinstance(value, str) else ():
        value = value.replace(name, replacement)
    return value


def scrub_store(store, names):
    def cell(value):
        with contextlib.suppress(ValueError):
            if isinstance(value, str) and value.startswith(("{", "[")):
                return json.dumps(scrubbed(json.loads(value), names))
        return scrubbed(value, names)

    store.create_function("scrubbed", 1, cell)
    for table, column in store.execute(
        "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table' AND c.type IN ('TEXT', 'JSON')"
    ).fetchall():
        store.execute(f"UPDATE {table} SET {column} = scrubbed({column})")


def make(release, folder):
    project = Project(folder / "project")
    commits, own = commit_history(project, release), project.root / ".benchsys"
    project.cli("db", "migrate")
    store = sqlite3.connect(own / "results.db", isolation_level=None)
    with contextlib.closing(Cluster(folder)) as cluster:
        cluster.add("node")
        project.env |= cluster.env
        sweep = measure(project, commits, store)
    names = {sweep["results"][0]["hardware"]: HARDWARE}
    names |= {str(project.root): "/project", sys.prefix: "/venv"}
    scrub_store(store, names)

    (release / "spool").mkdir()
    for file in [own / "report.json", *own.glob("spool/*.json")]:
        text = json.dumps(scrubbed(json.loads(file.read_text()), names), separators=(",", ":"))
        (release / file.relative_to(own)).write_text(text + "\n")
    shown = {command: project.json(*command.split()).document for command in SHOWN}
    shown["list"] = project.json("list", *SWEEP).document
    (release / "shown.json").write_text(json.dumps(shown, separators=(",", ":")) + "\n")
    (release / "store.sql").write_text("\n".join(store.iterdump()) + "\n")
    assert project.cli("export", "-o", release / "export.jsonl.gz").code == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make(Path(sys.argv[1]).resolve(), Path(folder))
