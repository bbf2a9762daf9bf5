"""What the store holds of earlier imports, which a new one must continue and not repeat."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection as Connection
from sqlalchemy import func, select

from benchsys.spec.imported import ImportedRun, Reading, python_release
from benchsys.spec.metrics import Direction
from benchsys.store.renames import current_names
from benchsys.store.rows import in_parts
from benchsys.store.tables import (
    Benchmark,
    Commit,
    Environment,
    Import,
    Measurement,
    Result,
    Run,
    Series,
)

QUALIFIERS = "qualifiers"
"""The key of a result's details that holds them."""
READING = "content"
"""The key of a run's options that holds its file's digest. Releases without qualifiers lack it."""
IDENTITY = ("kind", "version", "impl", "dtype", "device", "threads", "timer")
_RECENT = 8
_FAR = 1.5


class StoredBenchmark(NamedTuple):
    id: int
    job: str
    identity: tuple[Any, ...]
    """`IDENTITY`, and the hardware class."""
    params: dict[str, Any]
    qualifiers: dict[str, Any]
    """Those of its latest result."""
    commit: str | None


def benchmarks(
    connection: Connection, project: str, jobs: Collection[str]
) -> Iterator[StoredBenchmark]:
    latest = select(Result.id).where(Result.benchmark_id == Benchmark.id)
    latest = latest.order_by(Result.run_id.desc()).limit(1).correlate(Benchmark)
    query = (
        select(Benchmark, Result.details, Environment.node, Environment.packages, Commit.sha)
        .join_from(Benchmark, Result, Result.id == latest.scalar_subquery())
        .join(Run, Run.id == Result.run_id)
        .outerjoin(Commit, Commit.id == Run.commit_id)
        .outerjoin(Environment, Environment.id == Result.environment_id)
        .where(Benchmark.project == project, Benchmark.kind == "imported")
    )
    for part in in_parts(sorted(jobs)):
        for row in connection.execute(query.where(Benchmark.job.in_(part)).order_by(Benchmark.id)):
            told = row.details.get(QUALIFIERS)
            if told is None:
                python = python_release((row.packages or {}).get("python"))
                told = {k: v for k, v in (("node", row.node), ("python", python)) if v}
            identity = (*(getattr(row, name) for name in IDENTITY), row.hardware)
            yield StoredBenchmark(row.id, row.job, identity, row.params, told, row.sha)


def recent(connection: Connection, benchmark_id: int) -> list[tuple[object, dict[str, float]]]:
    """Its latest results, each as its commit or time, and its values by metric."""
    last = select(Result.id).filter_by(benchmark_id=benchmark_id).order_by(Result.run_id.desc())
    query = (
        select(Result.id, Run.commit_id, Run.started_at, Series.metric, Measurement.value)
        .join_from(Result, Run)
        .join(Measurement, Measurement.result_id == Result.id)
        .join(Series, Series.id == Measurement.series_id)
        .where(Result.id.in_(list(connection.scalars(last.limit(_RECENT)))))
    )
    found: dict[int, tuple[object, dict[str, float]]] = {}
    for number, commit, time, metric, value in connection.execute(query):
        found.setdefault(number, (commit or time, {}))[1][metric] = value
    return list(found.values())


def formats(connection: Connection, project: str) -> set[str]:
    return set(connection.scalars(select(Import.format).filter_by(project=project).distinct()))


def metrics(connection: Connection, project: str, jobs: Collection[str]) -> set[tuple[str, str]]:
    """The imported series of these jobs, each as its job and its metric."""
    query = select(Benchmark.job, Series.metric).join_from(Benchmark, Series).distinct()
    query = query.where(Benchmark.project == project, Benchmark.kind == "imported")
    parts = (query.where(Benchmark.job.in_(part)) for part in in_parts(sorted(jobs)))
    return {(job, metric) for part in parts for job, metric in connection.execute(part)}


def far_apart(connection: Connection, project: str, first_run: int) -> list[str]:
    """The jobs for which two files, one of them new, disagree too much to be repetitions."""
    several = func.count(Run.import_id.distinct()) > 1
    commits = (
        select(Run.commit_id)
        .filter_by(project=project, kind="import", dirty=False)
        .group_by(Run.commit_id)
        .having(several, func.max(Run.id) >= first_run)
    )
    least = func.min(Measurement.value)
    query = (
        select(Benchmark.job)
        .join_from(Run, Result)
        .join(Measurement, Measurement.result_id == Result.id)
        .join(Series, Series.id == Measurement.series_id)
        .join(Benchmark, Benchmark.id == Series.benchmark_id)
        .where(Run.commit_id.in_(commits), ~Run.dirty, Series.direction != Direction.NONE.value)
        .group_by(Benchmark.job, Series.id, Run.commit_id)
        .having(several, func.max(Run.id) >= first_run)
        .having(least > 0, func.max(Measurement.value) > _FAR * least)
    )
    return sorted(set(connection.scalars(query)))


def has_any(connection: Connection, uids: Collection[str]) -> bool:
    """Whether a release without qualifiers stored one of these runs."""
    query = select(Run.id).where(Run.options[READING].as_string().is_(None)).limit(1)
    return any(connection.scalar(query.where(Run.uid.in_(part))) for part in in_parts(list(uids)))


def held(
    connection: Connection, project: str, runs: Mapping[str, ImportedRun], untimed: Collection[str]
) -> set[str]:
    """The runs that an earlier release stored under another uid, as it read the file otherwise."""
    if not runs:
        return set()
    query = (
        select(Run.id, Run.started_at, Commit.sha, Run.branch, Run.dirty)
        .outerjoin(Commit)
        .where(
            Run.project == project, Run.kind == "import", Run.options[READING].as_string().is_(None)
        )
    )
    if not untimed:
        times = [run.origin.time for run in runs.values() if run.origin.time]
        query = query.where(Run.started_at.between(min(times), max(times)))
    stored = defaultdict(list)
    for number, time, *place in connection.execute(query):
        stored[time, *place].append(number)
        stored[None, *place].append(number)
    names = current_names(connection, project) if stored else {}
    values = (
        select(Benchmark.job, Result.hardware, Measurement.value, Series.metric)
        .join_from(Result, Benchmark)
        .join(Measurement, Measurement.result_id == Result.id)
        .join(Series, Series.id == Measurement.series_id)
    )
    found = set()
    for uid, run in runs.items():
        origin = run.origin
        when = None if uid in untimed else origin.time
        if numbers := stored.get((when, origin.commit, origin.branch, origin.dirty)):
            rows = [
                row
                for part in in_parts(numbers)
                for row in connection.execute(values.where(Result.run_id.in_(part)))
            ]
            if _holds(rows, run.readings, names):
                found.add(uid)
    return found


def _holds(rows: Sequence[Any], readings: Sequence[Reading], names: Mapping[str, str]) -> bool:
    """Whether the rows have every value, but for a job's metrics that they lack altogether."""
    there = {(job, hardware, f"{value:.12g}") for job, hardware, value, _ in rows}
    metrics_of = defaultdict(set)
    for job, _, _, metric in rows:
        metrics_of[job].add(metric)
    found = False
    for subject, what, value, *_ in readings:
        if what is None or value is None:
            continue
        job, hardware = names.get(subject.job, subject.job), subject.machine.hardware
        former, factor = what.former or (what, 1)
        if there & {(job, hardware, f"{each:.12g}") for each in (value, value * factor)}:
            found = True
        elif job not in metrics_of or metrics_of[job] & {what.metric, former.metric}:
            return False
    return found
