"""A store of each released schema is kept in earlier/, as SQL. Such a file is never edited."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from support.exchange import pick

DUMPS = sorted(Path(__file__).with_name("earlier").glob("*.sql"))


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_it_opens_whole(store_project, dump):
    with contextlib.closing(sqlite3.connect(store_project.root / "old.db")) as old:
        old.executescript(dump.read_bytes().decode())
        tables = old.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        counts = {t: old.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for (t,) in tables}
    store_project.write("benchsys.toml", 'db = "old.db"')
    del counts["alembic_version"]
    assert counts.items() <= store_project.json("db").document["tables"].items()
    assert store_project.json("show", 1).one(job="relu")["samples"] == {"seconds": [0.25, 0.3, 0.5]}
    assert store_project.json("show", "--comparison").one()["ratios"] == [1.9, 2.1]
    (alert,) = store_project.json("alerts").document["alerts"]
    assert (alert["state"], alert["culprit"]) == ("acknowledged", "01" * 20)
    assert ("seconds", 0.6) in pick(store_project.rows("--history"), "metric", "value")
