"""Naming the commit behind an alert, or behind a difference between two revisions."""

import sys
from typing import TYPE_CHECKING, Any, NoReturn

import click

from benchsys.cli import options as shared
from benchsys.cli.alerts import print_alerts
from benchsys.cli.opening import database_for, night_for, project_here, remeasurer_for
from benchsys.errors import UnfinishedError, UsageError

if TYPE_CHECKING:
    from benchsys.spec.comparison import Comparison
    from benchsys.spec.culprit import Finding
    from benchsys.tracking.remeasuring import Remeasurer

_SHORTEST_HASH = 7


@click.command()
@click.argument("names", metavar="[ALERT... | GOOD [BAD]]", nargs=-1)
@shared.jobs
@shared.narrowing
@shared.threshold
@shared.minutes
@shared.db
@shared.placing
@shared.as_json
@shared.logged
def bisect(
    names: tuple[str, ...],
    threshold: float | None,
    minutes: float | None,
    db: str | None,
    as_json: bool,
    **given: Any,
) -> NoReturn:
    """Find the guilty commit: of each confirmed alert, or between two revisions.

    With GOOD and BAD (by default HEAD), it bisects whatever `compare` finds between them.
    """
    from benchsys.tracking.confirmation import confirm
    from benchsys.tracking.culprits import bisect_alerts

    project = project_here()
    if not all(name.isdecimal() and len(name) < _SHORTEST_HASH for name in names):
        with remeasurer_for(project, database_for(project, db, create=True), given) as remeasurer:
            across, findings = _between(remeasurer, names, threshold)
        _print_findings(across, findings, as_json)
        sys.exit(bool(findings))
    ids, settings = [int(name) for name in names] or None, project.settings
    confirming = settings.confirm_minutes if minutes is None else minutes
    bisecting = settings.bisect_minutes if minutes is None else minutes
    database = database_for(project, db, create=False)
    night = night_for(project, database)
    with remeasurer_for(project, database, given) as remeasurer:
        night.step(lambda: confirm(remeasurer, confirming, ids))
        found = night.step(lambda: bisect_alerts(remeasurer, bisecting, ids))
    print_alerts(found, as_json, "no confirmed alert is waiting to be bisected")
    sys.exit(bool(found))


def _between(
    remeasurer: "Remeasurer", names: tuple[str, ...], threshold: float | None
) -> tuple["Comparison", list["Finding"]]:
    from benchsys.pipeline.comparison import compare_revisions
    from benchsys.pipeline.stored import stored
    from benchsys.report.verdicts import tally
    from benchsys.revisions.checkouts import Revision
    from benchsys.spec.culprit import Bracket
    from benchsys.tracking.bisection import Bisector

    ends = names[0].split("..") if len(names) == 1 else list(names)
    if len(ends) > 2:
        raise UsageError("bisect takes alerts' numbers, or a good revision and a bad one")
    good, bad = (remeasurer.repository.commit(name or "HEAD") for name in [*ends, "HEAD"][:2])
    bisector, whole = Bisector(remeasurer, remeasurer.placing), Bracket(good, bad)
    bisector.between(whole)  # refused before anything starts
    across = stored(
        remeasurer.database,
        compare_revisions(remeasurer.runner, Revision.at(good), Revision.at(bad), threshold),
    )
    suspects = bisector.suspects_in(across)
    if across.exit_code > 1 or (across.exit_code and not suspects):
        causes = [*across.problems, *(row.message for row in across.rows if row.fails(False))]
        raise UnfinishedError("; ".join([f"cannot bisect: {tally(across)}", *causes]))
    return across, list(bisector.all_causes(whole, suspects))


def _print_findings(across: "Comparison", findings: list["Finding"], as_json: bool) -> None:
    from benchsys.report import culprits, documents, terminal, verdicts

    if as_json:
        documents.print_document("results", map(culprits.fields, findings), seed=across.head.seed)
    elif findings:
        terminal.show(line for finding in findings for line in culprits.lines(finding))
    else:
        click.echo(f"nothing to bisect: {verdicts.tally(across)}")
