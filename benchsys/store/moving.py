"""A whole store out, and into another. The schema drives both, so a new table needs no code."""

import contextlib
import functools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from alembic.runtime.migration import MigrationContext
from sqlalchemy import (
    JSON,
    Column,
    Connection,
    Table,
    Text,
    UniqueConstraint,
    cast,
    func,
    literal,
    select,
)

from benchsys.spec.dump import Dump, Rows
from benchsys.store import bulk
from benchsys.store.bulk import RefusedError
from benchsys.store.database import Database
from benchsys.store.tables import Base, Run, UtcTime

_PYTHON_TYPES: dict[str, set[type]] = {
    "int": {int},
    "float": {float, int},
    "bool": {bool},
    "str": {str},
    "json": {str},
    "time": {datetime},
}
_IDENTITIES = {
    "changes": ("alert_id", "benchmark_id", "series_id", "after_run_id", "kind"),
    "verdicts": ("comparison_id", "base_result_id", "head_result_id", "metric"),
}
"""For tables with no unique key, whose rows change later or are known by fewer than all columns."""


def _type(column: Column[Any]) -> str:
    if isinstance(column.type, JSON | UtcTime):
        return "json" if isinstance(column.type, JSON) else "time"
    return column.type.python_type.__name__


def revision(connection: Connection) -> str:
    return MigrationContext.configure(connection).get_current_revision() or ""


def row_counts(connection: Connection) -> dict[str, int]:
    tables = Base.metadata.sorted_tables
    return {t.name: connection.scalar(select(func.count()).select_from(t)) or 0 for t in tables}


def run_counts(connection: Connection) -> dict[str, int]:
    """By project."""
    query = select(Run.project, func.count()).group_by(Run.project).order_by(Run.project)
    return {project: count for project, count in connection.execute(query)}


@contextlib.contextmanager
def dumped(database: Database) -> Iterator[Dump]:
    def rows(connection: Connection) -> Iterator[Rows]:
        for table in Base.metadata.sorted_tables:
            columns = (cast(c, Text).label(c.name) if _type(c) == "json" else c for c in table.c)
            query = select(*columns).order_by(*table.primary_key)
            yield from bulk.batches(connection, table.name, query)

    types = {t.name: {c.name: _type(c) for c in t.c} for t in Base.metadata.sorted_tables}
    with bulk.snapshot(database) as connection:
        yield Dump(revision(connection), types, row_counts(connection), rows(connection))


def merge(connection: Connection, dump: Dump) -> Counter[str]:
    """Add the rows that the store lacks, and count them by table. Its own rows stay as they are."""
    for name, columns in dump.types.items():
        table = Base.metadata.tables.get(name)
        if table is None or not columns.keys() <= set(table.c.keys()):
            raise RefusedError(
                f"it has the schema {dump.schema}, whose table {name} this benchsys does not know "
                "in that form: upgrade benchsys"
            )
        if lacking := {*table.primary_key.columns.keys(), *_unique(table)} - columns.keys():
            raise RefusedError(f"its table {name} lacks the column {min(lacking)}")
    merger, added = _Merger(connection), Counter[str]()
    for rows in dump.rows:
        with bulk.refusing(connection, f"its table {rows.table}"):
            added[rows.table] += merger.add(rows)
    return +added


def _unique(table: Table) -> list[str]:
    keys = [c.columns.keys() for c in table.constraints if isinstance(c, UniqueConstraint)]
    return min(keys, default=[] if "id" in table.c else table.primary_key.columns.keys())


def _identity(table: Table) -> Sequence[str]:
    """What makes a row the same in two stores. It starts with a column that narrows a search."""
    plain = [c for c in table.c if c.name != "id" and _type(c) != "json"]
    every = [c.name for c in sorted(plain, key=lambda c: (c.nullable, not c.foreign_keys))]
    return _unique(table) or _IDENTITIES.get(table.name) or every


class _Merger:
    """Rows keep their ids in a table that was empty, so `alert 7` is still that after a move."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._occupied = {
            table
            for table in Base.metadata.sorted_tables
            if connection.scalar(select(literal(1)).select_from(table).limit(1))
        }
        self._ids: dict[Table, dict[int, int]] = {t: {} for t in self._occupied if "id" in t.c}
        self._last_before = {table: bulk.last_id(connection, table) for table in self._ids}

    def add(self, rows: Rows) -> int:
        table = Base.metadata.tables[rows.table]
        columns = {name: self._value(table.c[name], v) for name, v in rows.columns.items()}
        if table in self._occupied:
            columns = self._new(table, columns)
        bulk.append(self._connection, table, columns)
        return len(Rows(table.name, columns))

    def _value(self, column: Column[Any], values: Sequence[Any]) -> Sequence[Any]:
        """Checked, since SQLite would take anything, and with this store's ids."""
        kind = _type(column)
        if set(map(type, values)) - _PYTHON_TYPES[kind] - {type(None)}:
            raise RefusedError(f"{column} holds something other than {kind} values")
        if kind == "json" and not all(map(_is_json, set(values) - {None})):
            raise RefusedError(f"{column} holds damaged JSON")
        for key in column.foreign_keys:
            if (ids := self._ids.get(key.column.table)) is not None:
                try:
                    return [None if value is None else ids[value] for value in values]
                except KeyError as error:
                    raise RefusedError(f"{column} names a row that it lacks, {error}") from None
        return values

    def _new(self, table: Table, columns: dict[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
        names = [name for name in _identity(table) if name in columns]
        numbered = table in self._ids
        query = select(table.c.id if numbered else literal(0), *(table.c[name] for name in names))
        query = query.where(table.c[names[0]].in_(set(columns[names[0]])))
        if numbered:  # two rows of the file may look alike, and both belong
            query = query.where(table.c.id <= self._last_before[table])
        present = {tuple(row[1:]): row[0] for row in self._connection.execute(query)}
        found = list(map(present.get, zip(*(columns[name] for name in names), strict=True)))
        new = [place for place, number in enumerate(found) if number is None]
        if numbered:
            for number, place in enumerate(new, bulk.last_id(self._connection, table) + 1):
                found[place] = number
            self._ids[table].update(zip(columns["id"], found, strict=True))  # type: ignore[arg-type]
            columns = columns | {"id": found}
        return {name: [values[place] for place in new] for name, values in columns.items()}


@functools.lru_cache(bulk.BATCH)
def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
