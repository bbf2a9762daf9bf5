"""`benchsys run` and `benchsys check`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click
from click.core import ParameterSource

from benchsys.cli import options as shared
from benchsys.cli.backfilling import run_commits
from benchsys.cli.opening import database_for, options_from, project_here
from benchsys.errors import UsageError

if TYPE_CHECKING:
    from benchsys.spec.result import Outcome


def print_outcome(outcome: "Outcome", as_json: bool, junit: Path | None, verbose: bool) -> None:
    from benchsys.report import documents, terminal
    from benchsys.report.junit import write_junit
    from benchsys.report.outcome import report

    if junit:
        write_junit(outcome, junit)
    if as_json:
        documents.print_outcome(outcome)
    else:
        terminal.show(report(outcome, verbose))


def on_command_line(*names: str) -> list[str]:
    context = click.get_current_context()
    return [n for n in names if context.get_parameter_source(n) is ParameterSource.COMMANDLINE]


@click.command()
@shared.choosing
@click.option(
    "--rounds", type=shared.COUNT, metavar="N", help="Timing processes a case.  [default: 6 or 8]"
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
    from benchsys.pipeline.stored import resumed, run_and_store
    from benchsys.pipeline.sweep import Sweep
    from benchsys.report.progress import ProgressView

    project, view = project_here(), ProgressView()
    if (every and not commits) or (commits and (resume is not None or junit)):
        raise UsageError("--every needs --commits, which takes neither --resume nor --junit")
    if commits:
        sys.exit(
            run_commits(project, options_from(given), commits, every or 1, db, address, as_json)
        )
    if resume is None:
        sweep = Sweep(project, options_from(given), view)
        database = database_for(project, db, create=True)
    else:
        database = database_for(project, db, create=False)
        sweep = resumed(
            project, database, resume or None, view, {n: given[n] for n in on_command_line(*given)}
        )
    with view:
        outcome = run_and_store(sweep, database, address)
    print_outcome(outcome, as_json, junit, verbose)
    sys.exit(outcome.exit_code)


@click.command()
@shared.choosing
@shared.reporting
def check(as_json: bool, junit: Path | None, verbose: bool, **given: Any) -> NoReturn:
    """Check correctness alone: here, with no Ray and no store."""
    from benchsys.cluster.local_pool import local_pool

    with local_pool() as pool:
        from benchsys.pipeline.sweep import Sweep
        from benchsys.report.progress import ProgressView

        with ProgressView() as view:
            sweep = Sweep(project_here(), options_from(given), view)
            sweep.connect(pool)
            outcome = sweep.execute(sweep.plan())
    print_outcome(outcome, as_json, junit, verbose)
    sys.exit(outcome.exit_code)
