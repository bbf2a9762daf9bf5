"""The home page, and an alert in full."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from flask import Response, g

from benchsys.report import alerts as words
from benchsys.spec.alert import Change, State
from benchsys.store import reading, scans
from benchsys.store.browse import alerts, runs, series
from benchsys.store.browse.series import Point, Stretch

from .. import query, site
from .runs import progress_fields
from .series import point_fields

FILTERS = {
    "open": (State.OPEN, State.CONFIRMED, State.ACKNOWLEDGED),
    "ignored": (State.IGNORED,),
    "closed": (State.FIXED, State.NOT_REPRODUCED),
    "all": tuple(State),
}
ALERTS_PER_PAGE, _CHANGES_PER_CARD, _CHANGES_PER_PAGE = 20, 3, 30
_POINTS, _RUNS_AFTER = 50, 20


@dataclass(frozen=True)
class Charted:
    """A change, with the history around it."""

    change: Change
    series: series.Series | None
    points: list[Point]


def _charted(changes: Sequence[Change]) -> list[Charted]:
    database = site.database()
    every = series.of_benchmarks(database, {change.benchmark.id for change in changes})
    by_id, main = {one.id: one for one in every}, series.main_ones(every)
    shown = [by_id[c.series_id] if c.series_id else main.get(c.benchmark.id) for c in changes]
    places = runs.ordinals(database, {change.after_run for change in changes})
    ends = (places[change.after_run] for change in changes)
    stretches = [
        Stretch(change.benchmark.id, one.id if one else None, _POINTS, end and end + _RUNS_AFTER)
        for change, one, end in zip(changes, shown, ends, strict=True)
    ]
    return list(map(Charted, changes, shown, series.histories(database, stretches)))


def _state_word(summary: alerts.Summary) -> str:
    lead = summary.alert.ranked[0]
    each = tuple(replace(lead, standing=standing) for standing in summary.standings)
    return words.state_word(replace(summary.alert, changes=each))


def _fields(summary: alerts.Summary, lead: Charted) -> dict[str, Any]:
    history = list(map(point_fields, lead.points))
    return words.fields(summary.alert) | {"change_counts": summary.standings, "history": history}


def home() -> Response:
    database, project = site.database(), site.enter()
    shown = query.choice("state", FILTERS) or "open"
    window = query.window(ALERTS_PER_PAGE)
    # An alert that was just triaged keeps its place, or the next would move under the pointer.
    done = query.number("done")
    page = alerts.listed(database, project, FILTERS[shown], window, _CHANGES_PER_CARD, done)
    cards = list(zip(page.items, _charted([s.alert.ranked[0] for s in page.items]), strict=True))
    states = alerts.counts(database, project)
    sweep = runs.latest_sweep(database, project)
    counts = reading.counts(database, [sweep.id])[sweep.id] if sweep else {}
    detected, unscanned = g.project.detected_at, scans.unscanned(database, project)
    return site.respond(
        "home.html",
        lambda: {
            "projects": list(g.projects),
            "last_sweep": sweep and progress_fields(sweep, counts),
            "detected": detected and detected.isoformat(),
            **words.scan_fields(unscanned),
            "counts": states,
            **site.paging_fields(page),
            "alerts": [_fields(*card) for card in cards],
        },
        sweep=sweep,
        unscanned=unscanned,
        counts=counts,
        page=page,
        cards=cards,
        shown=shown,
        filters={name: sum(states[state] for state in own) for name, own in FILTERS.items()},
        state_word=_state_word,
    )


def alert(number: int) -> Response:
    site.enter(alerts.owner(site.database(), number))
    summary, page = alerts.one(site.database(), number, query.window(_CHANGES_PER_PAGE))
    lead, *changes = _charted([summary.alert.ranked[0], *page.items])
    return site.respond(
        "alert.html",
        lambda: {
            **_fields(summary, lead),
            **site.paging_fields(page),
            "command": words.command(summary.alert),
            "changes": list(map(words.change_fields, page.items)),
        },
        summary=summary,
        lead=lead,
        page=page,
        changes=changes,
        state_word=_state_word,
    )
