"""Reading runs and results back."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, func, select

from benchsys.errors import NotStoredError
from benchsys.spec.case import ID_LENGTH
from benchsys.spec.compilation import PastTimes
from benchsys.spec.metrics import COLD, WARM, Direction, MetricSpec, plain_spec
from benchsys.spec.result import Commit, LastResult, Result, Run, Status
from benchsys.store import liveness, tables
from benchsys.store.database import Database
from benchsys.store.writing import IN_COLUMNS, RESULT

LARGEST_ID = 2**63 - 1
_RECENT_RUNS = 30


def runs(database: Database, project: str, limit: int) -> list[Run]:
    """The latest first, without the sides of comparisons."""
    own = (tables.Run.project == project) & (tables.Run.kind != "comparison")
    return runs_where(database, own, limit)


def run(database: Database, project: str, run_id: int | None) -> Run:
    """The run with this id, or the project's latest."""
    if run_id is None:
        found = runs(database, project, 1)
    else:
        found = runs_where(database, tables.Run.id == min(run_id, LARGEST_ID), 1)
    if not found:
        wanted = f"of the project {project!r}" if run_id is None else run_id
        raise NotStoredError(f"{database.name} has no run {wanted}")
    return found[0]


def runs_where(database: Database, condition: ColumnElement[bool], limit: int) -> list[Run]:
    commit = tables.Commit
    query = (
        select(tables.Run, commit.sha, commit.first_parent, commit.subject, commit.committed_at)
        .outerjoin(commit)
        .where(condition)
        .order_by(tables.Run.id.desc())
        .limit(limit)
    )
    with database.transaction() as connection:
        return [
            Run(
                id=row.id,
                uid=row.uid,
                project=row.project,
                suite=row.suite or "",
                seed=row.seed or 0,
                started=row.started_at,
                finished=row.finished_at,
                state=liveness.state_of(row),
                planned=row.planned,
                commit=commit_of(row),
                branch=row.branch,
                dirty=row.dirty,
                pull_request=row.pull_request,
                kind=row.kind,
                options=liveness.unsigned(row.options),
            )
            for row in connection.execute(query)
        ]


def commit_of(row: Any) -> Commit | None:
    return Commit(row.sha, row.first_parent, row.subject, row.committed_at) if row.sha else None


def counts(database: Database, run_ids: Iterable[int | None]) -> dict[int | None, dict[str, int]]:
    """For each run, its results by status, with known failures under `known`."""
    grouped = (tables.Result.run_id, tables.Result.status, tables.Result.known)
    query = select(*grouped, func.count()).where(grouped[0].in_(run_ids)).group_by(*grouped)
    found: dict[int | None, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    with database.transaction() as connection:
        for run_id, status, known, count in connection.execute(query):
            found[run_id]["known" if known else status] += count
    return found


def nodes(database: Database, run_id: int | None) -> dict[str, dict[str, Any]]:
    """The facts of the nodes that a run used, by name."""
    query = select(tables.Environment).join(tables.RunEnvironment).filter_by(run_id=run_id)
    with database.transaction() as connection:
        return {r.node: r.hardware | {"packages": r.packages} for r in connection.execute(query)}


def results(database: Database, run_id: int | None) -> list[Result]:
    return results_where(database, tables.Result.run_id == run_id)


def latest_result(
    database: Database, project: str, name: str, seed: int | None = None
) -> tuple[int, Result]:
    """A result by its id, or a case's latest, with its run's id. Runs with `seed` come first."""
    query = select(tables.Result.id, tables.Result.run_id).join(tables.Run)
    if is_result_id(name):
        query = query.where(tables.Result.id == int(name))
    else:
        query = query.where(tables.Result.case_id == name, tables.Run.project == project)
    if seed is not None:
        query = query.order_by(tables.Run.seed.is_distinct_from(seed))
    with database.transaction() as connection:
        row = connection.execute(query.order_by(tables.Result.id.desc()).limit(1)).first()
    if row is None:
        raise NotStoredError(f"{database.name} has no result {name}")
    return row.run_id, results_where(database, tables.Result.id == row.id)[0]


def is_result_id(name: str) -> bool:
    return name.isdecimal() and len(name) < ID_LENGTH


def results_where(database: Database, condition: ColumnElement[bool]) -> list[Result]:
    measured: dict[int, dict[str, Any]] = defaultdict(lambda: defaultdict(dict))
    series, specs = tables.Series, defaultdict[int, dict[str, MetricSpec]](dict)
    measurements = (
        select(tables.Measurement, series.metric, series.unit, series.direction)
        .join(tables.Series)
        .join(tables.Result, tables.Result.id == tables.Measurement.result_id)
        .order_by(tables.Series.id)
    )
    seed = func.coalesce(tables.Run.seed, 0).label("seed")  # an imported run has none
    rows = select(tables.Result, seed).join(tables.Run).order_by(tables.Result.id)
    with database.transaction() as connection:
        for m in connection.execute(measurements.where(condition)):
            measured[m.result_id]["metrics"][m.metric] = m.value
            specs[m.result_id][m.metric] = plain_spec(m.unit, Direction(m.direction))
            if m.low is not None:
                measured[m.result_id]["intervals"][m.metric] = (m.low, m.high)
            if m.samples is not None:
                measured[m.result_id]["samples"][m.metric] = m.samples
        return [
            RESULT.validate_python(
                row.details
                | measured.pop(row.id, {})
                | {c: getattr(row, c) for c in IN_COLUMNS}
                | {"specs": specs.pop(row.id, {})}
            )
            for row in connection.execute(rows.where(condition))
        ]


def last_results(database: Database, project: str) -> dict[tuple[str, str], LastResult]:
    """How each case last went in the recent runs, by case id and hardware class."""
    sweeps = select(tables.Run.id).filter_by(project=project, kind="sweep")
    recent = sweeps.order_by(tables.Run.id.desc())
    result = tables.Result
    query = (
        select(result.case_id, result.hardware, result.status, result.duration)
        .where(result.run_id.in_(recent.limit(_RECENT_RUNS)), result.status != Status.SKIPPED)
        .order_by(result.id)
        .execution_options(yield_per=10_000)
    )
    with database.transaction() as connection:
        return {
            (case_id, hardware): LastResult(Status(status), duration)
            for case_id, hardware, status, duration in connection.execute(query)
        }


def compile_times(database: Database, project: str) -> dict[tuple[str, str], PastTimes]:
    """Those of the recent sweeps, by case id and hardware class."""
    sweeps = select(tables.Run.id).filter_by(project=project, kind="sweep")
    recent = sweeps.order_by(tables.Run.id.desc()).limit(_RECENT_RUNS)
    result, metric, value = tables.Result, tables.Series.metric, tables.Measurement.value
    query = (
        select(result.case_id, result.hardware, result.run_id, metric, value)
        .join_from(tables.Series, result, result.benchmark_id == tables.Series.benchmark_id)
        .join(
            tables.Measurement,
            (tables.Measurement.result_id == result.id)
            & (tables.Measurement.series_id == tables.Series.id),
        )
        .where(result.run_id.in_(recent), metric.in_([COLD, WARM]))
        .order_by(result.run_id)
    )
    found: dict[tuple[str, str], PastTimes] = {}
    with database.transaction() as connection:
        for case_id, hardware, run_id, name, seconds in connection.execute(query):
            own = found[key].seconds if (key := (case_id, hardware)) in found else {}
            own.setdefault(name, []).append(seconds)
            found[key] = PastTimes(run_id, own)
    return found
