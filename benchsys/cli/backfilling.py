"""`benchsys run --commits`."""

from dataclasses import replace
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
    strict: bool,
) -> int:
    """The exit code. A commit that does not build is skipped, unless all are."""
    from benchsys.pipeline.backfill import NotRun, backfill, commits_in
    from benchsys.report import documents, numbers, wording
    from benchsys.report.progress import ProgressView

    commits, database = commits_in(project, span, every), database_for(project, db, True)
    outcomes, skipped, lines, stored = [], {}, [], False
    with ProgressView() as view:
        for commit, outcome in backfill(project, options, commits, database, address, view):
            if isinstance(outcome, NotRun):
                said = skipped[commit.sha] = outcome.reason
                stored |= outcome.stored
            else:
                outcomes.append(replace(outcome, strict=strict))
                said = wording.results_text(outcome.results, strict)
                if outcome.run.state != "finished":
                    said += f" ({'; '.join([outcome.run.state, *outcome.problems])})"
            lines.append(numbers.printable(f"{commit.short}  {said}"))
            view.note(f"commit {len(lines)} of {len(commits)} is done")
    if outcomes and outcomes[-1].run.state == "interrupted":
        view.warn("the backfill was interrupted; the same command goes on where it stopped")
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
    return max((outcome.exit_code for outcome in outcomes), default=0 if stored else 3)
