"""Finding rows by a unique key, and creating those that are missing."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection, insert, select

from benchsys.store.tables import Base

Row = dict[str, Any]
Key = tuple[Any, ...]
T = TypeVar("T")
_KEYS_PER_QUERY = 500


def in_parts(items: Sequence[T], size: int = 10_000) -> Iterator[Sequence[T]]:
    """A statement takes only so many parameters."""
    return (items[start : start + size] for start in range(0, len(items), size))


def find(
    connection: Connection, table: type[Base], key: Sequence[str], wanted: Iterable[Key]
) -> dict[Key, int]:
    """The ids of the rows that exist."""
    columns = [table.__table__.c[name] for name in key]
    found = {}
    for keys in in_parts(list(wanted), _KEYS_PER_QUERY):
        # One IN a column: unlike an IN over tuples, that lets SQLite use the index.
        values = zip(*keys, strict=True)
        matches = [column.in_(set(some)) for column, some in zip(columns, values, strict=True)]
        for row in connection.execute(select(table.__table__.c.id, *columns).where(*matches)):
            found[tuple(row[1:])] = row[0]
    return found


def ensure(
    connection: Connection, table: type[Base], key: Sequence[str], rows: Iterable[Row]
) -> list[int]:
    """An id for each row, in order. The caller holds the write lock."""
    rows = list(rows)
    keys = [tuple(row[name] for name in key) for row in rows]
    ids = find(connection, table, key, set(keys))
    if missing := {k: row for k, row in zip(keys, rows, strict=True) if k not in ids}:
        connection.execute(insert(table), list(missing.values()))
        ids |= find(connection, table, key, missing)
    return [ids[k] for k in keys]
