"""`benchsys profile`."""

import contextlib
import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import options_from, project_here
from benchsys.cli.replaying import stored_case
from benchsys.errors import NotStoredError, UnfinishedError


@click.command()
@click.argument("name", metavar="CASE")
@shared.paths
@click.option("--against", metavar="IMPL", help="Say why it is slower than this implementation.")
@click.option("--suite", metavar="NAME", help="The suite that has the case.  [default: quick]")
@shared.replaying
@shared.output_folder("--traces", help="Write traces that Perfetto opens into this folder.")
@shared.db
@shared.as_json
@shared.logged
def profile(
    name: str, against: str | None, traces: Path | None, db: str | None, as_json: bool, **given: Any
) -> NoReturn:
    """Show where one case's time goes, or why it is slower than another implementation.

    CASE is a result's id, a case's id, or words as for -k. Words that select two implementations
    at one point compare them. It runs here, without Ray, and stores nothing.
    """
    from benchsys.pipeline.profile_case import profile_case
    from benchsys.pipeline.sweep import Sweep
    from benchsys.report import profile as shown
    from benchsys.report import terminal
    from benchsys.report.progress import ProgressView
    from benchsys.spec.selection import is_id
    from benchsys.store.reading import is_result_id

    project, options = project_here(), options_from(given)
    if is_id(name) or is_result_id(name):
        with contextlib.suppress(NotStoredError):
            name, options = stored_case(project, db, name, given)
    with ProgressView() as view:
        found = profile_case(Sweep(project, options, view), name, against)
    if as_json:
        shown.print_json(found.results, found.explanations)
    else:
        terminal.show(shown.report(found.results, found.explanations))
    for metric, explanation in found.explanations.items() if traces else ():
        for side, trace in explanation.traces.items():
            _write(Path(traces or "", f"{metric}-{side}.json.gz"), trace)
    sys.exit(found.exit_code)


def _write(path: Path, trace: bytes) -> None:
    try:
        path.write_bytes(trace)
    except OSError as error:
        raise UnfinishedError(f"cannot write {path}: {error.strerror}") from None
    click.echo(f"wrote {path}", err=True)
