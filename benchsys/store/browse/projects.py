"""The projects of a store."""

from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import select, union

from benchsys.spec.forge import Forge
from benchsys.store import tables
from benchsys.store.database import Database


@dataclass(frozen=True)
class Project:
    name: str
    forge: Forge = field(default_factory=Forge)
    detected_at: datetime | None = None


def every(database: Database) -> dict[str, Project]:
    """A project has runs before its first sweep ends and gives it a row of its own."""
    own = tables.Project
    names = union(select(tables.Run.project).distinct(), select(own.name))
    with database.transaction() as connection:
        found = {name: Project(name) for name in sorted(connection.scalars(names))}
        for row in connection.execute(select(own.name, own.repository, own.forge, own.detected_at)):
            found[row.name] = Project(row.name, Forge(row.repository, row.forge), row.detected_at)
    return found
