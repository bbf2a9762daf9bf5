"""Storing runs and results. Storing a result a second time changes nothing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, insert, select, update

from benchsys.kinds.registry import spec_of
from benchsys.spec.case import IDENTITY, Case, fingerprint
from benchsys.spec.metrics import MetricSpec
from benchsys.spec.result import Commit, Result, Run, Status
from benchsys.store import liveness, tables
from benchsys.store.database import Database
from benchsys.store.renames import current_names
from benchsys.store.rows import Row, ensure, find

RESULT = TypeAdapter(Result)
IN_COLUMNS = ("id", "status", "message", "duration", "hardware", "seed")
_MEASURED = ("metrics", "specs", "intervals", "samples")


@dataclass(frozen=True)
class Batch:
    """Results of one run, with all that storing them needs, so that it can wait in a file."""

    run_uid: str
    results: list[Result]
    nodes: dict[str, dict[str, Any]]
    """The facts of the nodes that they name."""
    state: str | None = None
    """The run's final state, in its last batch."""


def begin_run(database: Database, run: Run) -> int:
    with database.transaction(write=True) as connection:
        liveness.mark_abandoned(connection)
        row = {
            "uid": run.uid,
            "project": run.project,
            "kind": run.kind,
            "state": run.state,
            "suite": run.suite,
            "seed": run.seed,
            "planned": run.planned,
            "started_at": run.started,
            "commit_id": run.commit and commit_id(connection, run.project, run.commit),
            "branch": run.branch,
            "dirty": run.dirty,
            "pull_request": run.pull_request,
            "options": liveness.signed(run.options) if run.state == "running" else run.options,
        }
        return ensure(connection, tables.Run, ["uid"], [row])[0]


def reopen_run(database: Database, run_id: int, planned: int) -> None:
    """Skipped cases are decided anew, since the node that they lacked may be back."""
    with database.transaction(write=True) as connection:
        connection.execute(delete(tables.Result).filter_by(run_id=run_id, status=Status.SKIPPED))
        _sign(connection, {"id": run_id}, planned=planned)


def beat(database: Database, run_uid: str) -> None:
    """Tell other machines that the run goes on."""
    with database.transaction(write=True) as connection:
        _sign(connection, {"uid": run_uid})


def _sign(connection: Connection, run: Row, **values: Any) -> None:
    options = connection.scalar(select(tables.Run.options).filter_by(**run)) or {}
    values |= {"state": "running", "finished_at": None, "options": liveness.signed(options)}
    connection.execute(update(tables.Run).filter_by(**run).values(values))


def commit_id(connection: Connection, project: str, commit: Commit) -> int:
    return ensure(
        connection, tables.Commit, ["project", "sha"], [vars(commit) | {"project": project}]
    )[0]


def store(database: Database, batch: Batch) -> list[int] | None:
    """The results' ids; None if the run is not in this database."""
    with database.transaction(write=True) as connection:
        query = select(tables.Run).filter_by(uid=batch.run_uid)
        if (run := connection.execute(query).first()) is None:
            return None
        environments = _environment_ids(connection, run.id, batch.nodes)
        # A pull request's rename may never be merged, so only sweeps declare one.
        declaring = (result.case for result in batch.results if run.kind == "sweep")
        names = current_names(connection, run.project, declaring)
        ids = _store_results(connection, run.id, run.project, batch.results, environments, names)
        if run.kind == "sweep" and not run.pull_request and not _outdated(connection, run):
            _correct_series(connection, dict(zip(ids, batch.results, strict=True)))
        if batch.state is not None:
            ending = {"state": batch.state, "finished_at": datetime.now(UTC)}
            ending["options"] = liveness.unsigned(run.options)
            connection.execute(update(tables.Run).filter_by(id=run.id).values(ending))
        return ids


def _environment_ids(
    connection: Connection, run_id: int, nodes: Mapping[str, Mapping[str, Any]]
) -> dict[str, int]:
    rows = [
        {
            "fingerprint": fingerprint(name, facts),
            "node": name,
            "hardware": {key: value for key, value in facts.items() if key != "packages"},
            "packages": facts["packages"],
        }
        for name, facts in nodes.items()
    ]
    ids = ensure(connection, tables.Environment, ["fingerprint"], rows)
    linked = connection.scalars(
        select(tables.RunEnvironment.environment_id).filter_by(run_id=run_id)
    )
    for number in set(ids) - set(linked):
        connection.execute(
            insert(tables.RunEnvironment).values(run_id=run_id, environment_id=number)
        )
    return dict(zip(nodes, ids, strict=True))


def identity(case: Case, hardware: str) -> Row:
    """What makes a benchmark, besides its project and its job."""
    row = {name: getattr(case, name) for name in IDENTITY}
    row |= {"hardware": hardware, "drawn": case.choices is not None}
    return row | {"fingerprint": fingerprint(row)}


def _store_results(
    connection: Connection,
    run_id: int,
    project: str,
    results: Sequence[Result],
    environments: Mapping[str, int],
    names: Mapping[str, str],
) -> list[int]:
    benchmarks = ensure(
        connection,
        tables.Benchmark,
        ["project", "job", "fingerprint"],
        (
            identity(r.case, r.hardware)
            | {"project": project, "job": names.get(r.case.job, r.case.job)}
            for r in results
        ),
    )
    rows = [
        _result_row(result)
        | {"run_id": run_id, "benchmark_id": benchmark}
        | {"environment_id": environments.get(result.node)}
        for result, benchmark in zip(results, benchmarks, strict=True)
    ]
    key = ["run_id", "case_id", "hardware"]
    earlier = find(connection, tables.Result, key, (tuple(map(row.get, key)) for row in rows))
    ids = ensure(connection, tables.Result, key, rows)
    new = {number: pair for number, *pair in zip(ids, results, benchmarks, strict=True)}
    for number in earlier.values():
        new.pop(number, None)
    _store_measurements(connection, ((number, *pair) for number, pair in new.items()))
    return ids


def _result_row(result: Result) -> Row:
    return {
        "case_id": result.case.id,
        "hardware": result.hardware,
        "status": result.status.value,
        "known": bool(result.excuse),
        "message": result.message,
        "duration": result.duration,
        "stored_at": datetime.now(UTC),
        "details": RESULT.dump_python(
            result, mode="json", exclude={*IN_COLUMNS, *_MEASURED}, exclude_defaults=True
        ),
    }


def _store_measurements(connection: Connection, results: Iterable[tuple[Any, ...]]) -> None:
    series, rows = [], []
    for result_id, result, benchmark_id in results:
        for metric, value in result.metrics.items():
            declared = _declared(spec_of(result, metric) or MetricSpec())
            series.append({"benchmark_id": benchmark_id, "metric": metric, **declared})
            low, high = result.intervals.get(metric, (None, None))
            row = {"result_id": result_id, "value": value, "low": low, "high": high}
            rows.append(row | {"samples": result.samples.get(metric)})
    ids = ensure(connection, tables.Series, ["benchmark_id", "metric"], series)
    if rows:
        rows = [row | {"series_id": number} for row, number in zip(rows, ids, strict=True)]
        connection.execute(insert(tables.Measurement), rows)


def _declared(spec: MetricSpec) -> Row:
    return {"unit": spec.unit, "direction": spec.direction.value}


def _correct_series(connection: Connection, results: Mapping[int, Result]) -> None:
    """A series follows what its metric now declares, so that a corrected `better=` has effect."""
    series, measured = tables.Series, tables.Measurement.result_id
    query = select(measured, series).join(series).where(measured.in_(results))
    for row in connection.execute(query).all():
        spec = spec_of(results[row.result_id], row.metric)
        if spec and (spec.unit, spec.direction) != (row.unit, row.direction):
            connection.execute(update(series).filter_by(id=row.id), _declared(spec))


def _outdated(connection: Connection, run: Any) -> bool:
    """Whether a later commit has been swept, as it has when history is filled in."""
    commit = tables.Commit
    sweeps = select(tables.Run.commit_id).filter_by(kind="sweep", pull_request=None)
    own = select(commit.committed_at).filter_by(id=run.commit_id).scalar_subquery()
    later = select(commit.id).filter_by(project=run.project).where(commit.committed_at > own)
    return connection.scalar(later.where(commit.id.in_(sweeps)).limit(1)) is not None
