"""Taking imported files out of the store again."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, Text, delete, exists, func, select, update

from benchsys.store import tables
from benchsys.store.earlier_imports import READING
from benchsys.store.rows import in_parts
from benchsys.store.tables import Alert, Change, Import, Measurement, Result, Run, Series

_REREAD = "+"
_TABLES = ("csv", "jsonl", "parquet")


class StoredFile(NamedTuple):
    id: int
    name: str
    format: str
    imported_at: datetime
    digest: str
    """Of its content and the options."""
    content: str | None
    """Of its content alone, which earlier releases did not keep."""
    runs: list[int]


def files(connection: Connection, project: str) -> list[StoredFile]:
    """The oldest first."""
    query = (
        select(Import, Run.id.label("run"), Run.options[READING].as_string().label("content"))
        .join_from(Import, Run)
        .where(Import.project == project)
    )
    found: dict[int, StoredFile] = {}
    for row in connection.execute(query.order_by(Import.imported_at, Run.id)):
        digest = row.digest.partition(_REREAD)[0]
        file = StoredFile(
            row.id, row.file_name, row.format, row.imported_at, digest, row.content, []
        )
        found.setdefault(row.id, file).runs.append(row.run)
    return list(found.values())


def remove(connection: Connection, project: str, chosen: Sequence[StoredFile]) -> Counter[str]:
    """With all that nothing else refers to. Gives the numbers of rows that went."""
    before = _counts(connection)
    owned: dict[Any, set[int]] = {
        column: set()
        for column in (
            Run.commit_id,
            Result.benchmark_id,
            Result.environment_id,
            Measurement.series_id,
        )
    }
    alerts: set[int] = set()
    for part in in_parts([file.id for file in chosen], 1000):
        runs = select(Run.id).where(Run.import_id.in_(part))
        results = select(Result.id).where(Result.run_id.in_(runs))
        within = {
            Run: Run.id.in_(runs),
            Result: Result.run_id.in_(runs),
            Measurement: Measurement.result_id.in_(results),
        }
        for column, ids in owned.items():
            query = select(column).where(within[column.class_], column.is_not(None))
            ids.update(connection.scalars(query.distinct()))
        bounded = Change.before_run_id.in_(runs) | Change.after_run_id.in_(runs)
        alerts.update(connection.scalars(select(Change.alert_id).where(bounded)))
        connection.execute(delete(Import).where(Import.id.in_(part)))
    commits, benchmarks, environments, series = owned.values()
    emptied = ~exists().where(Result.benchmark_id == Change.benchmark_id) | (
        Change.series_id.is_not(None) & ~exists().where(Measurement.series_id == Change.series_id)
    )
    for part in in_parts(sorted(benchmarks)):
        left = delete(Change).where(Change.benchmark_id.in_(part), emptied)
        alerts.update(connection.scalars(left.returning(Change.alert_id)))
    _drop_unused(connection, Alert, alerts, Change.alert_id)
    _drop_unused(connection, Series, series, Measurement.series_id)
    _drop_unused(connection, tables.Benchmark, benchmarks, Result.benchmark_id)
    users = (tables.RunEnvironment.environment_id, Result.environment_id)
    _drop_unused(connection, tables.Environment, environments, *users)
    named = (Alert.last_good_commit_id, Alert.first_bad_commit_id, Alert.culprit_commit_id)
    _drop_unused(connection, tables.Commit, commits, Run.commit_id, *named)
    _read_again(connection, project, chosen)
    return before - _counts(connection)


def _counts(connection: Connection) -> Counter[str]:
    counted = {
        "runs": Run,
        "results": Result,
        "values": Measurement,
        "series": Series,
        "alerts": Alert,
    }
    queries = {noun: select(func.count()).select_from(table) for noun, table in counted.items()}
    return Counter({noun: connection.scalar(query) or 0 for noun, query in queries.items()})


def _drop_unused(connection: Connection, table: Any, ids: Collection[int], *users: Any) -> None:
    for part in in_parts(sorted(ids)):
        unused = (~exists().where(user == table.id) for user in users)
        connection.execute(delete(table).where(table.id.in_(part), *unused))


def _read_again(connection: Connection, project: str, removed: Sequence[StoredFile]) -> None:
    """A later file may hold the removed runs too, so its digest must not say that all is stored."""
    earliest = min(file.imported_at for file in removed)
    connection.execute(
        update(Import)
        .where(Import.project == project, Import.imported_at >= earliest)
        .where(
            Import.format.in_({file.format for file in removed}), ~Import.digest.contains(_REREAD)
        )
        .where(Import.file_name.in_({file.name for file in removed}) | Import.format.in_(_TABLES))
        .values(digest=Import.digest + _REREAD + Import.id.cast(Text))
    )
