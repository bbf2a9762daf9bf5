"""The `plot` command."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, project_here
from benchsys.errors import UsageError

if TYPE_CHECKING:
    from benchsys.report.plots.description import Plot

_FORMATS = "png", "svg", "pdf"
_IN_A_FILE, _IN_A_FOLDER = 16, 500


@click.command()
@click.argument("run_id", metavar="[RUN]", type=shared.COUNT, required=False)
@click.option(
    "--kind",
    type=click.Choice(["lines", "speedups", "roofline"]),
    help="Only plots of this kind.",
)
@click.option("-x", "--x", metavar="NAME", help="A parameter, an element as shape[0], or threads.")
@click.option("-y", "--y", metavar="NAME", help="The parameter for the rows of speed-ups, or impl.")
@click.option("--metric", metavar="NAME", help="time, throughput or any metric.  [default: time]")
@click.option("--scale", type=click.Choice(["log", "linear"]), help="Of the metric's axis.")
@shared.select
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="plots",
    show_default=True,
    help="A .png, .svg or .pdf file for all the plots, or a folder for a file each.",
)
@click.option("--format", type=click.Choice(_FORMATS), help="In a folder.  [default: png]")
@click.option("--dark", is_flag=True, help="Draw on a dark background.")
@shared.db
def plot(
    run_id: int | None,
    select: tuple[str, ...],
    output: Path,
    format: str | None,
    dark: bool,
    db: str | None,
    **chosen: str | None,
) -> None:
    """Draw a run (by default the latest) into image files."""
    from benchsys.report.plots import choosing, images
    from benchsys.report.plots.description import Choice
    from benchsys.spec.selection import any_of
    from benchsys.store import reading

    suffix = "" if output.is_dir() else output.suffix.lower().removeprefix(".")
    if suffix and suffix not in _FORMATS:
        raise UsageError(f"cannot write {output}: name a .png, .svg or .pdf file, or a folder")
    if suffix and format not in (None, suffix):
        raise UsageError(f"--format {format} does not fit the name {output}")
    project, selected = project_here(), any_of(select)
    database = database_for(project, db, create=False)
    run = reading.run(database, project.settings.project, run_id)
    results = [result for result in reading.results(database, run.id) if selected(result.case)]
    if select and not results:
        raise UsageError(f"no result of run {run.id} matches -k {select[0]!r}")
    choice = Choice(**{name: value or "" for name, value in chosen.items()})
    most = _IN_A_FILE if suffix else _IN_A_FOLDER
    if not (plots := list(itertools.islice(choosing.plots_of([results], choice), most + 1))):
        raise UsageError(f"run {run.id} has nothing to plot: {choosing.why_none(results, choice)}")
    if len(plots) > most:
        raise UsageError(
            f"run {run.id} gives over {most} plots: choose fewer with -k or --kind"
            + (", or name a folder with -o" if suffix else "")
        )
    format = suffix or format or "png"
    files = [(output, plots)] if suffix else _files(output, plots, format)
    for path, own in files:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(images.image(own, format, dark))
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        click.echo(f"wrote {click.format_filename(path)}")
    if run.state != "finished":
        click.echo(f"warning: run {run.id} is {run.state}, so cases may be missing", err=True)


def _files(
    folder: Path, plots: Sequence["Plot"], format: str
) -> Iterator[tuple[Path, list["Plot"]]]:
    """Named after what they show. Of users' text only letters and digits get into a name."""
    taken = set()
    for one in plots:
        words = f"{one.title} {one.subtitle}"
        stem = "-".join(re.findall(r"[a-z0-9_]+", words.lower()))[:200]
        names = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
        taken.add(name := next(name for name in names if name not in taken))
        yield folder / f"{name}.{format}", [one]
