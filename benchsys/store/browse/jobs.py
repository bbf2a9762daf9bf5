"""A run's results, a few whole jobs at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from benchsys.spec.result import Result, Run
from benchsys.store import tables
from benchsys.store.browse import runs
from benchsys.store.database import Database

_BATCH = 300  # results, but for the rest of the last job


def batches(
    database: Database, run: Run, text: str, only: Collection[int | None] | None = None
) -> Iterator[list[Result]]:
    """The results that match the text. With `only`, just the jobs of those result ids."""
    result, benchmark = tables.Result, tables.Benchmark
    found = runs.searched(database, run, text).where(~benchmark.drawn)
    query = found.with_only_columns(benchmark.job, result.id)
    jobs = defaultdict(list)
    with database.transaction() as connection:
        for job, number in connection.execute(query.order_by(result.id)):
            jobs[job].append(number)
    ids: list[int] = []
    for _, own in sorted(jobs.items()):
        if only is None or any(number in only for number in own):
            ids += own
        if len(ids) >= _BATCH:
            yield runs.results(database, ids)
            ids = []
    yield runs.results(database, ids)
