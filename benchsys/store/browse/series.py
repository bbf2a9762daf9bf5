"""Series: finding them, and reading the history of one."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, bindparam, exists, select, true

from benchsys.errors import NotStoredError
from benchsys.kinds.registry import KINDS, main_metrics, scored_kinds
from benchsys.spec.alert import Benchmark, Extent
from benchsys.spec.result import Status
from benchsys.store import tables
from benchsys.store.alerts import benchmark_of
from benchsys.store.browse.paging import Page, Window, count, ids_on_page
from benchsys.store.browse.search import matching
from benchsys.store.database import Database
from benchsys.store.reading import LARGEST_ID
from benchsys.store.tables import Measurement, Result, Run


@dataclass(frozen=True)
class Series:
    id: int
    project: str
    benchmark: Benchmark
    metric: str
    unit: str
    direction: str


class Point(NamedTuple):
    """A result in the history. It has no value if it failed."""

    result_id: int
    run_id: int
    ordinal: int
    environment_id: int | None
    status: str
    known: bool
    message: str
    value: float | None
    low: float | None
    high: float | None


class Found(NamedTuple):
    page: Page[Series]
    elsewhere: int
    """How many series of other metrics match the words."""
    metrics: list[str]
    """All that the project has."""


class Mark(NamedTuple):
    """A change that detection stored, with the alert that it belongs to."""

    run_id: int
    kind: str
    before: float
    after: float
    alert_id: int | None
    related: bool
    """Whether its size is the average of related cases, and not the series' own."""


def _described() -> Any:
    own = (tables.Series.metric, tables.Series.unit, tables.Series.direction)
    return select(tables.Benchmark, tables.Series.id.label("series"), *own).join(tables.Series)


def _series(database: Database, query: Select[Any]) -> list[Series]:
    with database.transaction() as connection:
        return [
            Series(row.series, row.project, benchmark_of(row), row.metric, row.unit, row.direction)
            for row in connection.execute(query)
        ]


def one(database: Database, number: int) -> Series:
    if found := _series(database, _described().where(tables.Series.id == number)):
        return found[0]
    raise NotStoredError(f"there is no series {number}")


def of_benchmarks(database: Database, ids: Collection[int]) -> list[Series]:
    query = _described().where(tables.Benchmark.id.in_(ids))
    return _series(database, query.order_by(tables.Series.id))


def main_ones(every: Collection[Series]) -> dict[int, Series]:
    """By benchmark, the series that stands for it."""
    rank = {metric: place for place, metric in enumerate(main_metrics())}
    ranked = sorted(every, key=lambda one: (rank.get(one.metric, len(rank)), one.id), reverse=True)
    return {one.benchmark.id: one for one in ranked}


def peers(database: Database, series: Series, differing: str) -> list[Series]:
    """The same metric at the same point, with another `impl` or on other `hardware`."""
    case = series.benchmark.case
    query = _described().where(tables.Series.metric == series.metric, tables.Series.id != series.id)
    same = {"project": series.project, "drawn": False}
    same |= {name: getattr(case, name) for name in ("job", "version", "dtype", "threads")}
    same |= {"hardware": series.benchmark.hardware} if differing == "impl" else {"impl": case.impl}
    query = query.where(*(getattr(tables.Benchmark, name) == same[name] for name in same))
    return [
        other
        for other in _series(database, query.order_by(tables.Series.id))
        if (other.benchmark.case.params, other.benchmark.case.shapes) == (case.params, case.shapes)
    ]


def _is_main() -> ColumnElement[bool]:
    """The main metrics, the scores of models, and all that was imported."""
    kind, named = tables.Benchmark.kind, tables.Series.metric
    declared = {name for one in KINDS.all().values() for name in one.metrics} - {"loss"}
    score = tables.Series.unit.in_(("", "fraction")) & named.not_in(declared)
    own = kind.in_(scored_kinds()) & score & ~named.endswith("_p_value", autoescape=True)
    return named.in_(main_metrics()) | own | kind.not_in(KINDS.all())


def search(
    database: Database, project: str, text: str, metric: str | None, window: Window
) -> Found:
    """`metric` is a name, empty for all, or None for the main ones."""
    benchmark, named = tables.Benchmark, tables.Series.metric
    followed, names = (benchmark.project == project) & ~benchmark.drawn, _metrics(database, project)
    words = matching(database, text, followed, metric=named, metrics=names)
    found = select(tables.Series.id).join(benchmark).where(followed, *words)
    chosen = _is_main() if metric is None else named == metric if metric else true()
    order = (benchmark.job, benchmark.id, tables.Series.id)
    ids, total = ids_on_page(database, found.where(chosen), window, *order)
    elsewhere = count(database, found.where(~chosen)) if words else 0
    shown = _described().where(tables.Series.id.in_(ids)).order_by(*order)
    return Found(window.page(_series(database, shown), total), elsewhere, names)


def _metrics(database: Database, project: str) -> list[str]:
    query = select(tables.Series.metric).join(tables.Benchmark).filter_by(project=project)
    with database.transaction() as connection:
        return sorted(connection.scalars(query.distinct()))


_MEASURED = (
    (Measurement.result_id == Result.id)
    & (Measurement.series_id == bindparam("series"))
    & Result.status.in_([status.value for status in Status if status.timed])
)
_FAILED = Result.status.in_([status.value for status in Status if status.failed])


def _latest(*conditions: ColumnElement[bool]) -> Select[Any]:
    """A benchmark's last results that meet the conditions, as the fields of points."""
    inner = select(Result.id, Run.ordinal).join(Run).where(*conditions)
    inner = inner.where(Result.benchmark_id == bindparam("benchmark"))
    inner = inner.where(Run.ordinal <= bindparam("until")).order_by(Run.ordinal.desc())
    last = inner.limit(bindparam("last")).subquery()
    return (
        select(Result.id, Result.run_id, last.c.ordinal, Result.environment_id, Result.status)
        .add_columns(Result.known, Result.message)
        .add_columns(Measurement.value, Measurement.low, Measurement.high)
        .join_from(last, Result, Result.id == last.c.id)
        .outerjoin(Measurement, _MEASURED)
        .order_by(last.c.ordinal)
    )


_LAST_RESULTS = _latest()
_LAST_POINTS = _latest(_FAILED | exists().where(_MEASURED))


class Stretch(NamedTuple):
    """The `last` points of a series, up to the place `until` in the history."""

    benchmark_id: int
    series_id: int | None
    last: int | None = None
    until: int | None = None


def histories(database: Database, stretches: Collection[Stretch]) -> list[list[Point]]:
    with database.transaction() as connection:
        return [_points(connection, stretch) for stretch in stretches]


def _points(connection: Connection, stretch: Stretch) -> list[Point]:
    given = {"benchmark": stretch.benchmark_id, "series": stretch.series_id or 0}
    given["last"] = stretch.last or LARGEST_ID
    given["until"] = LARGEST_ID if stretch.until is None else stretch.until
    # The last results are found in an index alone, and most often each of them is a point.
    last = list(map(Point._make, connection.execute(_LAST_RESULTS, given).all()))
    points = [point for point in last if point.value is not None or Status(point.status).failed]
    if len(points) < len(last) == stretch.last:
        return list(map(Point._make, connection.execute(_LAST_POINTS, given).all()))
    return points


def marks(database: Database, series: Series) -> list[Mark]:
    point, change = tables.ChangePoint, tables.Change
    query = select(point.run_id, point.kind, point.before, point.after).join(Run)
    query = query.where(point.series_id == series.id).order_by(Run.ordinal)
    raised = select(change.after_run_id, change.alert_id, change.details).where(
        change.benchmark_id == series.benchmark.id, change.series_id == series.id
    )
    with database.transaction() as connection:
        alerts = {
            run: (alert, details.get("extent") == Extent.RELATED)
            for run, alert, details in connection.execute(raised)
        }
        rows = connection.execute(query)
        return [Mark._make([*row, *alerts.get(row.run_id, (None, False))]) for row in rows]


def alert_states(database: Database, series: Series) -> dict[int, str]:
    """The alerts about the series, or about its benchmark's status."""
    change = tables.Change
    query = select(tables.Alert.id, tables.Alert.state).join(change).order_by(tables.Alert.id)
    query = query.where(change.benchmark_id == series.benchmark.id)
    query = query.where(change.series_id.is_(None) | (change.series_id == series.id))
    with database.transaction() as connection:
        return {number: state for number, state in connection.execute(query)}
