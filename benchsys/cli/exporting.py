"""`benchsys export`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, project_here
from benchsys.errors import UsageError

_FORMATS = ("csv", "jsonl", "parquet")
_CHARTS = ("github-action-benchmark", "github-action-benchmark-bigger", "data.js", "bencher")


@click.command()
@click.option(
    "--format",
    type=click.Choice([*_FORMATS, *_CHARTS]),
    metavar="FORMAT",
    help=f"{', '.join([*_FORMATS, *_CHARTS])}.  [default: by the file's name, or csv]",
)
@shared.output_file("-o", "--output", help="In place of standard output. A .gz name packs it.")
@click.option("--values", is_flag=True, help="A row for each value, in any format.")
@click.option("--job", multiple=True, metavar="NAME", help="Only this job's values.")
@click.option("--metric", multiple=True, metavar="NAME", help="Only this metric's.")
@click.option(
    "--run", multiple=True, type=click.IntRange(1, 2**63 - 1), metavar="ID", help="Only this run's."
)
@shared.time_option("--since", "Only those from this time on.")
@shared.time_option("--until", "Only those before this time.")
@click.option("--history", is_flag=True, help="Only those in the project's history.")
@click.option("--failures", is_flag=True, help="Add a row for each result that has no value.")
@click.option(
    "--unit", "units", multiple=True, metavar="UNIT", help="A unit that a chart has, such as ms."
)
@shared.db
@shared.as_json
def export(
    format: str | None,
    output: Path | None,
    values: bool,
    since: datetime | None,
    until: datetime | None,
    history: bool,
    failures: bool,
    units: tuple[str, ...],
    db: str | None,
    as_json: bool,
    **among: tuple[Any, ...],
) -> None:
    """Write the project's values as CSV, or the whole store as JSON Lines or Parquet.

    `benchsys import` reads them all. With --values or a filter, each format has a row per value.
    The other formats feed the charts of github-action-benchmark and of Bencher.
    """
    from benchsys.formats import exporting
    from benchsys.report import documents, numbers
    from benchsys.store.values import Selection

    format = format or _format_of(output)
    if output is None and (as_json or (format == "parquet" and sys.stdout.isatty())):
        raise UsageError(f"{'--json' if as_json else 'Parquet'} needs a file: give -o FILE")
    if output and format == "parquet" and output.suffix == ".gz":
        raise UsageError("Parquet is packed already: leave .gz out")
    if units and format not in _CHARTS:
        raise UsageError(f"--unit is for the formats of charts: {', '.join(_CHARTS)}")
    if failures and format in _CHARTS:
        raise UsageError(f"{format} cannot hold a result without a value: leave --failures out")
    project = project_here()
    database = database_for(project, db, create=False)
    if output and database.file and output.resolve() == database.file.resolve():
        raise UsageError(f"{output} is the store itself: name another file")
    everything = Selection(project=project.settings.project)
    selection = Selection(
        project=everything.project,
        among={name: wanted for name, wanted in among.items() if wanted},
        since=since,
        until=until,
        history_only=history,
        failures=failures,
    )
    whole = format in ("jsonl", "parquet") and not values and selection == everything
    chart = exporting.chart(database, format, selection, units) if format in _CHARTS else None
    with exporting.replacing(output) if output else exporting.standard_output() as file:
        if chart:
            file.write(chart.text.encode())
            rows = chart.values
        else:
            rows = exporting.export(database, format, None if whole else selection, file)
    for note in chart.notes if chart else ():
        click.echo(f"note: {note}", err=True)
    if as_json:
        written = {"file": str(output), "format": format, "whole_store": whole, "rows": rows}
        documents.print_document("files", [written])
    elif output or not rows:
        what = "the whole store" if whole else f"the project {everything.project!r}"
        click.echo(f"wrote {numbers.plural(rows, 'value' if chart else 'row')} of {what}", err=True)


def _format_of(output: Path | None) -> str:
    ending = Path(output.name.removesuffix(".gz")).suffix[1:].lower() if output else ""
    if ending == "js":
        return "data.js"
    if ending and ending not in _FORMATS:
        known = "|".join([*_FORMATS, *_CHARTS])
        raise UsageError(f"{output} does not tell the format: give --format {known}")
    return ending or "csv"
