"""The dashboard, served or written to a file."""

import os
from pathlib import Path

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, project_here
from benchsys.errors import UsageError


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    metavar="N",
    help="0 takes any free one.  [default: 8000]",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="Where to listen. Anything but loopback needs a token.",
)
@click.option(
    "--token",
    envvar="BENCHSYS_TOKEN",
    show_envvar=True,
    metavar="TEXT",
    help="What visitors must know. Prefer the variable, which `ps` does not show.",
)
@click.option(
    "--allow-host",
    "names",
    multiple=True,
    metavar="NAME",
    help="Answer to this host name too, as behind a proxy.",
)
@click.option(
    "--url",
    metavar="URL",
    help="Where visitors find it, behind a proxy.  [default: the setting `dashboard`]",
)
@shared.db
def serve(
    port: int, host: str, token: str | None, names: tuple[str, ...], url: str | None, db: str | None
) -> None:
    """Serve the dashboard and its JSON API."""
    from benchsys.dashboards import server
    from benchsys.dashboards.site import Site

    project = project_here()
    if token is None:  # click takes an empty variable for one that is not set
        token = os.environ.get("BENCHSYS_TOKEN")
    guard = server.guard_for(host, token, names, url or project.settings.dashboard)
    database = database_for(project, db, create=True)
    server.serve(
        Site(database, project.settings),
        guard,
        port,
        lambda address: click.echo(f"serving {database.name} at {address} (Ctrl-C stops it)"),
    )


@click.command()
@click.argument("run_id", metavar="[RUN]", type=shared.COUNT, required=False)
@shared.comparison
@shared.output_file("-o", "--output", help="The file.  [default: report.html]")
@shared.db
def report(run_id: int | None, comparison: int | None, output: Path | None, db: str | None) -> None:
    """Write a run (by default the latest) or a comparison as one HTML file."""
    from benchsys.dashboards import standalone
    from benchsys.store import comparisons, reading

    if run_id is not None and comparison is not None:
        raise UsageError("a report holds a run or a comparison: name only one")
    project = project_here()
    database, name = database_for(project, db, create=False), project.settings.project
    if comparison is None:
        kind, number = "run", reading.run(database, name, run_id).id
    else:
        kind, number = "comparison", comparisons.load(database, name, comparison or None).id
    page = standalone.render(database, project.settings, kind, number)
    output = output or Path("report.html")
    try:
        output.write_text(page, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from None
    click.echo(f"wrote {kind} {number} to {output}")
