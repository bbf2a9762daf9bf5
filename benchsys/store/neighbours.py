"""The values of a run's series in the runs around it."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import select

from benchsys.spec.result import Run, Status
from benchsys.store import tables
from benchsys.store.database import Database
from benchsys.store.rows import in_parts
from benchsys.store.tables import Measurement, Result, Series

_RUNS = 30


def values_around(
    database: Database, run: Run, wanted: Collection[tuple[int | None, str]], without: Run
) -> dict[tuple[int | None, str], list[float]]:
    """For each result id and metric, the values in the order of time, but for the two runs' own.

    They come from the nearest runs of the same suite that used the same hardware.
    """
    own = select(Result.id, Series.metric, Series.id).filter_by(run_id=run.id)
    own = own.join(Series, Series.benchmark_id == Result.benchmark_id)
    timed = Result.status.in_([status.value for status in Status if status.timed])
    values = select(Measurement.series_id, Result.run_id, Measurement.value).join(Result)
    found = defaultdict(list)
    with database.transaction() as connection:
        series = {(r, m): number for r, m, number in connection.execute(own) if (r, m) in wanted}
        hardware = connection.scalars(select(Result.hardware).filter_by(run_id=run.id).distinct())
        alike = select(Result.id).where(
            Result.run_id == tables.Run.id, Result.hardware.in_(hardware.all())
        )
        query = select(tables.Run.id).filter_by(project=run.project, suite=run.suite or None)
        query = query.where((tables.Run.kind != "comparison") | (tables.Run.id == run.id))
        query = query.where(alike.exists()).order_by(tables.Run.started_at, tables.Run.id)
        places = {number: place for place, number in enumerate(connection.scalars(query))}
        others = [number for number in places if number not in (run.id, without.id)]
        others.sort(key=lambda number: abs(places[number] - places.get(run.id or 0, 0)))
        values = values.where(timed, Result.run_id.in_(others[:_RUNS]))
        for part in in_parts(list(series.values())):
            for number, run_id, value in connection.execute(
                values.where(Measurement.series_id.in_(part))
            ):
                found[number].append((places[run_id], value))
    return {key: [value for _, value in sorted(found[number])] for key, number in series.items()}
