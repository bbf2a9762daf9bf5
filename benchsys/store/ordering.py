"""Reading and saving the order of a project's commits and runs."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from benchsys.spec.forge import Forge
from benchsys.store.database import Database
from benchsys.store.rows import ensure
from benchsys.store.tables import Commit, Project, Run


class StoredCommit(NamedTuple):
    sha: str
    position: int | None
    subject: str | None
    committed_at: datetime | None
    first_parent: str | None


class StoredRun(NamedTuple):
    id: int
    kind: str
    commit_id: int | None
    branch: str | None
    started_at: datetime
    ordinal: int | None
    eligible: bool
    """False for a dirty tree, a pull request and a comparison."""


def commits_and_runs(
    database: Database, project: str
) -> tuple[dict[int | None, StoredCommit], list[StoredRun]]:
    eligible = ~Run.dirty & Run.pull_request.is_(None) & (Run.kind != "comparison")
    query = select(*(getattr(Run, name) for name in StoredRun._fields[:-1]), eligible)
    with database.transaction() as connection:
        runs = list(map(StoredRun._make, connection.execute(query.where(Run.project == project))))
        return _commits(connection, project), runs


def _commits(connection: Connection, project: str) -> dict[int | None, StoredCommit]:
    query = select(Commit.id, *(getattr(Commit, name) for name in StoredCommit._fields))
    rows = connection.execute(query.filter_by(project=project))
    return {row[0]: StoredCommit(*row[1:]) for row in rows}


def save(
    database: Database,
    project: str,
    commits: Mapping[int | None, StoredCommit],
    ordinals: Mapping[int, int | None],
    forge: Forge,
) -> None:
    with database.transaction(write=True) as connection:
        before = _commits(connection, project)
        moved = [c._asdict() | {"key": key} for key, c in commits.items() if c != before.get(key)]
        placed = [{"key": key, "ordinal": ordinal} for key, ordinal in ordinals.items()]
        for table, rows in ((Commit, moved), (Run, placed)):
            if rows:
                connection.execute(update(table).where(table.id == bindparam("key")), rows)
        (number,) = ensure(connection, Project, ["name"], [{"name": project}])
        if forge.address:
            row = {"repository": forge.address, "forge": forge.kind}
            connection.execute(update(Project).filter_by(id=number), row)
