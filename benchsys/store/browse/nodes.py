"""The nodes that a project ran on, and how steady they were."""

import statistics
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from benchsys.spec.metrics import CONTROL
from benchsys.store.database import Database
from benchsys.store.tables import Environment, Measurement, Result, Run, RunEnvironment, Series

_SAMPLED = 200  # results of a run; case ids are hashes, so the first are a fair and lasting sample


class LastSeen(NamedTuple):
    node: str
    facts: dict[str, Any]
    packages: dict[str, str]
    run_id: int
    at: datetime


def latest(database: Database, project: str) -> list[LastSeen]:
    """Each node as the last run on it found it."""
    used = select(Environment.node, func.max(Run.id).label("run_id")).select_from(RunEnvironment)
    last = used.join(Environment).join(Run).filter_by(project=project).group_by(Environment.node)
    newest = last.subquery()
    query = (
        select(Environment.node, Environment.hardware, Environment.packages, Run.id, Run.started_at)
        .join_from(Environment, RunEnvironment)
        .join(Run)
        .join(newest, (newest.c.node == Environment.node) & (newest.c.run_id == Run.id))
    )
    with database.transaction() as connection:
        rows = connection.execute(query.order_by(Environment.node, Environment.id))
        return list({row.node: LastSeen(*row) for row in rows}.values())


def versions(
    database: Database, ids: Collection[int], names: Collection[str]
) -> dict[int | None, tuple[str, dict[str, str]]]:
    """By environment, its node and the versions of these packages."""
    named = (Environment.packages[name].as_string() for name in names)
    query = select(Environment.id, Environment.node, *named).where(Environment.id.in_(ids))
    with database.transaction() as connection:
        return {
            number: (node, {name: v for name, v in zip(names, found, strict=True) if v})
            for number, node, *found in connection.execute(query)
        }


def controls(database: Database, project: str, runs: int) -> dict[str, dict[str, list[float]]]:
    """By node and hardware class, the control workload's median time in each recent sweep."""
    recent = select(Run.id).filter_by(project=project, kind="sweep").order_by(Run.id.desc())
    some = select(Result.id, Result.benchmark_id, Result.environment_id, Result.hardware)
    sample = some.filter_by(run_id=bindparam("run")).order_by(Result.case_id).limit(_SAMPLED)
    result = sample.subquery()
    series = select(Series.id).filter_by(metric=CONTROL)
    series = series.where(Series.benchmark_id == result.c.benchmark_id).correlate(result)
    value = select(Measurement.value).where(
        Measurement.result_id == result.c.id, Measurement.series_id == series.scalar_subquery()
    )
    query = select(Environment.node, result.c.hardware, value.scalar_subquery())
    query = query.join_from(result, Environment, Environment.id == result.c.environment_id)
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with database.transaction() as connection:
        for run in reversed(connection.scalars(recent.limit(runs)).all()):
            times = defaultdict(list)
            for node, hardware, seconds in connection.execute(query, {"run": run}).all():
                if seconds:
                    times[node, hardware].append(seconds)
            for (node, hardware), own in times.items():
                found[node][hardware].append(statistics.median(own))
    return found
