"""`benchsys traces`."""

from pathlib import Path
from typing import Any

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, project_here
from benchsys.errors import NotStoredError, UsageError


@click.command()
@click.argument("comparison", metavar="[COMPARISON]", type=shared.COUNT, required=False)
@click.option("--alert", type=shared.COUNT, metavar="ID", help="Those of this alert instead.")
@shared.select
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="traces",
    metavar="FOLDER",
    help="Where the files go.  [default: traces]",
)
@shared.db
@shared.as_json
def traces(
    comparison: int | None,
    alert: int | None,
    select: tuple[str, ...],
    output: Path,
    db: str | None,
    as_json: bool,
) -> None:
    """Write the profiles of a comparison (by default the latest) as files for Perfetto."""
    from benchsys.report import causes, documents, terminal, verdicts
    from benchsys.spec.selection import any_of
    from benchsys.store import alerts, comparisons, profiles

    if comparison and alert:
        raise UsageError("name a comparison or an --alert, not both")
    project, selected = project_here(), any_of(select)
    database, name = database_for(project, db, create=False), project.settings.project
    if alert:
        owner, changes = f"alert {alert}", alerts.load(database, name, [alert])[0].ranked
        every = [(c.verdict_id, c.benchmark.case, c.metric) for c in changes if c.explanation]
    else:
        found = comparisons.load(database, name, comparison)
        owner, rows = f"comparison {found.id}", verdicts.by_importance(found)
        every = [(row.id, row.result.case, row.metric) for row in rows if row.explanation]
    if not (chosen := [(number, case, metric) for number, case, metric in every if selected(case)]):
        which = f"that matches -k {select[0]!r}" if every else "(only a slowdown gets one)"
        raise NotStoredError(f"{owner} has no profile {which}")
    sides = profiles.sides(database, [number for number, _, _ in chosen])
    if not sides:
        raise NotStoredError(f"{owner} has no trace: none was taken, or it was pruned since")
    files: list[dict[str, Any]] = []
    lines = []
    for number, case, metric in chosen:
        gone = "" if sides[number] else ": no trace is kept"
        lines.append(f"{case.label}, {verdicts.metric_name(metric)}{gone}")
        for side in sides[number]:
            file = output / causes.file_name(number, side)
            _write(file, profiles.trace(database, number, side))
            files.append({"case_id": case.id, "metric": metric, "side": side, "file": str(file)})
            lines.append(f"  {file}")
    if as_json:
        documents.print_document("files", files)
    else:
        terminal.show(map(terminal.text, [*lines, f"open them at {causes.PERFETTO}"]))


def _write(file: Path, data: bytes) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
