"""Keeping what `benchsys doctor` measured on a node, and the limits of a hardware class."""

from collections.abc import Mapping
from datetime import UTC, datetime

from pydantic import TypeAdapter
from sqlalchemy import func, insert, select

from benchsys.spec.diagnosis import Diagnosis
from benchsys.spec.roofline import Limits, LimitsKey
from benchsys.store.database import Database
from benchsys.store.tables import Calibration

_DIAGNOSIS, _LIMITS = TypeAdapter(Diagnosis), TypeAdapter(Limits)
_WHOLE_CLASS = ""  # in place of a node, in the rows that hold limits


def save(database: Database, diagnosis: Diagnosis) -> None:
    row = {
        "node": diagnosis.node,
        "hardware": diagnosis.hardware,
        "at": datetime.now(UTC),
        "resolution": diagnosis.resolution(),
        "details": _DIAGNOSIS.dump_python(diagnosis, mode="json"),
    }
    with database.transaction(write=True) as connection:
        connection.execute(insert(Calibration), row)


def latest(database: Database) -> list[tuple[datetime, Diagnosis]]:
    """One for each node and hardware class."""
    newest = select(func.max(Calibration.id)).group_by(Calibration.node, Calibration.hardware)
    newest = newest.where(Calibration.node != _WHOLE_CLASS)
    query = select(Calibration.at, Calibration.details).where(Calibration.id.in_(newest))
    with database.transaction() as connection:
        rows = connection.execute(query.order_by(Calibration.node))
        return [(at, _DIAGNOSIS.validate_python(details)) for at, details in rows]


def save_limits(
    database: Database, found: Mapping[LimitsKey, Limits], stored: Mapping[LimitsKey, Limits]
) -> None:
    """Only the figures that differ from the `stored` ones, so that another run's are not undone."""
    rows = [
        {"node": _WHOLE_CLASS, "hardware": key.hardware, "at": datetime.now(UTC)}
        | {"details": {"threads": key.threads, **_LIMITS.dump_python(new, mode="json")}}
        for key, own in found.items()
        if (new := own.without(stored.get(key, Limits()))) != Limits()
    ]
    if rows:
        with database.transaction(write=True) as connection:
            connection.execute(insert(Calibration), rows)


def limits(database: Database) -> dict[LimitsKey, Limits]:
    """The latest of each figure."""
    query = select(Calibration.hardware, Calibration.details).filter_by(node=_WHOLE_CLASS)
    found: dict[LimitsKey, Limits] = {}
    with database.transaction() as connection:
        for hardware, details in connection.execute(query.order_by(Calibration.at, Calibration.id)):
            key = LimitsKey(hardware, details["threads"])
            found[key] = found.get(key, Limits()) | _LIMITS.validate_python(details)
    return found
