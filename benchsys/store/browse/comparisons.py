"""Comparisons, counted in the database and read a page at a time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from benchsys.errors import NotStoredError
from benchsys.spec.comparison import BASE, HEAD, JUDGED, Comparison, Row, Verdict
from benchsys.spec.result import Status
from benchsys.store import reading, tables
from benchsys.store.browse import runs
from benchsys.store.browse.paging import Page, Window, ids_on_page, place_of
from benchsys.store.browse.ratios import size_of
from benchsys.store.browse.search import in_runs, matching
from benchsys.store.comparisons import row_from
from benchsys.store.database import Database

_RESULT_ID = func.coalesce(tables.Verdict.head_result_id, tables.Verdict.base_result_id)


@dataclass(frozen=True, kw_only=True)
class Counted(Comparison):
    """A comparison that knows its totals without holding its rows."""

    totals: Counter[str]
    judged: bool
    blind_heads: int

    @property
    def blind_count(self) -> int:
        return self.blind_heads

    @property
    def counts(self) -> Counter[str]:
        return self.totals

    @property
    def measured(self) -> bool:
        return self.judged or bool(self.totals["broken"] or self.totals["slower"])

    @property
    def exit_code(self) -> int:
        failing = ("broken", "slower", *(["inconclusive"] if self.strict else []))
        blind = self.strict and self.blind_heads > 0
        return super().exit_code or int(blind or any(self.totals[word] for word in failing))


def _word() -> ColumnElement[str]:
    """`Row.word`, which a test holds this to."""
    verdict, result = tables.Verdict.verdict, tables.Result.__table__.alias()
    status = select(result.c.status).where(result.c.id == _RESULT_ID).scalar_subquery()
    excused = case(
        {Verdict.SLOWER.value: "accepted", Verdict.BROKEN.value: "known"},
        value=verdict,
        else_="already broken",
    )
    return case(
        ((verdict == Verdict.INCONCLUSIVE) & (status == Status.SKIPPED), "skipped"),
        (tables.Verdict.details["excuse"].as_string() != "", excused),
        else_=verdict,
    )


def _totals(connection: Connection, ids: Collection[int]) -> dict[int, Counter[str]]:
    owner = tables.Verdict.comparison_id
    words = select(owner, _word().label("word")).where(owner.in_(ids)).subquery()
    found: dict[int, Counter[str]] = defaultdict(Counter)
    for number, word, count in connection.execute(select(words, func.count()).group_by(*words.c)):
        found[number][word] = count
    return found


def _counted(database: Database, ids: Collection[int], with_nodes: bool) -> list[Counted]:
    table, result = tables.Comparison, tables.Result
    judged = exists().where(result.run_id == table.head_run_id, result.status.in_(JUDGED))
    is_blind = result.details["blind"].as_string().is_not(None)  # an empty list is not stored
    blind = select(func.count()).where(result.run_id == table.head_run_id, is_blind)
    query = select(table, judged.label("judged"), blind.scalar_subquery().label("blind"))
    query = query.where(table.id.in_(ids))
    with database.transaction() as connection:
        found = connection.execute(query.order_by(table.id.desc())).all()
        totals = _totals(connection, ids)
    sides = runs.by_id(database, [n for row in found for n in (row.base_run_id, row.head_run_id)])

    def counted(row: Any) -> Counted:
        own = {BASE: row.base_run_id, HEAD: row.head_run_id}
        return Counted(
            id=row.id,
            base=sides[row.base_run_id],
            head=sides[row.head_run_id],
            rows=[],
            nodes={side: reading.nodes(database, own[side]) for side in own if with_nodes},
            purpose=row.purpose,
            totals=totals[row.id],
            judged=bool(row.judged),
            blind_heads=row.blind,
            **row.details,
        )

    return list(map(counted, found))


def one(database: Database, number: int) -> Counted:
    if found := _counted(database, [number], with_nodes=True):
        return found[0]
    raise NotStoredError(f"there is no comparison {number}")


def listed(
    database: Database, project: str, purposes: Collection[str] | None, window: Window
) -> Page[Counted]:
    """The latest first."""
    table = tables.Comparison
    query = select(table.id).join(tables.Run, tables.Run.id == table.head_run_id)
    query = query.where(tables.Run.project == project)
    if purposes is not None:
        query = query.where(table.purpose.in_(purposes))
    ids, total = ids_on_page(database, query, window, table.id.desc())
    return window.page(_counted(database, ids, with_nodes=False), total)


def rows(
    database: Database,
    number: int,
    words: Sequence[str],
    text: str,
    window: Window,
    linked: int | None = None,
) -> Page[tuple[int, Row]]:
    """Those with one of these words, in their order and then by size; each with its id.

    If the `linked` row is among them, the page is the one that holds it.
    """
    verdict = tables.Verdict
    rank = case({word: place for place, word in enumerate(words)}, value=_word())
    query = select(verdict.id).where(verdict.comparison_id == number, rank.is_not(None))
    if text:
        query = query.join(tables.Result, tables.Result.id == _RESULT_ID).join(tables.Benchmark)
        query = query.where(*_matching(database, number, text))
    order = rank, size_of(verdict.ratio).desc(), verdict.id
    window = window.holding(place_of(database, query, linked, *order))
    ids, total = ids_on_page(database, query, window, *order)
    shown = verdict.id.in_(ids) if window.size else verdict.comparison_id == number
    found = _rows(database, shown)
    return window.page([(n, found[n]) for n in ids], total)


def _matching(database: Database, number: int, text: str) -> list[ColumnElement[bool]]:
    table, metric = tables.Comparison, tables.Verdict.metric
    sides = select(table.base_run_id, table.head_run_id).filter_by(id=number)
    named = select(metric).filter_by(comparison_id=number).distinct()
    with database.transaction() as connection:
        among = in_runs(connection.execute(sides).one())
        metrics = list(filter(None, connection.scalars(named)))
    return matching(database, text, among, metric=metric, metrics=metrics, state=_word())


def row_of(database: Database, number: int, benchmark_id: int, metric: str) -> Row | None:
    """What a comparison says of one series: of its metric, or else of its whole case."""
    verdict = tables.Verdict
    own = select(tables.Result.id).filter_by(benchmark_id=benchmark_id)
    about = verdict.head_result_id.in_(own) | verdict.base_result_id.in_(own)
    found = _rows(database, (verdict.comparison_id == number) & about).values()
    return next((row for name in (metric, None) for row in found if row.metric == name), None)


def _rows(database: Database, condition: ColumnElement[bool]) -> dict[int, Row]:
    with database.transaction() as connection:
        found = connection.execute(select(tables.Verdict).where(condition)).all()
    ids = {n for row in found for n in (row.base_result_id, row.head_result_id) if n}
    results = {result.id: result for result in runs.results(database, list(ids))}
    return {row.id: row_from(row, results) for row in found}
