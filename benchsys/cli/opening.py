"""From a command's options to the project, the store and the workers that it uses."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from benchsys.errors import UsageError

if TYPE_CHECKING:
    from benchsys.pipeline.options import Options
    from benchsys.settings import Project
    from benchsys.store.database import Database
    from benchsys.tracking.night import Night
    from benchsys.tracking.remeasuring import Remeasurer


def project_here() -> "Project":
    from benchsys.settings import find_project

    return find_project(Path.cwd())


def options_from(given: dict[str, Any]) -> "Options":
    from benchsys.pipeline.options import Options

    if not (recurring := given.get("seed") is not None):
        given = given | {"seed": secrets.randbelow(1_000_000)}
    return Options(**given, recurring=recurring)


def database_for(project: "Project", given: str | None, create: bool) -> "Database":
    """Closed when the command ends. A relative path in the settings starts at the project."""
    from benchsys.store.database import Database

    try:
        database = Database(
            given or project.settings.db, Path.cwd() if given else project.root, create
        )
    except UsageError as error:
        configured = not given and "db" in project.settings.model_fields_set
        raise (type(error)(f"{project.file}: db: {error}") if configured else error) from None
    database.patience = project.settings.db_wait
    return click.get_current_context().with_resource(contextlib.closing(database))


def night_for(project: "Project", database: "Database") -> "Night":
    """Its turn at the alerts ends when the command does."""
    from benchsys.tracking.night import Night

    night = Night(project, database, lambda note: click.echo(note, err=True))
    return click.get_current_context().with_resource(contextlib.closing(night))


@contextlib.contextmanager
def remeasurer_for(
    project: "Project", database: "Database", given: dict[str, Any]
) -> Iterator["Remeasurer"]:
    from benchsys.report.progress import ProgressView
    from benchsys.tracking.remeasuring import Remeasurer

    address = given.get("address")
    options = options_from({name: value for name, value in given.items() if name != "address"})
    with (
        ProgressView() as view,
        Remeasurer(project, database, address, options, view) as remeasurer,
    ):
        yield remeasurer
