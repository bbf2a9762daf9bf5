"""Whether the last detection saw the history as it is now.

Times cannot tell that: an import may be backdated, undone, or merged in from another store.
"""

import hashlib
from dataclasses import dataclass

from sqlalchemy import Connection, select, update

from benchsys.store.database import Database
from benchsys.store.tables import Import, Project, Run


@dataclass(frozen=True)
class Unscanned:
    runs: int
    """Those of the history that are new, or have gone on, since the last detection."""
    removed: int
    """Those that it saw, and that are no longer in the history as it saw them."""

    def __bool__(self) -> bool:
        return bool(self.runs or self.removed)


def marks(connection: Connection, project: str) -> list[str]:
    """One for each run of the history. It changes if the run is resumed, or imported anew."""
    query = select(Run.uid, Run.state, Run.finished_at, Import.imported_at).outerjoin(Import)
    rows = connection.execute(query.where(Run.project == project, Run.ordinal.is_not(None)))
    texts = (" ".join(map(str, row)) for row in rows)
    return [hashlib.blake2b(text.encode(), digest_size=6).hexdigest() for text in texts]


def save(connection: Connection, project: str, scanned: list[str]) -> None:
    connection.execute(update(Project).filter_by(name=project), {"scanned": scanned})


def unscanned(database: Database, project: str) -> Unscanned:
    with database.transaction() as connection:
        then = set(connection.scalar(select(Project.scanned).filter_by(name=project)) or ())
        now = set(marks(connection, project))
    return Unscanned(len(now - then), len(then - now))
