"""`benchsys db`: looking after the store."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, project_here
from benchsys.errors import UsageError

if TYPE_CHECKING:
    from benchsys.store.database import Database

_KEPT_DAYS = 90


@click.group("db", invoke_without_command=True)
@shared.db
@shared.as_json
@click.pass_context
def database_commands(ctx: click.Context, db: str | None, as_json: bool) -> None:
    """Show the store's schema and size; migrate or prune it."""
    if ctx.invoked_subcommand is None:
        _describe(database_for(project_here(), db, create=False), as_json)
    else:  # so that the options may stand before the subcommand too
        ctx.default_map = {ctx.invoked_subcommand: {"as_json": as_json}}
        if ctx.get_parameter_source("db") is click.core.ParameterSource.COMMANDLINE:
            ctx.meta["db"] = db


def _opened(db: str | None, create: bool) -> "Database":
    given = click.get_current_context().meta.get("db", db)
    return database_for(project_here(), given, create)


@database_commands.command()
@shared.db
@shared.as_json
def migrate(db: str | None, as_json: bool) -> None:
    """Create the store, or bring its schema up to date. Any other command does so too."""
    _describe(_opened(db, create=True), as_json)


def _describe(database: "Database", as_json: bool) -> None:
    from benchsys.report import documents, numbers, terminal
    from benchsys.store import moving

    with database.transaction() as connection:
        schema, rows = moving.revision(connection), moving.row_counts(connection)
        projects = moving.run_counts(connection)
    size, found = database.file and database.file.stat().st_size, database.found_schema
    if as_json:
        about = {"database": database.name, "schema": schema, "schema_before": found, "bytes": size}
        listed = ({"project": name, "runs": runs} for name, runs in projects.items())
        documents.print_document("projects", listed, **about, tables=rows)
        return
    change = "up to date" if found == schema else f"migrated from {found}" if found else "created"
    lines = [
        database.name + (f", {numbers.size(size)}" if size else ""),
        f"schema {schema} ({change})",
        ", ".join(numbers.plural(rows[f"{n}s"], n) for n in ("result", "comparison", "alert")),
        *(f"  {name}: {numbers.plural(runs, 'run')}" for name, runs in projects.items()),
    ]
    terminal.show(map(terminal.text, lines))


@database_commands.command()
@click.option(
    "--older-than",
    type=click.IntRange(0, 36_500),
    metavar="DAYS",
    help=f"Of runs older than this.  [default: {_KEPT_DAYS}]",
)
@shared.time_option("--before", "Of runs before this time.")
@click.option("--all-projects", is_flag=True, help="Not this folder's project alone.")
@click.option("-n", "--dry-run", is_flag=True, help="Only say what would go.")
@shared.db
@shared.as_json
def prune(
    older_than: int | None,
    before: datetime | None,
    all_projects: bool,
    dry_run: bool,
    db: str | None,
    as_json: bool,
) -> None:
    """Drop old raw samples, logs and traces. Values, verdicts, causes and alerts stay."""
    from benchsys.report import documents, numbers, terminal
    from benchsys.store import pruning

    if before and older_than is not None:
        raise UsageError("give --older-than or --before, not both")
    before = before or datetime.now(UTC) - timedelta(
        _KEPT_DAYS if older_than is None else older_than
    )
    project = None if all_projects else project_here().settings.project
    pruned = pruning.prune(_opened(db, create=False), project, before, dry_run)
    if as_json:
        row = {"project": project, **vars(pruned)}
        documents.print_document("pruned", [row], before=before.isoformat(), dry_run=dry_run)
        return
    line = (
        f"{'would drop' if dry_run else 'dropped'} the samples of "
        f"{numbers.plural(pruned.measurements, 'value')} and "
        f"{numbers.plural(pruned.verdicts, 'verdict')}, {numbers.plural(pruned.logs, 'log')} "
        f"and {numbers.plural(pruned.traces, 'trace')}, "
        f"from before {before:%Y-%m-%d %H:%M} UTC: {numbers.size(pruned.bytes)}"
    )
    terminal.show([terminal.text(line)])
