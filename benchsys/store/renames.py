"""Keeping a job's history when it gets another name."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, insert, select, update

from benchsys.spec.case import Case
from benchsys.store.database import Database
from benchsys.store.tables import Benchmark, Change, Measurement, Rename, Result, Series


def known(database: Database, project: str) -> dict[str, str]:
    with database.transaction() as connection:
        return current_names(connection, project)


def current_names(
    connection: Connection, project: str, cases: Iterable[Case] = ()
) -> dict[str, str]:
    """Former names with their current ones, after recording those that the cases declare.

    A checkout that still uses a former name adds to the same history.
    """
    query = select(Rename.former, Rename.current).where(Rename.project == project)
    names = {former: current for former, current in connection.execute(query)}
    for former, job in {(former, case.job) for case in cases for former in case.former_names}:
        current = names.get(job, job)
        if former not in names and former != current:
            here = Rename.project == project
            connection.execute(
                update(Rename).where(here, Rename.current == former).values(current=current)
            )
            connection.execute(
                insert(Rename).values(project=project, former=former, current=current)
            )
            names = {k: current if v == former else v for k, v in names.items()} | {former: current}
            _move(connection, project, former, current)
    return names


def _move(connection: Connection, project: str, former: str, current: str) -> None:
    def benchmarks(job: str) -> dict[str, int]:
        query = select(Benchmark.fingerprint, Benchmark.id).filter_by(project=project, job=job)
        return {fingerprint: number for fingerprint, number in connection.execute(query)}

    taken = benchmarks(current)
    for fingerprint, old in benchmarks(former).items():
        if fingerprint in taken:  # the new name was run before the rename was declared
            _merge(connection, old, taken[fingerprint])
        else:
            connection.execute(update(Benchmark).filter_by(id=old).values(job=current))


def _merge(connection: Connection, old: int, new: int) -> None:
    def series(benchmark: int) -> dict[str, int]:
        query = select(Series.metric, Series.id).filter_by(benchmark_id=benchmark)
        return {metric: number for metric, number in connection.execute(query)}

    taken = series(new)
    for metric, number in series(old).items():
        if metric in taken:
            for table in (Measurement, Change):
                connection.execute(
                    update(table).filter_by(series_id=number).values(series_id=taken[metric])
                )
        else:
            connection.execute(update(Series).filter_by(id=number).values(benchmark_id=new))
    for owner in (Result, Change):
        connection.execute(update(owner).filter_by(benchmark_id=old).values(benchmark_id=new))
    connection.execute(delete(Benchmark).filter_by(id=old))
