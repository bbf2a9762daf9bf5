"""`benchsys compare`, and what `benchsys pr` shares with it."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, options_from, project_here

if TYPE_CHECKING:
    from benchsys.revisions.checkouts import Revision
    from benchsys.settings import Project
    from benchsys.spec.comparison import Comparison
    from benchsys.store.database import Database

comparing = shared.together(
    shared.jobs,
    shared.narrowing,
    shared.threshold,
    click.option(
        "--strict", is_flag=True, help="Count an inconclusive or blind case as a finding."
    ),
    click.option("--changed", is_flag=True, help="Skip the cases that use nothing that differs."),
    shared.db,
    shared.placing,
    shared.as_json,
)


def print_comparison(comparison: "Comparison", as_json: bool, verbose: bool) -> None:
    from benchsys.report import comparison as views
    from benchsys.report import terminal

    if as_json:
        views.print_json(comparison)
    else:
        terminal.show(views.lines(comparison, verbose))


def measured(
    project: "Project", sides: tuple["Revision", "Revision"], given: dict[str, Any]
) -> tuple["Database", "Comparison"]:
    from benchsys.cluster.connect import pool_at
    from benchsys.pipeline.comparison import compare_revisions
    from benchsys.pipeline.runner import Runner
    from benchsys.report.progress import ProgressView
    from benchsys.revisions.naming import diverged
    from benchsys.spec.selection import any_of

    db, address, threshold, strict = map(given.pop, ("db", "address", "threshold", "strict"))
    changed = given.pop("changed")
    database, options = database_for(project, db, create=True), options_from(given)
    any_of(options.select)  # refused before anything starts
    # On one machine it needs no Ray, whose start would take longer than most cases.
    with ProgressView() as view, pool_at(address, embedded=False) as pool:
        if diverged(project, *sides):
            view.warn(
                f"{sides[0].name} has commits that the head lacks, and their effect counts too; "
                f"`{sides[0].name}...` compares with the commit where the two parted"
            )
        runner = Runner(project, options, pool, view, database.secrets)
        found = compare_revisions(runner, *sides, threshold, changed)
        return database, replace(found, strict=strict)


def _start_early(address: str | None) -> None:
    """This machine's fork server then imports torch while the command imports the rest."""
    from benchsys.cluster.local_pool import local_pool

    if address is None:
        click.get_current_context().with_resource(local_pool())


@click.command()
@click.argument("base", required=False)
@click.argument("head", required=False)
@click.argument("files", nargs=-1, metavar="[PATHS]...")
@click.option("--base-python", metavar="PATH", help="The base's interpreter or environment.")
@click.option("--head-python", metavar="PATH", help="The head's.")
@comparing
@shared.verbose
def compare(
    base: str | None,
    head: str | None,
    files: tuple[str, ...],
    base_python: str | None,
    head_python: str | None,
    as_json: bool,
    verbose: bool,
    **given: Any,
) -> NoReturn:
    """Compare two revisions, or two interpreters, in paired rounds.

    HEAD is by default the working tree. `main...` takes the commit at which it left main.
    PATHS, like --jobs, are job files, files of pytest-benchmark tests, or folders of them.
    """
    given["paths"] += files
    _start_early(given["address"])
    from benchsys.pipeline.stored import stored
    from benchsys.revisions.naming import interpreter, revisions

    project = project_here()
    sides = revisions(project, base, head, (interpreter(base_python), interpreter(head_python)))
    print_comparison(comparison := stored(*measured(project, sides, given)), as_json, verbose)
    sys.exit(comparison.exit_code)
