"""Listing and triaging alerts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, project_here
from benchsys.errors import UsageError

if TYPE_CHECKING:
    from benchsys.spec.alert import Alert

_STATES = ("open", "confirmed", "not-reproduced", "acknowledged", "ignored", "fixed")
_TRIAGE = {"ack": "acknowledged", "ignore": "ignored", "fix": "fixed", "reopen": "open"}


def print_alerts(
    found: Sequence["Alert"], as_json: bool, none: str, in_full: bool = False, **about: Any
) -> None:
    from benchsys.report import alert_lines, documents, terminal
    from benchsys.report.alerts import fields

    if as_json:
        documents.print_document("alerts", map(fields, found), **about)
    elif found:
        terminal.show(alert_lines.listing(found, in_full))
    else:
        click.echo(none)


@click.command()
@click.argument(
    "action",
    type=click.Choice(["list", "show", *_TRIAGE, "note"]),
    default="list",
    metavar="[ACTION]",
)
@click.argument("ids", metavar="[ALERT]...", type=shared.COUNT, nargs=-1)
@click.option("--note", metavar="TEXT", help="Why: it is kept with the alert.")
@click.option("--state", "states", type=click.Choice(_STATES), multiple=True, help="List these.")
@click.option("--all", "everything", is_flag=True, help="List the closed ones too.")
@shared.db
@shared.as_json
def alerts(
    action: str,
    ids: tuple[int, ...],
    note: str | None,
    states: tuple[str, ...],
    everything: bool,
    db: str | None,
    as_json: bool,
) -> None:
    """List alerts, the gravest first, or triage them.

    \b
    ACTION is list (the default), show, or one that takes a --note:
      ack     somebody is on it; it still turns fixed when the series recovers
      ignore  it is intended, or not worth the work
      fix     close it now
      reopen  undo any of these
      note    only add the note
    """
    from benchsys.report import alerts as words
    from benchsys.spec.alert import State
    from benchsys.store import alerts as store
    from benchsys.store import scans

    if action != "list" and not ids:
        raise UsageError(f"name the alerts, as in `benchsys alerts {action} 3`")
    if (action == "note" and not note) or (note and action in ("list", "show")):
        raise UsageError("a note is added with `benchsys alerts note ID --note TEXT`")
    project = project_here()
    database, name = database_for(project, db, create=False), project.settings.project
    if action not in ("list", "show"):
        state = State(_TRIAGE[action]) if action in _TRIAGE else None
        found = store.triage(database, name, ids, state, note)
    elif ids:
        found = store.load(database, name, ids)
    else:
        wanted = [State(state.replace("-", " ")) for state in states]
        found = store.load(
            database, name, states=wanted or [s for s in State if s.live or everything]
        )
    none = "no alert" if everything or states else "no open alert; --all lists the closed ones"
    if action != "list":
        print_alerts(found, as_json, none, in_full=action == "show")
        return
    unscanned = scans.unscanned(database, name)
    notice = f"not scanned yet: {words.unscanned(unscanned)}; run `benchsys detect`"
    print_alerts(found, as_json, notice if unscanned else none, **words.scan_fields(unscanned))
    if unscanned and found and not as_json:
        click.echo(notice)
