"""The commands that bring results in and take them out."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from benchsys.cli import options as shared
from benchsys.errors import UsageError
from benchsys.spec.metrics import Direction

if TYPE_CHECKING:
    from benchsys.workflows.importing import Imported

_FORMATS = ("csv", "jsonl", "parquet")
_FILES_LISTED = 20


def time_option(name: str, help: str) -> Callable[[shared.F], shared.F]:
    def parse(ctx: click.Context, param: click.Parameter, text: str | None) -> datetime | None:
        from benchsys.formats.dates import instant

        try:
            return None if text is None else instant(text, ctx.params.get("day_first"))
        except UsageError as error:
            raise click.BadParameter(str(error).partition(": give --")[0]) from None

    return click.option(name, metavar="DATE", callback=parse, help=help)


def _directions(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> Any:
    pairs = {metric: way for metric, _, way in (text.rpartition("=") for text in given)}
    if not all(metric and way in tuple(Direction) for metric, way in pairs.items()):
        raise click.BadParameter("write METRIC=lower, METRIC=higher or METRIC=none")
    return {metric: Direction(way) for metric, way in pairs.items()}


def _units(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> Any:
    return {column: unit for column, _, unit in (text.rpartition("=") for text in given)}


def _not_empty(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    if text is not None and not text.strip():  # a CI variable that was not set
        raise click.BadParameter("it is empty")
    return text and text.strip()


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@click.option("--commit", metavar="SHA", callback=_not_empty, help="The commit that was measured.")
@time_option("--time", "When it was measured.")
@click.option("--branch", metavar="NAME", callback=_not_empty, help="The commit's branch.")
@click.option("--machine", metavar="CLASS", callback=_not_empty, help="The hardware class.")
@click.option("--clean", is_flag=True, help="Take a run on a dirty tree as its commit's.")
@click.option(
    "--direction",
    "directions",
    multiple=True,
    metavar="[JOB:]METRIC=WAY",
    callback=_directions,
    help="Which way is better: lower, higher or none.",
)
@click.option("--job", metavar="NAME", help="For a table that names none.  [default: the file's]")
@click.option(
    "--unit",
    "units",
    multiple=True,
    metavar="[COLUMN=]UNIT",
    callback=_units,
    help="For a table's values that name none.",
)
@click.option("--param", "params", multiple=True, metavar="COLUMN", help="It holds a parameter.")
@click.option("--ignore", "ignored", multiple=True, metavar="COLUMN", help="Leave it out.")
@click.option(
    "--decimal",
    type=click.Choice(["point", "comma"]),
    callback=lambda ctx, param, word: {"point": ".", "comma": ","}.get(word),
    help="Where 1.234 or 1,234 could be either.",
)
@click.option(
    "--day-first/--month-first",
    default=None,
    is_eager=True,
    help="Where 01/02/2024 could be either.",
)
@shared.db
@shared.as_json
def import_files(files: tuple[Path, ...], db: str | None, as_json: bool, **hints: Any) -> None:
    """Store other tools' results, or an export: all the files, or none.

    It recognises Google Benchmark, pytest-benchmark, asv, pyperf, hyperfine and CSV, gzipped or
    not, and searches folders. Options win over what a file says. A second import adds nothing.
    """
    from benchsys.formats.source import Hints
    from benchsys.report import documents, terminal
    from benchsys.workflows import importing

    project = shared.project_here()
    database = shared.database_for(project, db, create=True)
    imported, notes = importing.import_files(project, database, files, Hints(**hints))
    if as_json:
        rows = (vars(each) | {"file": str(each.file)} for each in imported)
        documents.print_document("files", rows, notes=notes)
    else:
        lines = [terminal.text(line) for line in _summary(imported)]
        terminal.show([*lines, *(terminal.text(f"note: {note}", "yellow") for note in notes)])


def _summary(imported: "list[Imported]") -> list[str]:
    if len(imported) <= _FILES_LISTED:
        lines = []
        for each in imported:
            gains = "no results" if each.companion else _gains(each.counts, each.statuses)
            lines += [f"{each.file} ({each.format}): {gains}", *(f"  {n}" for n in each.notes)]
        return lines
    counts = sum((Counter(each.counts) for each in imported), Counter[str]())
    statuses = sum((Counter(each.statuses) for each in imported), Counter[str]())
    notes = {f"  {n}": None for each in imported if not each.companion for n in each.notes}
    return [f"{len(imported):,} files: {_gains(counts, statuses)}", *notes]


def _gains(counts: Mapping[str, int], statuses: Mapping[str, int]) -> str:
    from benchsys.report import numbers, wording

    nouns = ("runs", "results", "values", "comparisons", "alerts")
    parts = [numbers.plural(counts[noun], noun[:-1]) for noun in nouns if counts.get(noun)]
    if not parts:
        return numbers.plural(sum(counts.values()), "row") if counts else "already imported"
    return ", ".join(parts) + (f" ({wording.tally_text(statuses)})" if statuses else "")


@click.command()
@click.option("--format", type=click.Choice(_FORMATS), help="[default: by the file's name, or csv]")
@shared.output_file("-o", "--output", help="In place of standard output. A .gz name packs it.")
@click.option("--values", is_flag=True, help="A row for each value, in any format.")
@click.option("--job", multiple=True, metavar="NAME", help="Only this job's values.")
@click.option("--metric", multiple=True, metavar="NAME", help="Only this metric's.")
@click.option(
    "--run", multiple=True, type=click.IntRange(1, 2**63 - 1), metavar="ID", help="Only this run's."
)
@time_option("--since", "Only those from this time on.")
@time_option("--until", "Only those before this time.")
@click.option("--history", is_flag=True, help="Only those in the project's history.")
@click.option("--failures", is_flag=True, help="Add a row for each result that has no value.")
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
    db: str | None,
    as_json: bool,
    **among: tuple[Any, ...],
) -> None:
    """Write the project's values as CSV, or the whole store as JSON Lines or Parquet.

    `benchsys import` reads them all. With --values or a filter, each format has a row per value.
    """
    from benchsys.report import documents, numbers
    from benchsys.store.values import Selection
    from benchsys.workflows import exporting

    format = format or _format_of(output)
    if output is None and (as_json or (format == "parquet" and sys.stdout.isatty())):
        raise UsageError(f"{'--json' if as_json else 'Parquet'} needs a file: give -o FILE")
    if output and format == "parquet" and output.suffix == ".gz":
        raise UsageError("Parquet is packed already: leave .gz out")
    project = shared.project_here()
    database = shared.database_for(project, db, create=False)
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
    whole = format != "csv" and not values and selection == everything
    with exporting.replacing(output) if output else exporting.standard_output() as file:
        rows = exporting.export(database, format, None if whole else selection, file)
    if as_json:
        written = {"file": str(output), "format": format, "whole_store": whole, "rows": rows}
        documents.print_document("files", [written])
    elif output or not rows:
        what = "the whole store" if whole else f"the project {everything.project!r}"
        click.echo(f"wrote {numbers.plural(rows, 'row')} of {what}", err=True)


def _format_of(output: Path | None) -> str:
    ending = Path(output.name.removesuffix(".gz")).suffix[1:].lower() if output else ""
    if ending and ending not in _FORMATS:
        raise UsageError(f"{output} does not tell the format: give --format {'|'.join(_FORMATS)}")
    return ending or "csv"
