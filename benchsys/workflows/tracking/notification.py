"""Telling each channel of each alert once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from benchsys.errors import UnfinishedError
from benchsys.spec.alert import Alert, State
from benchsys.store import alerts
from benchsys.store.database import Database

Channel = Callable[[Sequence[Alert], Sequence[Alert]], None]
"""Takes the alerts that are new to it, and those told before. Raises UnfinishedError on failure."""


@dataclass(frozen=True)
class Notified:
    alerts: list[Alert]
    failures: list[str]


def notify(database: Database, project: str, channels: Mapping[str, Channel]) -> Notified:
    """A channel that fails gets the same alerts next time, and the others do not."""
    waiting = alerts.load(database, project, states=[State.OPEN, State.CONFIRMED])
    due, failures = [alert for alert in waiting if alert.due], []
    for name, deliver in channels.items():
        new = [alert for alert in due if name not in alert.delivered]
        try:
            deliver(new, [a for a in waiting if a.notified_at or name in a.delivered])
        except UnfinishedError as error:
            failures.append(f"{error}; it is tried again next time")
            continue
        with alerts.editing(database, project, [alert.id or 0 for alert in new]) as book:
            for alert in list(book.alerts.values()):
                book.put(replace(alert, delivered=(*alert.delivered, name)))
    with alerts.editing(database, project, [alert.id or 0 for alert in due]) as book:
        for alert in list(book.alerts.values()):
            if set(channels) <= set(alert.delivered):
                book.put(replace(alert, notified_at=datetime.now(UTC)))
    return Notified([book.alerts[alert.id or 0] for alert in due], failures)
