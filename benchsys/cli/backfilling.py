"""`benchsys run --commits`."""

from typing import TYPE_CHECKING

import click

from benchsys.cli.opening import database_for

if TYPE_CHECKING:
    from benchsys.pipeline.options import Options
    from benchsys.settings import Project


def run_commits(
    project: "Project",
    options: "Options",
    span: str,
    every: int,
    db: str | None,
    address: str | None,
    as_json: bool,
) -> int:
    """The exit code. A commit that does not build is skipped, unless all are."""
    from benchsys.pipeline.backfill import ALREADY_STORED, backfill, commits_in
    from benchsys.report import documents, numbers, wording
    from benchsys.report.progress import ProgressView

    commits, database = commits_in(project, span, every), database_for(project, db, True)
    outcomes, skipped, lines = [], {}, []
    with ProgressView() as view:
        for commit, outcome in backfill(project, options, commits, database, address, view):
            if isinstance(outcome, str):
                said = skipped[commit.sha] = outcome
            else:
                outcomes.append(outcome)
                said = wording.tally_text(wording.count_statuses(outcome.results))
            lines.append(numbers.printable(f"{commit.short}  {said}"))
            view.note(f"commit {len(lines)} of {len(commits)} is done")
    if as_json:
        rows = (
            documents.result_fields(result)
            | {"run": o.run.id, "commit": o.run.commit and o.run.commit.sha}
            for o in outcomes
            for result in o.results
        )
        runs = [documents.run_fields(outcome.run) for outcome in outcomes]
        documents.print_document("results", rows, runs=runs, skipped=skipped)
    else:
        click.echo("\n".join(lines))
    nothing = 0 if ALREADY_STORED in skipped.values() else 3
    return max((outcome.exit_code for outcome in outcomes), default=nothing)
