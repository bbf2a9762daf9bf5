"""`benchsys import`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, project_here
from benchsys.spec.metrics import Direction

if TYPE_CHECKING:
    from benchsys.formats.importing import Imported

_FILES_LISTED = 20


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
@shared.time_option("--time", "When it was measured.")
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
    from benchsys.formats import importing
    from benchsys.formats.source import Hints
    from benchsys.report import documents, terminal

    project = project_here()
    database = database_for(project, db, create=True)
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
