"""Runs, and their results a page at a time."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Select, case, func, select

from benchsys.errors import NotStoredError
from benchsys.kinds.registry import scored_kinds
from benchsys.spec.case import FILE
from benchsys.spec.result import Result, Run, Status
from benchsys.store import reading, tables
from benchsys.store.browse.paging import Page, Window, ids_on_page, place_of
from benchsys.store.browse.search import in_runs, matching
from benchsys.store.database import Database
from benchsys.store.rows import in_parts

_GRAVEST_FIRST = (Status.WRONG, Status.CRASH, Status.ERROR, Status.TIMEOUT, Status.IMPRECISE)
FAILURE_WORDS = (*(status.value for status in _GRAVEST_FIRST), "known")


class Stop(NamedTuple):
    """A run as a place on a chart."""

    id: int
    ordinal: int
    started: datetime
    sha: str | None
    subject: str | None
    committed_at: datetime | None


def by_id(database: Database, ids: Collection[int]) -> dict[int | None, Run]:
    return {run.id: run for run in reading.runs_where(database, tables.Run.id.in_(ids), len(ids))}


def one(database: Database, number: int) -> Run:
    if run := by_id(database, [number]).get(number):
        return run
    raise NotStoredError(f"there is no run {number}")


def listed(database: Database, project: str, window: Window) -> Page[Run]:
    """The latest first, without the sides of comparisons."""
    own = select(tables.Run.id).where(
        tables.Run.project == project, tables.Run.kind != "comparison"
    )
    ids, total = ids_on_page(database, own, window, tables.Run.id.desc())
    return window.page(list(by_id(database, ids).values()), total)


def latest_sweep(database: Database, project: str) -> Run | None:
    """Of the tracked branch, or still running; failing that, any run that is not a comparison's."""
    run = tables.Run
    tracked = run.ordinal.is_not(None) | (run.state == "running")
    query = select(run.id).where(run.project == project, run.kind != "comparison")
    query = query.order_by((run.kind == "sweep").desc(), tracked.desc(), run.id.desc())
    with database.transaction() as connection:
        number = connection.scalar(query.limit(1))
    return None if number is None else one(database, number)


def stops(database: Database, project: str, first: int, last: int) -> list[Stop]:
    """The runs between two places in the history, with both."""
    run, commit = tables.Run, tables.Commit
    query = select(run.id, run.ordinal, run.started_at)
    query = query.add_columns(commit.sha, commit.subject, commit.committed_at).outerjoin(commit)
    query = query.where(run.project == project, run.ordinal.between(first, last))
    with database.transaction() as connection:
        return list(map(Stop._make, connection.execute(query.order_by(run.ordinal))))


def ordinals(database: Database, ids: Collection[int]) -> dict[int, int | None]:
    query = select(tables.Run.id, tables.Run.ordinal).where(tables.Run.id.in_(ids))
    with database.transaction() as connection:
        return {number: ordinal for number, ordinal in connection.execute(query)}


def in_history(database: Database, project: str, ids: Collection[int]) -> dict[int, int]:
    """The ordinals of those among the runs that are in this project's history."""
    run = tables.Run
    query = select(run.id, run.ordinal).where(run.id.in_(ids), run.project == project)
    with database.transaction() as connection:
        return {number: at for number, at in connection.execute(query) if at is not None}


def results(database: Database, ids: Sequence[int]) -> list[Result]:
    """In the order of the ids."""
    found = {
        result.id: result
        for part in in_parts(ids)
        for result in reading.results_where(database, tables.Result.id.in_(part))
    }
    return [found[number] for number in ids]


def owners(database: Database, ids: Collection[int]) -> dict[int | None, tuple[int, int]]:
    """The run and the benchmark of each result."""
    result = tables.Result
    query = select(result.id, result.run_id, result.benchmark_id).where(result.id.in_(ids))
    with database.transaction() as connection:
        return {number: (run, benchmark) for number, run, benchmark in connection.execute(query)}


def searched(database: Database, run: Run, text: str) -> Select[Any]:
    """The ids of the run's results that match the text."""
    query = select(tables.Result.id).filter_by(run_id=run.id).join(tables.Benchmark)
    return query.where(*matching(database, text, in_runs([run.id]), state=tables.Result.status))


def failures(
    database: Database,
    run: Run,
    text: str,
    window: Window,
    word: str = "",
    linked: int | None = None,
) -> Page[Result]:
    """Findings before known failures, and wrong results first. `word` is one of `FAILURE_WORDS`.

    If the `linked` result is among them, the page is the one that holds it.
    """
    result = tables.Result
    gravity = case({s.value: n for n, s in enumerate(_GRAVEST_FIRST)}, value=result.status)
    query = searched(database, run, text).where(result.status.in_(_GRAVEST_FIRST))
    if word:
        own = result.known if word == "known" else ~result.known & (result.status == word)
        query = query.where(own)
    order = result.known, gravity, result.id
    window = window.holding(place_of(database, query, linked, *order))
    ids, total = ids_on_page(database, query, window, *order)
    return window.page(results(database, ids), total)


def skipped(database: Database, run: Run, text: str, window: Window) -> Page[Result]:
    """By reason, the rarest first: thousands that lack a card would bury the others."""
    result = tables.Result
    query = searched(database, run, text).where(result.status == Status.SKIPPED)
    alike = func.count().over(partition_by=result.message)
    ids, total = ids_on_page(database, query, window, alike, result.message, result.id)
    return window.page(results(database, ids), total)


def skip_reasons(database: Database, run: Run, limit: int) -> list[tuple[str, int]]:
    """With their counts, the commonest first."""
    message = tables.Result.message
    query = select(message, func.count()).filter_by(run_id=run.id, status=Status.SKIPPED)
    query = query.group_by(message).order_by(func.count().desc(), message).limit(limit)
    with database.transaction() as connection:
        return [(reason, count) for reason, count in connection.execute(query)]


def measured(database: Database, run: Run, text: str, window: Window) -> Page[Result]:
    """The grid's results, scored ones first. A page ends with a job, unless one job fills it."""
    benchmark = tables.Benchmark
    query = searched(database, run, text).where(~benchmark.drawn, benchmark.kind != FILE)
    query = query.where(tables.Result.status != Status.SKIPPED)
    scored = benchmark.kind.in_(scored_kinds())
    jobs = query.with_only_columns(benchmark.job, func.count(tables.Result.id))
    jobs = jobs.group_by(benchmark.job).order_by(
        func.max(case((scored, 1), else_=0)).desc(), benchmark.job
    )
    with database.transaction() as connection:
        sizes = {job: count for job, count in connection.execute(jobs)}
        pages = _packed(sizes, window.size)
        names, part = pages[min(window.number, len(pages)) - 1]
        if window.size:
            query = query.where(benchmark.job.in_(names))
        order = (~scored, benchmark.job, benchmark.hardware, benchmark.id)
        ids = connection.scalars(Window(part, window.size).cut(query.order_by(*order))).all()
    return Page(results(database, ids), sum(sizes.values()), window.number, len(pages))


def _packed(sizes: dict[str, int], room: int | None) -> list[tuple[list[str], int]]:
    """For each page, its jobs and which part of them it shows."""
    pages: list[tuple[list[str], int]] = []
    left = 0
    for job, size in sizes.items():
        if pages and (room is None or size <= left):
            pages[-1][0].append(job)
            left -= size
        else:
            pages += [([job], n) for n, _ in enumerate(range(0, size, room or size), 1)]
            left = (room or 0) - size
    return pages or [([], 1)]
