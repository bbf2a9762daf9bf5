"""Naming the commit behind an alert, or behind a difference between two revisions."""

import sys
from typing import TYPE_CHECKING, Any, NoReturn

import click

from benchsys.cli import options as shared
from benchsys.cli.alerts import print_alerts
from benchsys.errors import UnfinishedError, UsageError

if TYPE_CHECKING:
    from benchsys.workflows.tracking.remeasuring import Lab

_SHORTEST_HASH = 7


@click.command()
@click.argument("names", metavar="[ALERT... | GOOD [BAD]]", nargs=-1)
@click.option("--jobs", "paths", multiple=True, metavar="PATH", help="Job files or folders.")
@shared.narrowing
@shared.threshold
@shared.minutes
@shared.db
@shared.placing
@shared.as_json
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
    from benchsys.workflows.tracking.confirmation import confirm
    from benchsys.workflows.tracking.culprits import bisect_alerts

    project = shared.project_here()
    of_alerts = all(name.isdecimal() and len(name) < _SHORTEST_HASH for name in names)
    database = shared.database_for(project, db, create=not of_alerts)
    with shared.lab_for(project, database, given) as lab:
        if not of_alerts:
            sys.exit(_between(lab, names, threshold, as_json))
        ids, settings = [int(name) for name in names] or None, project.settings
        confirm(lab, settings.confirm_minutes if minutes is None else minutes, ids)
        found = bisect_alerts(lab, settings.bisect_minutes if minutes is None else minutes, ids)
    print_alerts(found, as_json, "no confirmed alert is waiting to be bisected")
    sys.exit(bool(found))


def _between(lab: "Lab", names: tuple[str, ...], threshold: float | None, as_json: bool) -> int:
    from benchsys.report import culprits, documents, terminal, verdicts
    from benchsys.spec.culprit import Bracket
    from benchsys.workflows.checkouts import Revision
    from benchsys.workflows.compare import compare, stored
    from benchsys.workflows.tracking.bisection import Bisector

    ends = names[0].split("..") if len(names) == 1 else list(names)
    if len(ends) > 2:
        raise UsageError("bisect takes alerts' numbers, or a good revision and a bad one")
    good, bad = (lab.repository.commit(name or "HEAD") for name in [*ends, "HEAD"][:2])
    bisector, whole = Bisector(lab, lab.placing), Bracket(good, bad)
    bisector.between(whole)  # refused before anything starts
    across = stored(
        lab.database, compare(lab.arena, Revision.at(good), Revision.at(bad), threshold)
    )
    suspects = bisector.suspects_in(across)
    if across.exit_code and not suspects:
        causes = [*across.problems, *(row.message for row in across.rows if row.fails(False))]
        raise UnfinishedError("; ".join([f"cannot bisect: {verdicts.tally(across)}", *causes]))
    found = list(bisector.all_causes(whole, suspects))
    if as_json:
        documents.print_document("results", map(culprits.fields, found), seed=across.head.seed)
    elif found:
        terminal.show(line for finding in found for line in culprits.lines(finding))
    else:
        click.echo(f"nothing to bisect: {verdicts.tally(across)}")
    return int(bool(found))
