"""`benchsys repro`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, options_from, project_here
from benchsys.cli.running import on_command_line
from benchsys.errors import NotStoredError, UsageError

if TYPE_CHECKING:
    from benchsys.pipeline.options import Options
    from benchsys.settings import Project


@click.command()
@click.argument("name", metavar="ID")
@shared.paths
@shared.replaying
@shared.output_file("--script", help="Write a script that fails alike and needs only torch.")
@shared.strict
@shared.db
@shared.as_json
@shared.logged
def repro(
    name: str, script: Path | None, strict: bool, db: str | None, as_json: bool, **given: Any
) -> NoReturn:
    """Replay one result: by its id in the store, or by a case id and --seed."""
    from benchsys.pipeline.repro import replay
    from benchsys.pipeline.sweep import Sweep
    from benchsys.report import details, documents, terminal
    from benchsys.report.progress import ProgressView

    project = project_here()
    case_id, options = _to_replay(project, db, name, given)
    with ProgressView() as view:
        outcome = replace(replay(Sweep(project, options, view), case_id, script), strict=strict)
    if as_json:
        documents.print_outcome(outcome)
    else:
        terminal.show(line for r in outcome.results for line in details.result_in_full(r, outcome))
    if script:
        failed = any(result.status.failed for result in outcome.results)
        click.echo(f"wrote {script}" if failed else "no script: the case did not fail", err=True)
    sys.exit(outcome.exit_code)


def _to_replay(
    project: "Project", db: str | None, name: str, given: dict[str, Any]
) -> tuple[str, "Options"]:
    """What the store knows of the case fills in what the command line leaves out."""
    from benchsys.store import reading

    if not (given["paths"] and given["seed"] is not None and not reading.is_result_id(name)):
        try:
            return stored_case(project, db, name, given)
        except NotStoredError as error:
            if given["seed"] is None:
                raise UsageError(f"{error}; a case that was not stored needs --seed") from None
    return name, options_from(given)


def stored_case(
    project: "Project", db: str | None, name: str, given: dict[str, Any]
) -> tuple[str, "Options"]:
    """A stored result's case id, and its run's options where the command line gives none."""
    from benchsys.pipeline.stored import options_of
    from benchsys.store import reading

    database = database_for(project, db, create=False)
    run_id, result = reading.latest_result(database, project.settings.project, name, given["seed"])
    stored = options_of(reading.run(database, project.settings.project, run_id))
    files = () if given["paths"] else (result.case.file,)
    changes = {option: given[option] for option in on_command_line(*given)}
    local = replace(stored, files=files, select=(), nodes=(), excluded_nodes=(), labels={})
    return result.case.id, replace(local, **changes)
