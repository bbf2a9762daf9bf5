"""Explanations, which stay with their verdicts, and traces, which are kept within limits."""

import base64
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, func, insert, select

from benchsys.errors import NotStoredError
from benchsys.spec.alert import State
from benchsys.spec.causes import TRACE_LIMIT, Explanation
from benchsys.spec.comparison import BASE, HEAD, Row
from benchsys.store.database import Database
from benchsys.store.rows import in_parts
from benchsys.store.tables import Alert, Change, Comparison, Profile, Run, Verdict

PER_COMPARISON, PER_PROJECT = 10_000_000, 200_000_000
"""The most bytes of traces, as they are stored."""
_EXPLANATION = TypeAdapter(Explanation)


def details_of(row: Row) -> dict[str, Any]:
    if row.explanation is None:
        return {}
    dumped = _EXPLANATION.dump_python(
        row.explanation, mode="json", exclude={"traces"}, exclude_defaults=True
    )
    return {"explanation": dumped}


def explanation_in(details: Mapping[str, Any]) -> Explanation | None:
    """Without its traces."""
    found = details.get("explanation")
    return None if found is None else _EXPLANATION.validate_python(found)


def save(connection: Connection, project: str, rows: Sequence[Row]) -> None:
    """The largest slowdowns' traces first, and of a row both or neither."""
    traced = [(row, row.explanation.traces) for row in rows if row.explanation]
    kept, room = list[dict[str, Any]](), PER_COMPARISON
    for row, traces in sorted(traced, key=lambda pair: -pair[0].size):
        texts = {side: base64.b64encode(data).decode() for side, data in traces.items()}
        size = sum(map(len, texts.values()))
        if size <= room and all(len(data) <= TRACE_LIMIT for data in traces.values()):
            room -= size
            kept += [
                {"verdict_id": row.id, "side": side, "size": len(text), "trace": text}
                for side, text in texts.items()
            ]
    if kept:
        connection.execute(insert(Profile), kept)
        _make_room(connection, project)


def _make_room(connection: Connection, project: str) -> None:
    """The oldest go first, and those of an alert that is still open go last."""
    live = Alert.state.in_([state for state in State if state.live])
    alerted = select(Change.verdict_id).join(Alert).where(live, Change.verdict_id.is_not(None))
    query = (
        select(Profile.verdict_id, func.sum(Profile.size))
        .join_from(Profile, Verdict)
        .join(Comparison)
        .join(Run, Run.id == Comparison.head_run_id)
        .where(Run.project == project)
        .group_by(Profile.verdict_id)
        .order_by(Profile.verdict_id.in_(alerted).desc(), Profile.verdict_id.desc())
    )
    total, over = 0, []
    for number, size in connection.execute(query):
        total += size
        over += [number] if total > PER_PROJECT else []
    for part in in_parts(over):
        connection.execute(delete(Profile).where(Profile.verdict_id.in_(part)))


def sides(database: Database, verdict_ids: Collection[int | None]) -> dict[int | None, list[str]]:
    """For each verdict, the sides whose trace is still there."""
    found = defaultdict[int | None, list[str]](list)
    with database.transaction() as connection:
        for part in in_parts(list(verdict_ids)):
            query = select(Profile.verdict_id, Profile.side).where(Profile.verdict_id.in_(part))
            query = query.where(Profile.side.in_([BASE, HEAD]))  # a side names a file
            for number, side in connection.execute(query.order_by(Profile.side)):
                found[number].append(side)
    return found


def trace(database: Database, verdict_id: int | None, side: str) -> bytes:
    query = select(Profile.trace).filter_by(verdict_id=verdict_id, side=side)
    with database.transaction() as connection:
        text = connection.scalar(query)
    if text is None:
        raise NotStoredError(f"there is no {side} trace of profile {verdict_id}: it may be pruned")
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise NotStoredError(f"the {side} trace of profile {verdict_id} is damaged") from None
