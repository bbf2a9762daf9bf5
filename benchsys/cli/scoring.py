"""The `score` command."""

import math
from dataclasses import asdict

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, project_here
from benchsys.errors import UnfinishedError, UsageError


@click.command()
@click.argument("run_id", metavar="[RUN]", type=shared.COUNT, required=False)
@click.option(
    "-p",
    "thresholds",
    type=click.FloatRange(min=0),
    multiple=True,
    metavar="P",
    help="A speed-up to exceed; may be repeated. By default 0, 0.5, 0.8, 1, 1.5 and 2.",
)
@shared.select
@shared.as_json
@shared.db
def score(
    run_id: int | None,
    thresholds: tuple[float, ...],
    select: tuple[str, ...],
    as_json: bool,
    db: str | None,
) -> None:
    """Show the share of a run's problems on which each implementation is correct and fast."""
    from benchsys.report import documents, terminal
    from benchsys.report.score import THRESHOLDS, score_table, scores
    from benchsys.spec.selection import any_of
    from benchsys.store import reading

    if not all(map(math.isfinite, thresholds)):
        raise UsageError("-p takes a finite number, such as 1.5")
    project = project_here()
    database = database_for(project, db, create=False)
    run = reading.run(database, project.settings.project, run_id)
    found = scores(reading.results(database, run.id), thresholds or THRESHOLDS, any_of(select))
    if not found:
        chosen = f" that matches -k {select[0]!r}" if select else ""
        raise UsageError(f"run {run.id} has no implementation{chosen} besides the baselines")
    if as_json:
        documents.print_document("scores", map(asdict, found), run=documents.run_fields(run))
    else:
        terminal.show(score_table(found))
    if run.state != "finished":
        raise UnfinishedError(f"run {run.id} is {run.state}, so the score covers only a part of it")
