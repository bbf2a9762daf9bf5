"""`benchsys import`."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, project_here
from benchsys.errors import NotStoredError
from benchsys.spec.metrics import Direction

if TYPE_CHECKING:
    from benchsys.formats.batch import Imported
    from benchsys.formats.source import Hints
    from benchsys.settings import Project
    from benchsys.store.database import Database

_FILES_LISTED = 20


def _directions(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> Any:
    pairs = {metric: way for metric, _, way in (text.rpartition("=") for text in given)}
    if not all(metric and way in tuple(Direction) for metric, way in pairs.items()):
        raise click.BadParameter("write METRIC=lower, METRIC=higher or METRIC=none")
    return {metric: Direction(way) for metric, way in pairs.items()}


def _units(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> Any:
    return {column: unit for column, _, unit in (text.rpartition("=") for text in given)}


def _fixed(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> Any:
    pairs = {name.strip(): value.strip() for name, _, value in (t.partition("=") for t in given)}
    if not all((*pairs, *pairs.values())):
        raise click.BadParameter("write NAME=VALUE")
    return pairs


def _not_empty(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    if text is not None and not text.strip():  # a CI variable that was not set
        raise click.BadParameter("it is empty")
    return text and text.strip()


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, type=Path)
@click.option("--dry-run", is_flag=True, help="Show the runs and series, and store nothing.")
@click.option("--undo", is_flag=True, help="Remove these files' runs, or else the latest import.")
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
@click.option("--job", metavar="NAME", help="For a table that names none; else the suite.")
@click.option(
    "--unit",
    "units",
    multiple=True,
    metavar="[COLUMN=]UNIT",
    callback=_units,
    help="For a table's values that name none.",
)
@click.option("--param", "params", multiple=True, metavar="COLUMN", help="It holds a parameter.")
@click.option(
    "--set",
    "fixed",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_fixed,
    help="A parameter that the files do not state.",
)
@click.option(
    "--ignore",
    "ignored",
    multiple=True,
    metavar="COLUMN",
    help="Leave out a column or a qualifier.",
)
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
@click.option("--as-table", is_flag=True, help="Read a known tool's CSV file as a plain table.")
@shared.db
@shared.as_json
def import_files(
    files: tuple[Path, ...], db: str | None, as_json: bool, dry_run: bool, undo: bool, **given: Any
) -> None:
    """Store other tools' results, or an export: all the files, or none.

    It recognises the JSON of Google Benchmark, pytest-benchmark, asv and other tools, and tables,
    gzipped or not, and searches folders. Options win over what a file says. A second import adds
    nothing.
    """
    from benchsys.formats import importing
    from benchsys.formats.source import Hints
    from benchsys.report import documents, imports, terminal
    from benchsys.store import previewing

    if not (files or undo):
        raise click.UsageError("Missing argument 'FILE...'.")
    project, hints = project_here(), Hints(**given)
    if undo:
        _undo(project, database_for(project, db, create=False), files, hints, dry_run, as_json)
        return
    database = _for_trial(project, db) if dry_run else database_for(project, db, create=True)
    preview: dict[str, Any] = {}
    with previewing.discarded(database) if dry_run else contextlib.nullcontext():
        last = previewing.last_series(database)
        imported, notes = importing.import_files(project, database, files, hints)
        if dry_run:
            ids = [run for each in imported for run in each.runs]
            preview = {
                "runs": previewing.runs(database, ids),
                "series": previewing.series(database, ids, last),
            }
    if as_json:
        rows = (vars(each) | {"file": str(each.file)} for each in imported)
        documents.print_document("files", rows, notes=notes, **preview)
    else:
        lines = [*_summary(imported), *(imports.preview(**preview) if dry_run else ())]
        terminal.show(
            [
                *map(terminal.text, lines),
                *(terminal.text(f"note: {note}", "yellow") for note in notes),
                *([terminal.text("dry run: nothing was stored")] if dry_run else []),
            ]
        )


def _for_trial(project: "Project", db: str | None) -> "Database":
    """A dry run creates no store."""
    try:
        return database_for(project, db, create=False)
    except NotStoredError:
        folder = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
        return database_for(project, str(Path(folder, "empty.db")), create=True)


def _undo(
    project: "Project",
    database: "Database",
    files: tuple[Path, ...],
    hints: "Hints",
    dry_run: bool,
    as_json: bool,
) -> None:
    from benchsys.formats import undoing
    from benchsys.report import documents, imports, terminal
    from benchsys.store import previewing
    from benchsys.store.turns import Turn

    turn = Turn(database, project.settings.project, lambda note: click.echo(note, err=True))
    with contextlib.closing(turn):
        turn.take()
        with previewing.discarded(database) if dry_run else contextlib.nullcontext():
            undone, counts = undoing.undo(project, database, files, hints)
    if as_json:
        rows = ({"file": each.name, "format": each.format, "runs": each.runs} for each in undone)
        documents.print_document("files", rows, removed=counts)
    else:
        lines = imports.undone([each.name for each in undone], counts, dry_run)
        terminal.show(map(terminal.text, lines))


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
