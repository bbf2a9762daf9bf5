"""Keeping what `benchsys doctor` measured."""

from datetime import UTC, datetime

from pydantic import TypeAdapter
from sqlalchemy import func, insert, select

from benchsys.spec.diagnosis import Diagnosis
from benchsys.store.database import Database
from benchsys.store.tables import Calibration

_DIAGNOSIS = TypeAdapter(Diagnosis)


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
    query = select(Calibration.at, Calibration.details).where(Calibration.id.in_(newest))
    with database.transaction() as connection:
        rows = connection.execute(query.order_by(Calibration.node))
        return [(at, _DIAGNOSIS.validate_python(details)) for at, details in rows]
