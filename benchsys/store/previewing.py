"""What a change to the store would do, without keeping it."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import func, select

from benchsys.store.database import Database
from benchsys.store.rows import in_parts
from benchsys.store.tables import Benchmark, Commit, Measurement, Result, Run, Series

_NAMING = ("job", "impl", "params", "dtype", "device", "threads", "hardware")


class _DiscardError(Exception):
    """Ends a transaction by rolling it back."""


@contextlib.contextmanager
def discarded(database: Database) -> Iterator[None]:
    with contextlib.suppress(_DiscardError), database.atomic():
        yield
        raise _DiscardError


def last_series(database: Database) -> int:
    with database.transaction() as connection:
        return connection.scalar(select(func.max(Series.id))) or 0


def runs(database: Database, ids: Sequence[int]) -> list[dict[str, Any]]:
    query = select(Run.started_at, Commit.sha, Run.branch, Run.planned, Run.ordinal).outerjoin(
        Commit
    )
    with database.transaction() as connection:
        return [
            {"time": time.isoformat(), "commit": sha, "branch": branch, "results": results}
            | {"in_history": ordinal is not None}
            for part in in_parts(ids)
            for time, sha, branch, results, ordinal in connection.execute(
                query.where(Run.id.in_(part)).order_by(Run.id)
            )
        ]


def series(database: Database, run_ids: Sequence[int], last_before: int) -> list[dict[str, Any]]:
    """Those that the runs add values to. The runs are the store's newest."""
    if not run_ids:
        return []
    value = Measurement.value
    added = (
        select(Measurement.series_id, func.count().label("values"))
        .add_columns(func.min(value).label("least"), func.max(value).label("greatest"))
        .join_from(Measurement, Result)
        .where(Result.run_id.between(min(run_ids), max(run_ids)))
        .group_by(Measurement.series_id)
        .subquery()
    )
    query = (
        select(*(getattr(Benchmark, name) for name in _NAMING))
        .add_columns(Series.metric, Series.unit, Series.direction)
        .add_columns(added.c["values"], added.c.least, added.c.greatest)
        .add_columns((Series.id > last_before).label("new"))
        .join_from(added, Series, Series.id == added.c.series_id)
        .join(Benchmark)
    )
    with database.transaction() as connection:
        return [
            row._asdict() for row in connection.execute(query.order_by(Benchmark.job, Series.id))
        ]
