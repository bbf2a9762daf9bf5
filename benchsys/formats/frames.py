"""Stored results as a pandas DataFrame: `benchsys.history`."""

import contextlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from benchsys.formats.dates import instant
from benchsys.settings import find_project
from benchsys.store import values
from benchsys.store.database import Database

Names = str | Iterable[str] | None
When = str | date | None
_DTYPES = {"int": "Int64", "float": "float64", "bool": "bool", "time": "datetime64[us, UTC]"}


def history(
    job: Names = None,
    *,
    metric: Names = None,
    impl: Names = None,
    dtype: Names = None,
    device: Names = None,
    threads: int | Iterable[int] | None = None,
    hardware: Names = None,
    params: Mapping[str, Any] | None = None,
    commit: Names = None,
    branch: Names = None,
    since: When = None,
    until: When = None,
    everything: bool = False,
    project: str | None = None,
    db: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """A row for each stored value, in the order of the project's history.

    A filter takes one value or several. `params` picks the cases that have those parameters;
    `commit` takes the start of a hash; `since` is inclusive and `until` is not. With `everything`,
    failed results and runs outside the history come too. `project` and `db` are by default those
    that the `benchsys` command would use here.
    """
    here = find_project(Path.cwd())
    given = os.fspath(db) if db else os.environ.get("BENCHSYS_DB")
    filters = {"job": job, "metric": metric, "impl": impl, "dtype": dtype, "device": device}
    filters |= {"hardware": hardware, "commit": commit, "branch": branch}
    among = {
        name: [wanted] if isinstance(wanted, str | int) else list(wanted)
        for name, wanted in {**filters, "threads": threads}.items()
        if wanted is not None
    }
    selection = values.Selection(
        project=project or here.settings.project,
        among=among,
        params=params or {},
        since=_time(since),
        until=_time(until),
        history_only=not everything,
        failures=everything,
    )
    database = Database(given or here.settings.db, Path.cwd() if given else here.root, create=False)
    with contextlib.closing(database), values.selected(database, selection) as batches:
        parts = [_frame(batch.columns) for batch in batches]
    frame = pd.concat(parts) if parts else _frame(dict.fromkeys(values.TYPES, ()))
    return frame.sort_values("ordinal", kind="stable", ignore_index=True)


def _time(when: When) -> datetime | None:
    if isinstance(when, datetime):
        return when if when.tzinfo else when.replace(tzinfo=UTC)
    return None if when is None else instant(str(when))


def _frame(columns: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    def series(name: str, kind: str) -> "pd.Series[Any]":
        cells = columns[name]
        if kind == "json":
            parsed = {text: json.loads(text) for text in set(cells)}
            return pd.Series([parsed[text] for text in cells], dtype=object)
        return pd.Series(cells, dtype=_DTYPES.get(kind, "string"))

    return pd.DataFrame({name: series(name, kind) for name, kind in values.TYPES.items()})
