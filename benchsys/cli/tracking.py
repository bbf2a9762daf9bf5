"""The nightly command, and each of its steps alone."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from benchsys.cli import options as shared
from benchsys.cli.alerts import print_alerts
from benchsys.cli.opening import database_for, night_for, project_here, remeasurer_for
from benchsys.errors import UnfinishedError

if TYPE_CHECKING:
    from benchsys.settings import Project
    from benchsys.spec.alert import Alert
    from benchsys.spec.result import Outcome
    from benchsys.store.database import Database
    from benchsys.tracking.detection import Detected

_channels = shared.together(
    click.option(
        "--webhook",
        envvar="BENCHSYS_WEBHOOK",
        show_envvar=True,
        metavar="URL",
        help="A Slack-compatible incoming webhook.",
    ),
    shared.output_file("--digest", help="The Markdown digest.  [default: .benchsys/digest.md]"),
)


def _detect(project: "Project", database: "Database") -> "Detected":
    from benchsys.report.numbers import plural, printable
    from benchsys.tracking.detection import detect

    found = detect(project, database)
    lines = [f"scanned {found.series:,} series over {plural(found.runs, 'run')}"]
    lines += [f"alert {alert.id} is fixed" for alert in found.fixed]
    lines += [
        f"{count:,} series on {hardware} slowed down, and so did the control: suspect the node"
        for hardware, count in found.slow_nodes.items()
    ]
    if not found.runs:
        lines.append(
            "the history is empty: it takes runs of clean commits on the tracked branch, which "
            "the setting `branch` names"
        )
    click.echo(printable("\n".join(lines)), err=True)
    return found


@click.command()
@shared.db
@shared.as_json
def detect(db: str | None, as_json: bool) -> NoReturn:
    """Scan the stored history for changes, and list the new alerts."""
    project = project_here()
    database = database_for(project, db, create=False)
    found = night_for(project, database).step(lambda: _detect(project, database))
    fixed = [alert.id for alert in found.fixed]
    print_alerts(found.new, as_json, "no new alert", series=found.series, fixed=fixed)
    sys.exit(bool(found.new))


@click.command()
@click.argument("ids", metavar="[ALERT]...", type=shared.COUNT, nargs=-1)
@shared.minutes
@shared.db
@shared.placing
@shared.as_json
@shared.logged
def confirm(
    ids: tuple[int, ...], minutes: float | None, db: str | None, as_json: bool, **given: Any
) -> NoReturn:
    """Measure open alerts again, last good commit against first bad."""
    from benchsys.tracking import confirmation

    project = project_here()
    budget = project.settings.confirm_minutes if minutes is None else minutes
    database = database_for(project, db, create=False)
    night = night_for(project, database)
    with remeasurer_for(project, database, given) as remeasurer:
        found = night.step(lambda: confirmation.confirm(remeasurer, budget, ids or None))
    print_alerts(found, as_json, "no alert is waiting to be confirmed")
    sys.exit(any(change.standing.proven for alert in found for change in alert.changes))


@click.command()
@_channels
@shared.db
@shared.as_json
def notify(webhook: str | None, digest: Path | None, db: str | None, as_json: bool) -> NoReturn:
    """Send the alerts that nobody has heard of yet.

    They are those that were confirmed, and those with strong evidence that cannot be.
    """
    from benchsys.report.channels import channels_for
    from benchsys.tracking import confirmation

    project = project_here()
    channels = channels_for(project, webhook, digest)
    database = database_for(project, db, create=False)
    night = night_for(project, database)
    with remeasurer_for(project, database, {}) as remeasurer:
        # That measures nothing, and marks what never can be.
        night.step(lambda: confirmation.confirm(remeasurer, 0.0))
    sent = night.notifier.notify(channels)
    print_alerts(sent.alerts, as_json, "nothing to send", problems=sent.failures)
    if sent.failures:
        raise UnfinishedError("; ".join(sent.failures))
    sys.exit(0)


@click.command()
@shared.choosing
@click.option("--no-sweep", is_flag=True, help="Work on what is stored, as after an import.")
@_channels
@shared.db
@shared.placing
@shared.as_json
@shared.logged
def nightly(
    no_sweep: bool,
    webhook: str | None,
    digest: Path | None,
    db: str | None,
    as_json: bool,
    **given: Any,
) -> NoReturn:
    """Sweep, detect, confirm, bisect and notify: the one command for cron.

    The suite is `nightly`, unless --suite names another.
    """
    from benchsys.pipeline.stored import run_and_store
    from benchsys.pipeline.sweep import Sweep
    from benchsys.report.channels import channels_for

    project, sweeps, problems = project_here(), list["Outcome"](), list[str]()
    channels = channels_for(project, webhook, digest, sweeps, problems)
    database = database_for(project, db, create=not no_sweep)
    night = night_for(project, database)
    with remeasurer_for(
        project, database, given | {"suite": given["suite"] or "nightly"}
    ) as remeasurer:
        if not no_sweep:
            sweep = Sweep(project, remeasurer.placing, remeasurer.observer)
            sweep.unattended = True
            try:
                sweeps.append(run_and_store(sweep, database, remeasurer.address))
            except UnfinishedError as error:  # what is stored can still be worked on
                problems.append(f"no sweep: {error}")
        if sweeps and remeasurer.address in (None, "local"):  # the sweep has applied them here
            remeasurer.placing = replace(remeasurer.placing, labels={})
        try:
            if sweeps and sweeps[0].run.state == "interrupted":
                if isinstance(cause := sweep.runner.interruption, KeyboardInterrupt):
                    raise cause
                problems.append(f"the sweep was interrupted: {cause}")
            tonight = next(iter(sweeps), None)
            problems += night.investigate(remeasurer, tonight, lambda: _detect(project, database))
        except KeyboardInterrupt:
            _print_night(sweeps, [], [*problems, "interrupted"], as_json)
            raise
    sent = night.notifier.notify(channels)
    problems += sent.failures
    _print_night(sweeps, sent.alerts, problems, as_json)
    if not as_json:
        print_alerts(sent.alerts, False, "no new alert")
    if problems:
        raise UnfinishedError("; ".join(problems))
    sys.exit(max([bool(sent.alerts), *(sweep.exit_code for sweep in sweeps)]))


def _print_night(
    sweeps: list["Outcome"], alerts: Sequence["Alert"], problems: list[str], as_json: bool
) -> None:
    from benchsys.report import documents, terminal
    from benchsys.report.alerts import fields
    from benchsys.report.outcome import summary

    if as_json:
        about = {"run": documents.run_fields(sweeps[0].run) if sweeps else None}
        results = (documents.result_fields(r) for sweep in sweeps for r in sweep.results)
        told = list(map(fields, alerts))
        documents.print_document("results", results, alerts=told, problems=problems, **about)
    else:
        terminal.show(line for sweep in sweeps for line in summary(sweep))
