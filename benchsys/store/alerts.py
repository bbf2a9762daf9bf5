"""Reading and editing a project's alerts."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from benchsys.errors import NotStoredError, UsageError
from benchsys.kinds.registry import KINDS
from benchsys.spec.alert import Alert, Benchmark, Change, Event, Extent, Reason, Standing, State
from benchsys.spec.case import IDENTITY, Case
from benchsys.spec.result import Commit
from benchsys.store import profiles, ranges, tables
from benchsys.store.database import Database
from benchsys.store.reading import LARGEST_ID, commit_of
from benchsys.store.writing import commit_id

MAX_NOTE = 10_000
_COMMITS = ("last_good", "first_bad", "culprit")
_CHANGE_COLUMNS = ("series_id", "kind", "before", "after", "verdict_id")
_CHANGE_DETAILS = (
    "status message cause suite options strong ratio low high remark reason told extent".split()
)
_COLUMNS = ("cause", "opened_at", "comparison_id", "notified_at")
_PLAIN = ("lead", "posting", "may_repeat")
_LISTS = ("skipped", "delivered", "failed")


def load(
    database: Database,
    project: str,
    ids: Collection[int] | None = None,
    states: Collection[State] | None = None,
) -> list[Alert]:
    """The gravest first. An id that is not there is an error."""
    with database.transaction() as connection:
        found = _load(connection, project, ids, states).values()
    return sorted(found, key=lambda alert: (alert.severity, alert.id or 0), reverse=True)


def triage(
    database: Database, project: str, ids: Collection[int], state: State | None, note: str | None
) -> list[Alert]:
    """Set a state, add a note, or both: on all of the alerts, or on none."""
    note = checked_note(note)
    with editing(database, project, ids) as editor:
        return [editor.put(triaged(alert, state, note)) for alert in list(editor.alerts.values())]


def checked_note(note: str | None) -> str | None:
    if note and (len(note) > MAX_NOTE or "\0" in note or not note.encode(errors="ignore")):
        raise UsageError(f"a note is text of at most {MAX_NOTE:,} characters")
    return note and note.encode(errors="replace").decode()


def triaged(alert: Alert, state: State | None, note: str | None) -> Alert:
    if state is not State.OPEN:
        return alert.moved_to(state, note)
    if not alert.live_changes:  # reopened by hand, so it is measured again
        alert = replace(
            alert, changes=tuple(replace(c, standing=Standing.OPEN) for c in alert.changes)
        )
    proven = any(change.standing.proven for change in alert.changes)
    return alert.moved_to(State.CONFIRMED if proven else State.OPEN, note)


class AlertEditor:
    """Alerts as they are within one transaction, which holds the write lock."""

    def __init__(self, connection: Connection, project: str, alerts: dict[int, Alert]) -> None:
        self.connection, self._project, self.alerts = connection, project, alerts

    def put(self, alert: Alert) -> Alert:
        """A change that belonged to another alert moves to this one."""
        before = self.alerts.get(alert.id or 0)
        if alert == before:
            return alert
        number = self._upsert(tables.Alert, alert.id, self._alert_row(alert))
        known = {change.id: change for change in before.changes} if before else {}
        changes = tuple(
            change
            if change.id and change == known.get(change.id)
            else replace(change, id=self._upsert(tables.Change, change.id, _row(change, number)))
            for change in alert.changes
        )
        for event in alert.events[len(before.events) if before else 0 :]:
            self.connection.execute(insert(tables.AlertEvent), vars(event) | {"alert_id": number})
        ends = ranges.of_alerts(self.connection, [tables.Alert.id == number])[number]
        self.alerts[number] = replace(alert, id=number, changes=changes, **ends)
        return self.alerts[number]

    def remove(self, alert: Alert) -> None:
        """After its changes have moved to another."""
        self.connection.execute(delete(tables.Alert).filter_by(id=alert.id))
        del self.alerts[alert.id or 0]

    def _upsert(self, table: Any, number: int | None, row: dict[str, Any]) -> int:
        if number is None:
            return int(self.connection.execute(insert(table).returning(table.id), row).scalar_one())
        self.connection.execute(update(table).filter_by(id=number), row)
        return number

    def _alert_row(self, alert: Alert) -> dict[str, Any]:
        row = {n: getattr(alert, n) for n in _COLUMNS}
        for name in _COMMITS:
            commit = getattr(alert, name)
            row[f"{name}_commit_id"] = commit and commit_id(self.connection, self._project, commit)
        details = {n: getattr(alert, n) for n in ("versions", *_PLAIN, *_LISTS)}
        return row | {"project": self._project, "state": alert.state.value, "details": details}


@contextlib.contextmanager
def editing(
    database: Database, project: str, ids: Collection[int] | None = None, in_turn: bool = True
) -> Iterator[AlertEditor]:
    with database.transaction(write=True) as connection:
        if in_turn and database.check_turn:
            database.check_turn()
        yield AlertEditor(connection, project, _load(connection, project, ids, None))


def _row(change: Change, alert_id: int) -> dict[str, Any]:
    return {
        "alert_id": alert_id,
        "benchmark_id": change.benchmark.id,
        "before_run_id": change.before_run,
        "after_run_id": change.after_run,
        "state": change.standing.value,
        "details": {name: getattr(change, name) for name in _CHANGE_DETAILS},
        **{name: getattr(change, name) for name in _CHANGE_COLUMNS},
    }


def _details(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A change that was stored without a reason has the same value as its remark."""
    reason = stored.get("reason", stored.get("remark"))
    known = {name: stored[name] for name in _CHANGE_DETAILS if name in stored}
    known["extent"] = Extent(stored.get("extent", Extent.OWN))
    return known | {"reason": Reason(reason) if reason in list(Reason) else None}


def benchmark_of(row: Any) -> Benchmark:
    case = Case(file="", job=row.job, **{name: getattr(row, name) for name in IDENTITY})
    return Benchmark(
        row.id, case, row.hardware, bool((kind := KINDS.get(case.kind)) and kind.scored)
    )


def _load(
    connection: Connection,
    project: str,
    ids: Collection[int] | None,
    states: Collection[State] | None,
) -> dict[int, Alert]:
    wanted: list[ColumnElement[bool]] = [tables.Alert.project == project]
    wanted += [] if ids is None else [tables.Alert.id.in_([min(n, LARGEST_ID) for n in ids])]
    wanted += [] if states is None else [tables.Alert.state.in_(states)]
    found = alerts_where(connection, wanted, changes_where(connection, wanted))
    if states is None and (missing := set(ids or ()) - found.keys()):
        raise NotStoredError(f"the project {project!r} has no alert {min(missing)}")
    return found


def alerts_where(
    connection: Connection, wanted: list[ColumnElement[bool]], changes: Mapping[int, list[Change]]
) -> dict[int, Alert]:
    """Each with those of its changes that are given."""
    events = defaultdict(list)
    noted = select(tables.AlertEvent).join(tables.Alert).where(*wanted)
    for row in connection.execute(noted.order_by(tables.AlertEvent.id)):
        events[row.alert_id].append(Event(row.at, row.state and State(row.state), row.note))
    commits: dict[int, Commit | None] = {}
    for name in _COMMITS:
        named = select(getattr(tables.Alert, f"{name}_commit_id")).where(*wanted)
        rows = connection.execute(select(tables.Commit).where(tables.Commit.id.in_(named)))
        commits |= {row.id: commit_of(row) for row in rows}
    ends = ranges.of_alerts(connection, wanted)

    def alert(row: Any) -> Alert:
        given: dict[str, Any] = {name: getattr(row, name) for name in _COLUMNS}
        given |= {name: commits.get(getattr(row, f"{name}_commit_id")) for name in _COMMITS}
        given |= {name: tuple(row.details.get(name, ())) for name in _LISTS}
        given |= {name: row.details[name] for name in _PLAIN if name in row.details}
        return Alert(
            **given,
            **ends.get(row.id, {}),
            id=row.id,
            state=State(row.state),
            changes=tuple(changes[row.id]),
            events=tuple(events[row.id]),
            versions={n: (old, new) for n, (old, new) in row.details.get("versions", {}).items()},
        )

    rows = connection.execute(select(tables.Alert).where(*wanted).order_by(tables.Alert.id))
    return {row.id: alert(row) for row in rows if row.id in changes}


def changes_where(
    connection: Connection, wanted: list[ColumnElement[bool]]
) -> dict[int, list[Change]]:
    moved = select(tables.Change.benchmark_id).join(tables.Alert).where(*wanted)
    rows = connection.execute(select(tables.Benchmark).where(tables.Benchmark.id.in_(moved)))
    benchmarks = {row.id: benchmark_of(row) for row in rows}
    query = (
        select(tables.Change, tables.Series.metric, tables.Series.unit)
        .add_columns(tables.Verdict.details.label("verdict"))
        .join_from(tables.Change, tables.Alert)
        .outerjoin(tables.Verdict, tables.Verdict.id == tables.Change.verdict_id)
        .outerjoin(tables.Series, tables.Series.id == tables.Change.series_id)
    )
    found = defaultdict(list)
    for row in connection.execute(query.where(*wanted).order_by(tables.Change.id)):
        found[row.alert_id].append(
            Change(
                **{name: getattr(row, name) for name in ("id", "metric", *_CHANGE_COLUMNS)},
                **_details(row.details),
                benchmark=benchmarks[row.benchmark_id],
                before_run=row.before_run_id,
                after_run=row.after_run_id,
                unit=row.unit or "",
                standing=Standing(row.state),
                explanation=profiles.explanation_in(row.verdict or {}),
            )
        )
    return found
