"""Alerts with their gravest changes only: one alert can hold thousands."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, case, func, select

from benchsys.errors import NotStoredError
from benchsys.kinds.registry import scored_kinds
from benchsys.spec.alert import COSTS, Alert, Standing, State
from benchsys.store import tables
from benchsys.store.alerts import alerts_where, changes_where
from benchsys.store.browse.paging import Page, Window
from benchsys.store.browse.ratios import size_of
from benchsys.store.database import Database
from benchsys.store.tables import Change


@dataclass(frozen=True)
class Summary:
    alert: Alert
    """With its gravest changes alone."""
    standings: Counter[Standing]
    """Of all its changes."""


def _gravity() -> Any:
    """Changes with the keys of `Alert.ranked`, which a test holds these to."""
    live = Change.state.in_([standing.value for standing in Standing if standing.live])
    status = Change.series_id.is_(None)
    scored = tables.Benchmark.kind.in_(scored_kinds()) & tables.Series.unit.not_in(COSTS)
    tier = case((status & (Change.kind == "status"), 3), (status, 0), (scored, 2), else_=1)
    effect = func.coalesce(
        Change.details["ratio"].as_float(), Change.after / func.nullif(Change.before, 0)
    )
    size = case(
        (status & (Change.details["status"].as_string() == "wrong"), 1.0),
        (status, 0.0),
        else_=size_of(effect),
    )
    keys = (live.label("live"), tier.label("tier"), size.label("size"))
    query = select(Change.id, Change.alert_id, *keys)
    query = query.join(tables.Benchmark, tables.Benchmark.id == Change.benchmark_id)
    return query.outerjoin(tables.Series, tables.Series.id == Change.series_id)


def _gravest(connection: Connection, alert_id: int, window: Window) -> Sequence[int]:
    query = _gravity().where(Change.alert_id == alert_id)
    keys = (query.selected_columns[name].desc() for name in ("live", "tier", "size"))
    return connection.scalars(window.cut(query.order_by(*keys, Change.id))).all()


def counts(database: Database, project: str) -> Counter[str]:
    state = tables.Alert.state
    query = select(state, func.count()).filter_by(project=project).group_by(state)
    with database.transaction() as connection:
        return Counter({name: count for name, count in connection.execute(query)})


def listed(
    database: Database,
    project: str,
    states: Collection[State],
    window: Window,
    changes: int,
    also: int | None = None,
) -> Page[Summary]:
    """The gravest first, each with so many changes. The alert `also` is listed in any state."""
    wanted = tables.Alert.state.in_(states) | (tables.Alert.id == also)
    own = select(tables.Alert.id).where(tables.Alert.project == project, wanted)
    every = _gravity().where(Change.alert_id.in_(own)).subquery()
    keys = (every.c.live.desc(), every.c.tier.desc(), every.c.size.desc(), every.c.id)
    place = func.row_number().over(partition_by=every.c.alert_id, order_by=keys)
    ranked = select(every, place.label("place")).subquery()
    query = select(ranked).where(ranked.c.place <= changes).order_by(ranked.c.place)
    with database.transaction() as connection:
        by_alert = defaultdict(list)
        for row in connection.execute(query):
            by_alert[row.alert_id].append(row)
        order = sorted(by_alert, key=lambda n: (by_alert[n][0].tier, by_alert[n][0].size, n))
        shown = order[::-1][window.start :][: window.size]
        found = _summaries(connection, [row.id for number in shown for row in by_alert[number]])
    return window.page([found[number] for number in shown], len(order))


def owner(database: Database, number: int) -> str:
    with database.transaction() as connection:
        project = connection.scalar(select(tables.Alert.project).filter_by(id=number))
    if project is None:
        raise NotStoredError(f"there is no alert {number}")
    return project


def one(database: Database, number: int, window: Window) -> tuple[Summary, Page[Any]]:
    """The alert with its gravest change, and a page of all its changes."""
    with database.transaction() as connection:
        ids = _gravest(connection, number, window)
        lead = ids[:1] if window.number == 1 else _gravest(connection, number, Window(size=1))
        if not lead:
            raise NotStoredError(f"there is no alert {number}")
        summary = _summaries(connection, lead)[number]
        found = {c.id: c for c in changes_where(connection, [Change.id.in_(ids)])[number]}
    return summary, window.page([found[n] for n in ids], summary.standings.total())


def _summaries(connection: Connection, change_ids: Sequence[int]) -> dict[int, Summary]:
    changes = changes_where(connection, [Change.id.in_(change_ids)])
    standings: dict[int, Counter[Standing]] = defaultdict(Counter)
    counted = select(Change.alert_id, Change.state, func.count()).where(
        Change.alert_id.in_(changes)
    )
    for number, state, count in connection.execute(counted.group_by(Change.alert_id, Change.state)):
        standings[number][Standing(state)] = count
    found = alerts_where(connection, [tables.Alert.id.in_(changes)], changes)
    return {number: Summary(alert, standings[number]) for number, alert in found.items()}
