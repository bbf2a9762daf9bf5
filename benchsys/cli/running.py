"""`benchsys run` and `benchsys check`."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click
from click.core import ParameterSource

from benchsys.cli import options as shared
from benchsys.cli.backfilling import run_commits
from benchsys.cli.opening import database_for, options_from, project_here
from benchsys.errors import UsageError
from benchsys.spec.sampling import derive_seed

if TYPE_CHECKING:
    from benchsys.pipeline.options import Options
    from benchsys.settings import Project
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
@shared.strict
@shared.db
@shared.placing
@shared.reporting
def run(
    resume: int | None,
    commits: str | None,
    every: int | None,
    strict: bool,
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
        options = options_from(given)
        sys.exit(run_commits(project, options, commits, every or 1, db, address, as_json, strict))
    if resume is None:
        sweep = Sweep(project, options_from(given), view)
        database = database_for(project, db, create=True)
    else:
        database = database_for(project, db, create=False)
        sweep = resumed(
            project, database, resume or None, view, {n: given[n] for n in on_command_line(*given)}
        )
    with view:
        outcome = replace(run_and_store(sweep, database, address), strict=strict)
    print_outcome(outcome, as_json, junit, verbose)
    sys.exit(outcome.exit_code)


def _checking_options(project: "Project", given: dict[str, Any]) -> "Options":
    """Unless it draws cases, `check` keeps its seed for a day, so that cached references serve."""
    options = options_from(given)
    if given["seed"] is not None or options.request(project.settings).random:
        return options
    seed = derive_seed(str(project.root), time.localtime()[:3]) % 1_000_000
    return replace(options, seed=seed, recurring=True)


@click.command()
@shared.choosing
@shared.strict
@shared.reporting
def check(strict: bool, as_json: bool, junit: Path | None, verbose: bool, **given: Any) -> NoReturn:
    """Check correctness alone: here, with no Ray and no store."""
    from benchsys.cluster.local_pool import local_pool

    with local_pool() as pool:
        from benchsys.pipeline.sweep import Sweep
        from benchsys.report.progress import ProgressView

        with ProgressView() as view:
            project = project_here()
            sweep = Sweep(project, _checking_options(project, given), view)
            sweep.connect(pool)
            outcome = replace(sweep.execute(sweep.plan()), strict=strict)
    print_outcome(outcome, as_json, junit, verbose)
    sys.exit(outcome.exit_code)
