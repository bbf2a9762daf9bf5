"""Triage from a page, which may be sent twice, or long after the alert has moved on."""

from typing import NamedTuple

from benchsys.errors import OutdatedError
from benchsys.spec.alert import Alert, State
from benchsys.store import alerts
from benchsys.store.database import Database


class Seen(NamedTuple):
    """What a page showed of an alert."""

    cause: str
    """After an import is undone, another alert can get its number."""
    events: int
    changes: int


def state_after(alert: Alert, events: int) -> State:
    return next((e.state for e in reversed(alert.events[:events]) if e.state), State.OPEN)


def decide(
    database: Database,
    project: str,
    number: int,
    state: State | None,
    note: str | None,
    seen: Seen | None,
) -> Alert:
    """What is done already is not done again. Without `seen`, the alert is taken to look open."""
    note = alerts.checked_note(note)
    with alerts.editing(database, project, [number]) as editor:
        alert = editor.alerts[number]
        if seen and seen.cause != alert.cause:
            raise OutdatedError(f"that alert is gone, and another is now alert {number}")
        if state and _kind(state) is not _kind(alert.state):
            _check(alert, state, seen)
        repeated = any(event.note == note for event in alert.events[seen.events if seen else -1 :])
        return editor.put(alerts.triaged(alert, state, None if repeated else note))


def _kind(state: State) -> State:
    """That an alert was confirmed meanwhile makes no decision outdated."""
    return state if state.settled else State.OPEN


def _check(alert: Alert, wanted: State, seen: Seen | None) -> None:
    if seen:
        moved = _kind(state_after(alert, seen.events)) is not _kind(alert.state)
    else:
        moved = wanted.settled and not alert.state.live
    if moved:
        raise OutdatedError(f"alert {alert.id} is {alert.state} by now, so nothing was changed")
    if seen and wanted.settled and len(alert.changes) > seen.changes:
        raise OutdatedError(f"alert {alert.id} has more changes by now, so nothing was changed")
