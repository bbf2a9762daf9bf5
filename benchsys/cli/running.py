"""The commands that run cases."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click
from click.core import ParameterSource

from benchsys.cli import options as shared
from benchsys.cli.backfilling import run_commits
from benchsys.errors import NotStoredError, UsageError

if TYPE_CHECKING:
    from benchsys.settings import Project
    from benchsys.spec.result import Outcome
    from benchsys.workflows.options import Options


def print_outcome(outcome: "Outcome", as_json: bool, junit: Path | None, verbose: bool) -> None:
    from benchsys.report import documents, terminal
    from benchsys.report.junit import write_junit

    if junit:
        write_junit(outcome, junit)
    if as_json:
        documents.print_outcome(outcome)
    else:
        terminal.show(terminal.report(outcome, verbose))


def _given(*names: str) -> list[str]:
    context = click.get_current_context()
    return [n for n in names if context.get_parameter_source(n) is ParameterSource.COMMANDLINE]


@click.command()
@shared.choosing
@click.option(
    "--rounds", type=shared.COUNT, metavar="N", help="Timing processes a case.  [default: 6 or 10]"
)
@click.option(
    "--shards", type=shared.COUNT, metavar="N", help="Split each model's data over N workers."
)
@shared.latest_or_id("--resume", "[RUN]", "Finish the latest run, or this one.")
@click.option("--commits", metavar="A..B", help="Backfill: run each of these past commits.")
@click.option("--every", type=shared.COUNT, metavar="N", help="With --commits: only every Nth.")
@shared.db
@shared.placing
@shared.reporting
def run(
    resume: int | None,
    commits: str | None,
    every: int | None,
    db: str | None,
    address: str | None,
    as_json: bool,
    junit: Path | None,
    verbose: bool,
    **given: Any,
) -> NoReturn:
    """Check and time cases on Ray, and store the results.

    PATHS are job files or folders: by default the project's jobs, else the built-in ones.
    """
    from benchsys.report.progress import ProgressView
    from benchsys.workflows.stored import resumed, run_and_store
    from benchsys.workflows.sweep import Sweep

    project, view = shared.project_here(), ProgressView()
    if (every and not commits) or (commits and (resume is not None or junit)):
        raise UsageError("--every needs --commits, which takes neither --resume nor --junit")
    if commits:
        options, address = shared.options_from(given), address or project.settings.address
        sys.exit(run_commits(project, options, commits, every or 1, db, address, as_json))
    if resume is None:
        sweep = Sweep(project, shared.options_from(given), view)
        database = shared.database_for(project, db, create=True)
    else:
        database = shared.database_for(project, db, create=False)
        sweep = resumed(
            project, database, resume or None, view, {n: given[n] for n in _given(*given)}
        )
    with view:
        outcome = run_and_store(sweep, database, address or project.settings.address)
    print_outcome(outcome, as_json, junit, verbose)
    sys.exit(outcome.exit_code)


@click.command()
@shared.choosing
@shared.reporting
def check(as_json: bool, junit: Path | None, verbose: bool, **given: Any) -> NoReturn:
    """Check correctness alone: here, with no Ray and no store."""
    from benchsys.cluster.local_pool import local_pool

    with local_pool() as pool:
        from benchsys.report.progress import ProgressView
        from benchsys.workflows.sweep import Sweep

        with ProgressView() as view:
            sweep = Sweep(shared.project_here(), shared.options_from(given), view)
            sweep.connect(pool)
            outcome = sweep.execute(sweep.plan())
    print_outcome(outcome, as_json, junit, verbose)
    sys.exit(outcome.exit_code)


@click.command()
@click.argument("name", metavar="ID")
@shared.paths
@shared.replaying
@shared.output_file("--script", help="Write a script that fails alike and needs only torch.")
@shared.db
@shared.as_json
def repro(name: str, script: Path | None, db: str | None, as_json: bool, **given: Any) -> NoReturn:
    """Replay one result: by its id in the store, or by a case id and --seed."""
    from benchsys.report import details, documents, terminal
    from benchsys.report.progress import ProgressView
    from benchsys.workflows.repro import replay
    from benchsys.workflows.sweep import Sweep

    project = shared.project_here()
    case_id, options = _to_replay(project, db, name, given)
    with ProgressView() as view:
        outcome = replay(Sweep(project, options, view), case_id, script)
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
    from benchsys.workflows.stored import options_of

    if not (given["paths"] and given["seed"] is not None and not reading.is_result_id(name)):
        try:
            database = shared.database_for(project, db, create=False)
            run_id, result = reading.latest_result(database, project.settings.project, name)
        except NotStoredError as error:
            if given["seed"] is None:
                raise UsageError(f"{error}; a case that was not stored needs --seed") from None
        else:
            stored = options_of(reading.run(database, project.settings.project, run_id))
            files = () if given["paths"] else (result.case.file,)
            changes = {option: given[option] for option in _given(*given)}
            local = replace(stored, files=files, select=(), nodes=(), excluded_nodes=(), labels={})
            return result.case.id, replace(local, **changes)
    return name, shared.options_from(given)
