"""The projects of a store."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select, union

from benchsys.store import tables
from benchsys.store.database import Database


@dataclass(frozen=True)
class Project:
    name: str
    repository: str | None = None
    detected_at: datetime | None = None


def every(database: Database) -> dict[str, Project]:
    """A project has runs before its first sweep ends and gives it a row of its own."""
    names = union(select(tables.Run.project).distinct(), select(tables.Project.name))
    with database.transaction() as connection:
        found = {name: Project(name) for name in sorted(connection.scalars(names))}
        for row in connection.execute(select(tables.Project)):
            found[row.name] = Project(row.name, row.repository, row.detected_at)
    return found
