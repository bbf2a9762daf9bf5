"""The `diff` command."""

import sys
from typing import NoReturn

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, project_here
from benchsys.errors import UsageError


@click.command()
@click.argument("base_id", metavar="BASE_RUN", type=shared.COUNT)
@click.argument("head_id", metavar="[HEAD_RUN]", type=shared.COUNT, required=False)
@shared.select
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="Judge this metric.  [default: those that are watched]",
)
@shared.threshold
@click.option("--base-hardware", default="", metavar="TEXT", help="Only this class of the base.")
@click.option("--head-hardware", default="", metavar="TEXT", help="Only this class of the head.")
@click.option("--strict", is_flag=True, help="Count an inconclusive or blind case as a finding.")
@shared.db
@shared.as_json
@click.option("-v", "--verbose", is_flag=True, help="List every row and every difference.")
def diff(
    base_id: int,
    head_id: int | None,
    select: tuple[str, ...],
    metrics: tuple[str, ...],
    threshold: float | None,
    base_hardware: str,
    head_hardware: str,
    strict: bool,
    db: str | None,
    as_json: bool,
    verbose: bool,
) -> NoReturn:
    """Compare two stored runs, such as those of two machines or two torch versions.

    HEAD_RUN is by default the latest, and `show --runs` lists the ids. The runs were not paired, so
    only large changes get a verdict. Exit codes: 0 no finding; 1 a case is slower or broken; 2 bad
    usage; 3 a run is unfinished, or the two have no case in common.
    """
    from benchsys.pipeline.diff import Question, diff_runs
    from benchsys.report import diff as views
    from benchsys.report import terminal
    from benchsys.spec.selection import any_of
    from benchsys.store import reading

    project = project_here()
    settings, hardware = project.settings, (base_hardware, head_hardware)
    question = Question(any_of(select), settings.threshold, threshold, metrics, hardware, strict)
    database = database_for(project, db, create=False)
    base, head = (reading.run(database, settings.project, run) for run in (base_id, head_id))
    found = diff_runs(database, base, head, question)
    if select and not found.rows:
        raise UsageError(f"no result of run {base.id} or {head.id} matches -k {select[0]!r}")
    if as_json:
        views.print_json(found)
    else:
        terminal.show(views.lines(found, verbose))
    sys.exit(found.exit_code)
