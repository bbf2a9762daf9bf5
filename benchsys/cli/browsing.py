"""The commands that only look: at cases, stored results and nodes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from benchsys.cli import options as shared
from benchsys.cli.comparing import print_comparison
from benchsys.cli.opening import database_for, options_from, project_here
from benchsys.cli.running import print_outcome
from benchsys.errors import UsageError

_RUNS_LISTED = 50


@click.command("list")
@shared.choosing
@shared.as_json
@shared.logged
def list_cases(as_json: bool, **given: Any) -> None:
    """List the cases that `run` and `check` would take."""
    from benchsys.cluster.local_pool import local_pool
    from benchsys.pipeline.sweep import Sweep
    from benchsys.report import details, documents, terminal
    from benchsys.report.progress import ProgressView
    from benchsys.spec.result import Status

    sweep = Sweep(project_here(), options_from(given), ProgressView())
    with local_pool() as pool:
        sweep.connect(pool)
        plan = sweep.plan()
    cases = [(case, None, "") for entry in plan.entries for case in entry.cases]
    listed = [*cases, *((r.case, r.status, r.message) for r in plan.settled)]
    listed.sort(key=lambda row: plan.order.get(row[0].id, -1))
    if as_json:
        rows = (documents.case_fields(c) | {"status": s, "message": m} for c, s, m in listed)
        documents.print_document("results", rows, seed=sweep.run.seed)
    else:
        terminal.show(details.case_list([(case, message) for case, _, message in listed]))
        if any(case.choices is not None for case, _, _ in listed):
            click.echo(f"seed {sweep.run.seed}")
    click.get_current_context().exit(any(status is Status.ERROR for _, status, _ in listed))


@click.command()
@click.argument("name", metavar="[RUN | CASE_ID]", required=False)
@click.option("--runs", "list_runs", is_flag=True, help="List the latest runs.")
@shared.comparison
@click.option("--result", "result_id", type=shared.COUNT, metavar="ID", help="One result in full.")
@shared.select
@shared.db
@shared.reporting
def show(
    name: str | None,
    list_runs: bool,
    comparison: int | None,
    result_id: int | None,
    select: tuple[str, ...],
    db: str | None,
    as_json: bool,
    junit: Path | None,
    verbose: bool,
) -> None:
    """Show a stored run (by default the latest), or a case's latest result in full."""
    from benchsys.pipeline.stored import stored_outcome
    from benchsys.report import details, documents, terminal
    from benchsys.spec.result import Outcome
    from benchsys.spec.selection import any_of
    from benchsys.store import comparisons, reading

    project = project_here()
    database, owner = database_for(project, db, create=False), project.settings.project
    if comparison is not None:
        print_comparison(comparisons.load(database, owner, comparison or None), as_json, verbose)
    elif list_runs:
        runs = reading.runs(database, owner, _RUNS_LISTED)
        counts = reading.counts(database, [run.id for run in runs])
        if as_json:
            rows = (documents.run_fields(run) | {"counts": counts[run.id]} for run in runs)
            documents.print_document("runs", rows)
        else:
            terminal.show(details.run_list(runs, counts))
    elif result_id or (name and not reading.is_result_id(name)):
        run_id, result = reading.latest_result(database, owner, str(result_id or name))
        outcome = Outcome(
            reading.run(database, owner, run_id), [result], reading.nodes(database, run_id)
        )
        if as_json:
            documents.print_outcome(outcome)
        else:
            terminal.show(details.result_in_full(result, outcome))
    else:
        outcome = stored_outcome(
            database, reading.run(database, owner, int(name) if name else None)
        )
        if select:
            selected = any_of(select)
            if not (results := [result for result in outcome.results if selected(result.case)]):
                raise UsageError(f"no result of run {outcome.run.id} matches -k {select[0]!r}")
            outcome = replace(outcome, results=results)
        print_outcome(outcome, as_json, junit, verbose)


@click.command()
@click.argument("run_id", metavar="[RUN]", type=shared.COUNT, required=False)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@shared.as_json
@shared.db
def epochs(run_id: int | None, as_csv: bool, as_json: bool, db: str | None) -> None:
    """Show a run's checkpoints as a log of epoch, loss, error and time."""
    from benchsys.report import documents, terminal
    from benchsys.report.epochs import epoch_rows, epoch_table, print_csv
    from benchsys.store import reading

    project = project_here()
    database = database_for(project, db, create=False)
    run = reading.run(database, project.settings.project, run_id)
    if not (rows := epoch_rows(reading.results(database, run.id))):
        raise UsageError(
            f"run {run.id} evaluated no checkpoints: see checkpoints= in docs/models.md"
        )
    if as_json:
        documents.print_document("results", rows)
    elif as_csv:
        print_csv(rows)
    else:
        terminal.show(epoch_table(rows))


@click.command()
@shared.placing
@shared.as_json
@shared.logged
def nodes(address: str | None, as_json: bool, **given: Any) -> None:
    """List a cluster's nodes, with their hardware, versions and the cases that they take."""
    from benchsys.cluster.connect import pool_at
    from benchsys.pipeline.runner import Runner
    from benchsys.report import details, documents, terminal
    from benchsys.report.progress import ProgressView

    project = project_here()
    with pool_at(address) as pool:
        active = Runner(project, options_from(given), pool, ProgressView(), asks=False).active
    if as_json:
        documents.print_document("nodes", active.described(), problems=active.problems)
    else:
        terminal.show(details.node_list(active.described()))
