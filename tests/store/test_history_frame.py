"""`benchsys.history`, on SQLite and on a real PostgreSQL server."""

import contextlib
from dataclasses import replace
from datetime import date

import pytest

import benchsys
from benchsys.errors import NotStoredError
from benchsys.spec.result import Status

from support.exchange import StoreProject
from support.stores import CASE, NASTY, RESULT, fill, sweep


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def history(request, tmp_path_factory):
    store_project = StoreProject(tmp_path_factory.mktemp("history"))
    sqlite = request.param == "sqlite"
    address = "a.db" if sqlite else request.getfixturevalue("postgres").new_database()
    store_project.write("benchsys.toml", f'db = "{address}"')
    with store_project.store(address) as database:
        fill(database)
        fill(database, "theirs")
        sweep(database, 2, replace(RESULT, metrics={"seconds": 9.0}), pull_request="4")
        wide = replace(RESULT, case=replace(CASE, params={"n": [2, 4]}), metrics={"seconds": 7.0})
        sweep(database, 3, wide, replace(RESULT, status=Status.WRONG, metrics={"seconds": 8.0}))
        with database.transaction(write=True) as connection:  # as if it ran an old commit last
            connection.exec_driver_sql("UPDATE runs SET ordinal = -1 WHERE id = 10")

    def call(*arguments, **filters):
        with contextlib.chdir(store_project.root), pytest.MonkeyPatch.context() as patch:
            patch.delenv("BENCHSYS_DB", raising=False)
            return benchsys.history(*arguments, **filters)

    return call


@pytest.mark.parametrize(
    ("filters", "values"),
    [
        ({}, [7, 0.1 + 0.2, 0.6]),
        ({"everything": True}, [8, 7, 0.1 + 0.2, 0.6, 9]),
        ({"job": "rectify"}, [7, 0.1 + 0.2, 0.6]),
        ({"job": ["' OR 1=1 --", "%"]}, []),
        ({"params": {"n": (2, 4)}}, [7]),
        ({"params": {"n": 3}, "impl": "mine", "threads": 1}, [0.1 + 0.2, 0.6]),
        ({"commit": ["0101", "_"]}, [0.6]),
        ({"since": "2024-05-02", "until": date(2024, 5, 4)}, [0.6]),
        ({"project": "theirs"}, [0.1 + 0.2, 0.6]),
    ],
)
def test_filters(history, filters, values):
    found = history(metric="seconds", **filters)["value"].tolist()
    assert sorted(found[:2]) + found[2:] == sorted(values[:2]) + values[2:]


def test_the_columns_have_the_same_types_with_or_without_rows(history):
    frame, empty = history(), history("nothing")
    assert frame.dtypes.to_dict() == empty.dtypes.to_dict()
    assert (frame["params"][1], str(frame["time"].dt.tz)) == ({"n": 3}, "UTC")


def test_a_failure_has_a_status_and_no_number(history):
    frame = history(NASTY, everything=True)
    assert (frame["status"].tolist(), frame["value"].isna().tolist()) == (["crash"], [True])


def test_a_missing_store_is_not_created(history):
    with pytest.raises(NotStoredError):
        history(db="missing.db")
