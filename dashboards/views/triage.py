"""The form on an alert's card."""

import re

from flask import redirect, request
from werkzeug.wrappers import Response

from benchsys.errors import UsageError
from benchsys.spec.alert import State
from benchsys.store import alerts as stored_alerts
from benchsys.store import decisions
from benchsys.store.browse import alerts

from .. import query, site
from .alerts import ALERTS_PER_PAGE, FILTERS

_ACTIONS = {
    "acknowledge": State.ACKNOWLEDGED,
    "ignore": State.IGNORED,
    "fix": State.FIXED,
    "reopen": State.OPEN,
    "note": None,
    "undo": None,
}


def _seen() -> decisions.Seen | None:
    if (text := request.form.get("seen")) is None:
        return None
    if not (parts := re.fullmatch(r"(.*) ([0-9]{1,9}) ([0-9]{1,9})", text)):
        raise UsageError("this form is damaged: reload the page and send it again")
    return decisions.Seen(parts[1], int(parts[2]), int(parts[3]))


def triage(number: int) -> Response:
    database = site.database()
    project = site.enter(alerts.owner(database, number))
    action, seen = request.form.get("action", ""), _seen()
    note = request.form.get("note", "").replace("\r\n", "\n").strip()
    if action not in _ACTIONS:
        raise UsageError(f"the action must be one of {', '.join(_ACTIONS)}")
    if action == "note" and not note:
        raise UsageError("the note is empty")
    state, shown, page = _ACTIONS[action], query.choice("state", FILTERS), query.number("page")
    if action == "undo":
        if not (seen and seen.events):
            raise UsageError("there is nothing to undo")
        (alert,) = stored_alerts.load(database, project, [number])
        state = decisions.state_after(alert, seen.events - 1)
        state = state if state.settled else State.OPEN
    alert = decisions.decide(database, project, number, state, note or None, seen)
    done = {"done": number, "events": len(alert.events)}
    if not shown:
        return redirect(site.link("alert", number=number, **done) or "", 303)
    # Other alerts may have left the list, and this page of it may be gone with them.
    states = alerts.counts(database, project)
    listed = sum(states[s] for s in FILTERS[shown]) + (alert.state not in FILTERS[shown])
    page = min(page or 1, 1 + (listed - 1) // ALERTS_PER_PAGE)
    place = {"state": None if shown == "open" else shown, "page": None if page == 1 else page}
    return redirect(site.link("home", **place, **done, _anchor=f"alert-{number}") or "", 303)
