"""Telling each channel of each alert once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from benchsys.errors import UnfinishedError
from benchsys.spec.alert import Alert, Channel, State
from benchsys.store import alerts
from benchsys.store.database import Database


@dataclass(frozen=True)
class Notified:
    alerts: list[Alert]
    failures: list[str]


def notify(database: Database, project: str, channels: Mapping[str, Channel]) -> Notified:
    """A channel that fails gets the same alerts next time, and the others do not."""
    waiting = alerts.load(database, project, states=[State.OPEN, State.CONFIRMED])
    due, failures = [alert for alert in waiting if alert.due], []
    reached, missed = dict[str, set[int | None]](), []
    for name, deliver in channels.items():
        new = [alert for alert in due if name not in alert.delivered]
        try:
            deliver(new, [a for a in waiting if a.notified_at or name in a.delivered])
            reached[name] = {alert.id for alert in new}
        except UnfinishedError as error:
            failures.append(f"{error}; it is tried again next time")
            missed.append(name)
    told = {change.id for alert in due for change in alert.changes}
    with alerts.editing(database, project, [alert.id or 0 for alert in due]) as editor:
        for alert in list(editor.alerts.values()):
            delivered = (*alert.delivered, *(n for n, ids in reached.items() if alert.id in ids))
            failed = tuple(dict.fromkeys([*alert.failed, *missed]))
            changes = tuple(replace(c, told=c.told or c.id in told) for c in alert.changes)
            ended = datetime.now(UTC) if set(failed) <= set(delivered) else None
            editor.put(
                replace(
                    alert, delivered=delivered, failed=failed, changes=changes, notified_at=ended
                )
            )
    tried = set[int | None]().union(*reached.values())
    return Notified([editor.alerts[a.id or 0] for a in due if missed or a.id in tried], failures)
