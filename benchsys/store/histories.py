"""A project's whole history, read as arrays for detection; and where detection saw changes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Select, case, delete, insert, select, update

from benchsys.kinds.registry import stored_spec
from benchsys.spec.alert import Benchmark
from benchsys.spec.metrics import MetricSpec
from benchsys.spec.result import Commit, Status
from benchsys.store import tables
from benchsys.store.alerts import benchmark_of
from benchsys.store.reading import commit_of
from benchsys.store.rows import ensure, in_parts
from benchsys.store.tables import Measurement, Result, Run, Series

_ROWS_AT_ONCE = 20_000
_POINT = np.dtype([("series", np.int64), ("run", np.int64), ("value", np.float64)])


class HistoryRun(NamedTuple):
    id: int
    ordinal: int
    kind: str
    state: str
    suite: str | None
    options: dict[str, Any]
    commit: Commit | None


@dataclass(frozen=True, slots=True)
class Watched:
    series_id: int
    benchmark: Benchmark
    metric: str
    spec: MetricSpec


class PastStatus(NamedTuple):
    run_id: int
    status: Status
    known: bool
    message: str
    cause: str | None


def runs(connection: Connection, project: str) -> list[HistoryRun]:
    """In the history's order."""
    commit = tables.Commit
    own = (getattr(Run, name) for name in HistoryRun._fields[:-1])
    query = select(*own, commit.sha, commit.first_parent, commit.subject, commit.committed_at)
    query = query.outerjoin(commit).where(Run.project == project, Run.ordinal.is_not(None))
    return [
        HistoryRun._make([*row[:6], commit_of(row)])
        for row in connection.execute(query.order_by(Run.ordinal))
    ]


def benchmarks(connection: Connection, project: str) -> dict[int, Benchmark]:
    query = select(tables.Benchmark).filter_by(project=project, drawn=False)
    return {row.id: benchmark_of(row) for row in connection.execute(query)}


def series(connection: Connection, project: str, known: dict[int, Benchmark]) -> list[Watched]:
    query = select(Series).join(tables.Benchmark).filter_by(project=project, drawn=False)
    found = []
    for row in connection.execute(query.order_by(Series.id)):
        benchmark = known[row.benchmark_id]
        spec = stored_spec(benchmark.case, row.metric, row.unit, row.direction)
        found.append(Watched(row.id, benchmark, row.metric, spec))
    return found


def points(
    connection: Connection, history: Sequence[HistoryRun], series_ids: Collection[int]
) -> dict[int, tuple[NDArray[np.int32], NDArray[np.float64]]]:
    """By series, its runs' places in `history` and its values, in that order.

    One pass in the order of the tables: a query for each series would read every page many times.
    """
    if not history or not series_ids:
        return {}
    place_of = np.full(max(run.id for run in history) + 2, -1, np.int32)
    place_of[[run.id for run in history]] = np.arange(len(history))
    wanted = np.zeros(max(series_ids) + 2, bool)
    wanted[list(series_ids)] = True
    timed = [status.value for status in Status if status.timed]
    query = select(Measurement.series_id, Result.run_id, Measurement.value).join(Result)
    parts = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))]
    for chunk in _chunks(connection, query.where(Result.status.in_(timed))):
        places = place_of.take(chunk["run"], mode="clip")
        kept = (places >= 0) & wanted.take(chunk["series"], mode="clip")
        parts.append((chunk["series"][kept].astype(np.int32), places[kept], chunk["value"][kept]))
    owners, places, values = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((places, owners))
    numbers, starts = np.unique(owners[order], return_index=True)
    pieces = (np.split(column[order], starts[1:]) for column in (places, values))
    return dict(zip(numbers.tolist(), zip(*pieces, strict=True), strict=False))


def _chunks(connection: Connection, query: "Select[int, int, float]") -> Iterator[NDArray[Any]]:
    result = connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE))
    for rows in result.partitions():
        yield np.fromiter(map(tuple, rows), _POINT, len(rows))


def outcomes(
    connection: Connection, project: str, also: Iterable[int]
) -> dict[int, list[PastStatus]]:
    """In the history's order, for each benchmark that ever failed there, and those in `also`."""
    in_history = (Run.project == project, Run.ordinal.is_not(None))
    failed = Result.status.in_([status.value for status in Status if status.failed])
    failing = select(Result.benchmark_id).join(Run).where(failed, ~Result.known, *in_history)
    ids = sorted({*connection.scalars(failing.distinct()), *also})
    columns = (getattr(Result, name) for name in PastStatus._fields[:-1])
    cause = case((failed, Result.details["cause"].as_string()))
    query = select(Result.benchmark_id, *columns, cause)
    query = query.join(Run).where(*in_history).order_by(Run.ordinal)
    found = defaultdict(list)
    for part in in_parts(ids):
        some = Result.benchmark_id.in_(part)
        for number, run_id, status, *rest in connection.execute(query.where(some)):
            found[number].append(PastStatus(run_id, Status(status), *rest))
    return found


class Entry(NamedTuple):
    run_id: int
    benchmark_id: int
    case_id: str
    status: str
    message: str


def entries(connection: Connection, run_ids: Collection[int]) -> list[Entry]:
    """What these runs hold."""
    query = select(*(getattr(Result, name) for name in Entry._fields))
    return list(map(Entry._make, connection.execute(query.where(Result.run_id.in_(run_ids)))))


def packages(connection: Connection, run_id: int, hardware: str) -> dict[str, str]:
    """The versions with which a run measured a hardware class."""
    own = select(Result.environment_id).filter_by(run_id=run_id, hardware=hardware).limit(1)
    query = select(tables.Environment.packages).where(
        tables.Environment.id == own.scalar_subquery()
    )
    return connection.scalar(query) or {}


def series_of(connection: Connection, result_id: int | None, metric: str | None) -> int | None:
    query = select(Series.id).join(Result, Result.benchmark_id == Series.benchmark_id)
    return connection.scalar(query.where(Result.id == result_id, Series.metric == metric))


def save_change_points(connection: Connection, project: str, rows: list[dict[str, Any]]) -> None:
    """They take the place of the last detection's."""
    own = select(Run.id).filter_by(project=project)
    connection.execute(delete(tables.ChangePoint).where(tables.ChangePoint.run_id.in_(own)))
    if rows:
        connection.execute(insert(tables.ChangePoint), rows)
    (number,) = ensure(connection, tables.Project, ["name"], [{"name": project}])
    connection.execute(
        update(tables.Project).filter_by(id=number), {"detected_at": datetime.now(UTC)}
    )
