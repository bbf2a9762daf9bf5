"""Stored results as a tidy table, a row for each value, filtered in SQL."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    Connection,
    Double,
    Select,
    Text,
    column,
    func,
    or_,
    select,
    table,
)

from benchsys.spec.dump import Rows
from benchsys.store import bulk
from benchsys.store.database import Database
from benchsys.store.renames import current_names
from benchsys.store.tables import Benchmark, UtcTime

TYPES = {
    **dict.fromkeys(("job", "impl", "dtype"), "str"),
    "params": "json",
    "metric": "str",
    "value": "float",
    "unit": "str",
    "commit": "str",
    "time": "time",
    **dict.fromkeys(("low", "high"), "float"),
    **dict.fromkeys(("direction", "status", "message"), "str"),
    "known": "bool",
    **dict.fromkeys(("hardware", "node", "device"), "str"),
    "threads": "int",
    "branch": "str",
    "dirty": "bool",
    "pull_request": "str",
    "committed_at": "time",
    **dict.fromkeys(("ordinal", "run", "result"), "int"),
    **dict.fromkeys(("case_id", "kind", "version", "timer"), "str"),
    "shapes": "json",
    "run_uid": "str",
}
_SHARED = {
    "run": "commit time branch dirty pull_request committed_at ordinal run_uid".split(),
    "series": (
        "job impl dtype params metric unit direction hardware device threads kind version timer "
        "shapes"
    ).split(),
}
"""Fetched once for each run and series, and not with each of their values."""
_IN_VIEW = {"commit": "commit_sha", "run": "run_id", "result": "result_id"}
_SQL_TYPES: dict[str, Any] = {"int": BigInteger, "float": Double, "bool": Boolean, "time": UtcTime}
_VIEW = table(
    "v_measurements",
    *(column(_IN_VIEW.get(name, name), _SQL_TYPES.get(kind, Text)) for name, kind in TYPES.items()),
    column("project", Text),
    column("series_id", BigInteger),
    column("in_history", Boolean),
)


@dataclass(frozen=True, kw_only=True)
class Selection:
    project: str
    among: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For some columns, the values that are wanted. A commit may be given by its start."""
    params: Mapping[str, Any] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None
    history_only: bool = False
    failures: bool = False
    """Whether a result without values gets a row too."""


@contextlib.contextmanager
def selected(database: Database, selection: Selection) -> Iterator[Iterator[Rows]]:
    """By time, which an index gives."""
    with bulk.snapshot(database) as connection:
        yield _widened(connection, bulk.batches(connection, "", _query(connection, selection)))


def _column(name: str) -> ColumnElement[Any]:
    if name == "series":  # a result without values is in no series, and stands for itself
        return func.coalesce(_VIEW.c.series_id, -_VIEW.c.result_id).label(name)
    return _VIEW.c[_IN_VIEW.get(name, name)].label(name)


def _widened(connection: Connection, batches: Iterable[Rows]) -> Iterator[Rows]:
    known: dict[str, dict[int, Sequence[Any]]] = {key: {} for key in _SHARED}
    for batch in batches:
        columns = batch.columns
        for key, names in _SHARED.items():
            examples = dict(zip(columns[key], columns["result"], strict=True))
            new = {result for number, result in examples.items() if number not in known[key]}
            query = select(*map(_column, (key, *names))).where(_VIEW.c.result_id.in_(new))
            known[key] |= {row[0]: row[1:] for row in connection.execute(query)}
            rows = map(known[key].__getitem__, columns[key])
            columns = columns | dict(zip(names, zip(*rows, strict=True), strict=True))
        yield Rows(batch.table, {name: columns[name] for name in TYPES})


def _query(connection: Connection, selection: Selection) -> Select[Any]:
    view, among = _VIEW.c, dict(selection.among)
    conditions: list[ColumnElement[bool]] = [view.project == selection.project]
    if "job" in among:
        names = current_names(connection, selection.project)
        among["job"] = [names.get(job, job) for job in among["job"]]
    if (commits := among.pop("commit", None)) is not None:
        starts = (view.commit_sha.startswith(start, autoescape=True) for start in commits)
        conditions.append(or_(False, *starts))
    if selection.params:
        among["params"] = _params_with(connection, selection)
    conditions += [view[_IN_VIEW.get(name, name)].in_(values) for name, values in among.items()]
    if selection.since:
        conditions.append(view.time >= selection.since)
    if selection.until:
        conditions.append(view.time < selection.until)
    if selection.history_only:
        conditions.append(view.in_history)
    if not selection.failures:
        conditions.append(view.value.is_not(None))
    shared = {name for names in _SHARED.values() for name in names}
    columns = (_column(name) for name in ("series", *TYPES) if name not in shared)
    order = (view.time, view.run_id, view.result_id, view.series_id)
    return select(*columns).where(*conditions).order_by(*order)


def _params_with(connection: Connection, selection: Selection) -> list[str]:
    """The stored parameters that hold those wanted. The two databases query JSON differently."""
    wanted = json.loads(json.dumps(selection.params))  # a tuple is stored as a list
    texts = select(Benchmark.params.cast(Text)).filter_by(project=selection.project).distinct()
    return [
        text
        for text in connection.scalars(texts)
        if all(pair in json.loads(text).items() for pair in wanted.items())
    ]
