"""How many commits an alert's range holds, and where they can be seen."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, select
from sqlalchemy.orm import aliased

from benchsys.spec.forge import Forge
from benchsys.store.tables import Alert, Commit, Project

_GOOD, _BAD = aliased(Commit), aliased(Commit)


def of_alerts(
    connection: Connection, wanted: list[ColumnElement[bool]]
) -> dict[int, dict[str, Any]]:
    """By alert, its fields `commit_count` and `forge`."""
    query = (
        select(Alert.id, Project.repository, Project.forge, _GOOD.sha, _BAD.first_parent)
        .add_columns((_BAD.position - _GOOD.position).label("apart"))
        .select_from(Alert)
        .outerjoin(Project, Project.name == Alert.project)
        .outerjoin(_GOOD, _GOOD.id == Alert.last_good_commit_id)
        .outerjoin(_BAD, _BAD.id == Alert.first_bad_commit_id)
    )
    return {
        row.id: {
            "commit_count": _count(row.sha, row.first_parent, row.apart),
            "forge": Forge(row.repository, row.forge),
        }
        for row in connection.execute(query.where(*wanted))
    }


def _count(good: str | None, parent: str | None, apart: int | None) -> int | None:
    """Clones of depth 1 give neighbouring positions to commits that are far apart."""
    if good and parent and parent.startswith(good):
        return 1
    return None if apart is None or apart < 0 or (apart == 1 and parent) else apart
