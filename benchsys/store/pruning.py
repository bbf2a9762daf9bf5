"""Dropping the bulky parts of old results. Values, verdicts, causes and alerts all stay."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Select, Text, bindparam, delete, func, select, update

from benchsys.store.database import Database
from benchsys.store.rows import in_parts
from benchsys.store.tables import Comparison, Measurement, Profile, Result, Run, Verdict


@dataclass(frozen=True)
class Pruned:
    measurements: int
    verdicts: int
    """Both count the rows whose samples go."""
    logs: int
    traces: int
    bytes: int


def prune(database: Database, project: str | None, before: datetime, dry_run: bool) -> Pruned:
    """Of one project, or of all."""
    runs = select(Run.id).where(Run.started_at < before)
    runs = runs if project is None else runs.filter_by(project=project)
    results = select(Result.id).where(Result.run_id.in_(runs))
    comparisons = select(Comparison.id).where(Comparison.head_run_id.in_(runs))
    old: list[tuple[Any, Any]] = [
        (Measurement, Measurement.result_id.in_(results)),
        (Verdict, Verdict.comparison_id.in_(comparisons)),
    ]
    counts, size = [], 0
    with database.transaction(write=not dry_run) as connection:
        for table, condition in old:
            chosen = condition & table.samples.is_not(None)
            length = func.sum(func.length(table.samples.cast(Text)))
            count, total = connection.execute(select(func.count(), length).where(chosen)).one()
            counts.append(count)
            size += total or 0
            if not dry_run:
                connection.execute(update(table).where(chosen).values(samples=None))
        logs, total = _prune_logs(connection, results, dry_run)
        verdicts = select(Verdict.id).where(Verdict.comparison_id.in_(comparisons))
        traced = Profile.verdict_id.in_(verdicts)
        traces = connection.scalars(select(Profile.size).where(traced)).all()
        if not dry_run:
            connection.execute(delete(Profile).where(traced))
    pruned = Pruned(counts[0], counts[1], logs, len(traces), size + total + sum(traces))
    if database.file and pruned.bytes and not dry_run:
        database.compact()
    return pruned


def _prune_logs(connection: Connection, results: Select[Any], dry_run: bool) -> tuple[int, int]:
    ids = connection.scalars(results.where(Result.details.cast(Text).contains('"log":'))).all()
    count = size = 0
    for part in in_parts(ids):
        query = select(Result.id, Result.details).where(Result.id.in_(part))
        logged = {number: d for number, d in connection.execute(query) if d.get("log")}
        count += len(logged)
        size += sum(len(details.pop("log")) for details in logged.values())
        if logged and not dry_run:
            rows = [{"key": number, "details": details} for number, details in logged.items()]
            connection.execute(update(Result).where(Result.id == bindparam("key")), rows)
    return count, size
