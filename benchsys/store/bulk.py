"""Moving many rows in and out, by column and without the cost of a statement for each."""

import contextlib
import gc
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Boolean, Column, Connection, Select, Table, Text, func, select, type_coerce
from sqlalchemy.exc import DBAPIError

from benchsys.errors import UsageError
from benchsys.spec.dump import Rows
from benchsys.store.database import Database
from benchsys.store.tables import Base, UtcTime

BATCH = 10_000
_OBJECTS_PER_COLLECTION = 500_000
_SQLITE_CACHE_KIB = 128 << 10  # an index that does not fit is read again for each row


class RefusedError(UsageError):
    """The rows do not fit the store."""


def table_of(model: type[Base]) -> Table:
    return Base.metadata.tables[model.__tablename__]


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Searching millions of live tuples for cycles would take a fifth of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextlib.contextmanager
def loading(database: Database) -> Iterator[Connection]:
    """One transaction, so that all is stored or nothing."""
    with _collecting_seldom(), database.transaction(write=True) as connection:
        if database.file:
            connection.exec_driver_sql(f"PRAGMA cache_size = -{_SQLITE_CACHE_KIB}")
        yield connection


@contextlib.contextmanager
def refusing(connection: Connection, what: str) -> Iterator[None]:
    """Turns the database's objection to a row into a message."""
    driver = connection.dialect.loaded_dbapi
    try:
        yield
    except (DBAPIError, driver.Error, UnicodeEncodeError, OverflowError) as error:
        cause = getattr(error, "orig", error)
        if isinstance(cause, driver.OperationalError | driver.InterfaceError):
            if cause is error:  # from COPY, which SQLAlchemy does not see
                raise DBAPIError.instance(None, None, cause, driver.Error) from None
            raise
        raise RefusedError(f"{what} cannot be stored: {str(cause).splitlines()[0]}") from None


@contextlib.contextmanager
def snapshot(database: Database) -> Iterator[Connection]:
    """Every query sees the same moment, whatever is written meanwhile."""
    with _collecting_seldom(), database.transaction() as connection:
        if not database.file:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield connection


def last_id(connection: Connection, table: Table) -> int:
    return connection.scalar(select(func.max(table.c.id))) or 0


def append(connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]]) -> None:
    """A JSON column is given as its text."""
    if not all(map(len, columns.values())):
        return
    # sqlite3 binds None and bool several times slower than numbers and text.
    columns = {
        name: values
        for name, values in columns.items()
        if table.c[name].server_default or values.count(None) < len(values)
    }
    quote = connection.dialect.identifier_preparer.quote
    target = f"{quote(table.name)} ({', '.join(map(quote, columns))})"
    bound = (_bound(connection, table.c[name], values) for name, values in columns.items())
    rows = list(zip(*bound, strict=True))
    if connection.dialect.driver != "psycopg":
        mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
        marks = ", ".join([mark] * len(columns))
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks})", rows)
    else:
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    if "id" in columns and connection.dialect.name == "postgresql":
        sequence = func.pg_get_serial_sequence(table.name, "id")
        connection.execute(select(func.setval(sequence, last_id(connection, table))))


def _bound(connection: Connection, column: Column[Any], values: Sequence[Any]) -> Sequence[Any]:
    dialect = connection.dialect
    if not isinstance(column.type, UtcTime | Boolean):
        return values
    process = column.type.dialect_impl(dialect).bind_processor(dialect)
    written = {value: process(value) if process else value for value in set(values)}
    return list(map(written.get, values))


def batches(connection: Connection, name: str, query: Select[Any]) -> Iterator[Rows]:
    """Rows share few times, so each is converted once a batch and not by SQLAlchemy for each."""
    columns, dialect = query.selected_columns, connection.dialect
    times = [key for key, column in columns.items() if isinstance(column.type, UtcTime)]
    raw = (type_coerce(c, Text).label(key) if key in times else c for key, c in columns.items())
    convert: Any = UtcTime().dialect_impl(dialect).result_processor(dialect, None)
    # SQLAlchemy's names are a subclass of str, on which serialisers are several times slower.
    name, *names = map("".join, (name, *columns.keys()))
    result = connection.execute(query.with_only_columns(*raw).execution_options(yield_per=BATCH))
    for rows in result.partitions():
        batch: dict[str, Sequence[Any]] = dict(zip(names, zip(*rows, strict=True), strict=True))
        for key in times:
            converted = {time: convert(time) for time in set(batch[key])}
            batch[key] = list(map(converted.get, batch[key]))
        yield Rows(name, batch)
