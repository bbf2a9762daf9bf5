"""Telling each channel of each alert once.

The store learns that a message is about to be posted, and then what came of it. If a command ends
between the two, the next one reads the poster's receipt.
"""

import time
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from benchsys.errors import UnfinishedError
from benchsys.spec.alert import Alert, State
from benchsys.spec.delivery import POST_SECONDS, WEBHOOK, Channel, Receipt
from benchsys.store import alerts
from benchsys.store.turns import Turn

_ANSWER_SECONDS = POST_SECONDS + 15  # the poster's start and its time limit
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Notified:
    alerts: list[Alert] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class Notifier:
    def __init__(self, turn: Turn, receipts: Path) -> None:
        self._turn, self._receipts = turn, receipts
        self._database, self._project = turn.database, turn.project
        self._key = ""

    def take_turn(self) -> None:
        """Alerts may be split or merged only when the last turn's message is accounted for."""
        self._turn.take()
        latest = time.time() + _ANSWER_SECONDS
        while posted := [a for a in self._load() if a.posting not in ("", self._key)]:
            key = posted[0].posting
            receipt = Receipt(self._receipts / key)
            overdue = time.time() > min(latest, int(key.partition("-")[0]) + _ANSWER_SECONDS)
            if (arrived := receipt.arrived) is None and not overdue:
                time.sleep(_POLL_SECONDS)
                continue
            self._record(WEBHOOK, [a for a in posted if a.posting == key], arrived)
            receipt.remove()

    def notify(self, channels: Mapping[str, Channel]) -> Notified:
        """A channel that fails, or is set later, gets the alerts that are still open by then."""
        sent, failures = dict[int | None, Alert](), []
        for name, channel in channels.items():
            try:
                failure, told = self._tell(name, channel)
            except UnfinishedError as error:
                failure, told = str(error), []
            sent |= {alert.id: alert for alert in told}
            failures += [f"{failure}; it is tried again next time"] if failure else []
        gravest_first = sorted(sent.values(), key=lambda a: (a.severity, a.id or 0), reverse=True)
        return Notified(gravest_first, list(dict.fromkeys(failures)))

    def _tell(self, name: str, channel: Channel) -> tuple[str, list[Alert]]:
        new, standing = self._database.patiently(lambda: self._prepare(name))
        receipt, failure = Receipt(self._receipts / (self._key or name)), ""
        try:
            channel(new, standing, receipt)
        except UnfinishedError as error:
            failure = str(error)
        arrived = receipt.arrived if failure else True
        told = self._database.patiently(lambda: self._record(name, new, arrived)) if new else []
        receipt.remove()
        return failure, told

    def _prepare(self, name: str) -> tuple[list[Alert], list[Alert]]:
        self.take_turn()
        waiting = self._load([State.OPEN, State.CONFIRMED])
        new = [alert for alert in waiting if alert.due and not alert.reached(name)]
        if new and name == WEBHOOK:
            key = f"{int(time.time())}-{uuid.uuid4().hex}"
            with alerts.editing(self._database, self._project, _ids(new)) as editor:
                for alert in list(editor.alerts.values()):
                    editor.put(replace(alert, posting=key))
                self._key = key
        return new, [alert for alert in waiting if alert.reached(name)]

    def _record(self, name: str, sent: list[Alert], arrived: bool | None) -> list[Alert]:
        """Even if the turn is lost by now, since the next one is waiting for just this."""
        told = {change.id for alert in sent for change in alert.changes}
        with alerts.editing(self._database, self._project, in_turn=False) as editor:
            own = [editor.alerts[number] for number in _ids(sent) if number in editor.alerts]
            return [editor.put(_after(alert, name, arrived, told)) for alert in own]

    def _load(self, states: Collection[State] | None = None) -> list[Alert]:
        return alerts.load(self._database, self._project, states=states)


def _ids(found: list[Alert]) -> list[int]:
    return [alert.id or 0 for alert in found]


def _after(alert: Alert, name: str, arrived: bool | None, told: set[int | None]) -> Alert:
    if name == WEBHOOK:
        alert = replace(alert, posting="", may_repeat=alert.may_repeat or arrived is None)
    if not arrived:
        failed = tuple(dict.fromkeys([*alert.failed, name]))
        return alert if alert.reached(name) else replace(alert, failed=failed, notified_at=None)
    if not alert.reached(WEBHOOK):  # or a later change would pass for one that it has heard of
        changes = tuple(replace(c, told=c.told or c.id in told) for c in alert.changes)
        alert = replace(alert, changes=changes)
    delivered = tuple(dict.fromkeys([*alert.delivered, name]))
    ended = datetime.now(UTC) if set(alert.failed) <= set(delivered) else None
    return replace(alert, delivered=delivered, notified_at=ended)
