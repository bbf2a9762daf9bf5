"""The options that several commands share."""

import contextlib
import json
import math
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import click

from benchsys.cli.log import show_log
from benchsys.cli.opening import project_here
from benchsys.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])
COUNT = click.IntRange(min=1)


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _pairs(values: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for text in values:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{text!r} is not NAME=VALUE")
        yield name, value


def _overrides(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> Any:
    found: dict[str, list[Any]] = {}
    for name, text in _pairs(values):
        try:
            value = json.loads(text, parse_constant=str)
        except ValueError:
            value = {"True": True, "False": False, "None": None}.get(text, text)
        found.setdefault(name, []).append(value)
    return found


def _seconds(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("it must be a positive number of seconds")
    return value


def _fraction(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        if 0 < (value := float(text.removesuffix("%")) / (100 if "%" in text else 1)) < 1:
            return value
    raise click.BadParameter("it must lie between 0 and 100%: write 5% or 0.05")


def _address(ctx: click.Context, param: click.Parameter, given: str | None) -> str | None:
    return given or project_here().settings.address


def _writable(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """Found out now, and not after a night's work."""
    if path is not None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=path.parent):
                pass
        except OSError as error:
            raise click.BadParameter(f"cannot write {path}: {error.strerror}") from None
    return path


def output_file(*names: str, help: str) -> Callable[[F], F]:
    kind = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.option(*names, type=kind, callback=_writable, help=help)


def output_folder(*names: str, help: str) -> Callable[[F], F]:
    def made(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
        _writable(ctx, param, path and path / "files")
        return path

    kind = click.Path(file_okay=False, path_type=Path)
    return click.option(*names, type=kind, callback=made, metavar="DIR", help=help)


def time_option(name: str, help: str) -> Callable[[F], F]:
    def parse(ctx: click.Context, param: click.Parameter, text: str | None) -> datetime | None:
        from benchsys.formats.dates import AmbiguousDateError, instant

        try:
            return None if text is None else instant(text, ctx.params.get("day_first"))
        except AmbiguousDateError as error:  # not every command has the options that would tell
            raise click.BadParameter(error.problem) from None
        except UsageError as error:
            raise click.BadParameter(str(error)) from None

    return click.option(name, metavar="DATE", callback=parse, help=help)


def latest_or_id(name: str, metavar: str, help: str) -> Callable[[F], F]:
    """Given without a number, its value is 0."""
    kind = click.IntRange(min=0)
    return click.option(name, type=kind, is_flag=False, flag_value=0, metavar=metavar, help=help)


comparison = together(latest_or_id("--comparison", "[ID]", "The latest comparison, or this one."))
paths = click.argument("paths", nargs=-1)
jobs = click.option("--jobs", "paths", multiple=True, metavar="PATH", help="Job files or folders.")
select = click.option(
    "-k", "select", multiple=True, metavar="EXPR", help='Select cases: "conv2d and not bfloat16".'
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
db = click.option(
    "--db",
    envvar="BENCHSYS_DB",
    show_envvar=True,
    metavar="URL",
    help="The store.  [default: .benchsys/results.db]",
)
replaying = together(
    click.option(
        "--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Repeat a run's inputs."
    ),
    click.option(
        "--threads",
        type=COUNT,
        multiple=True,
        metavar="N",
        help="A thread count in place of each job's own.",
    ),
    click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_overrides,
        help="A parameter's value in place of the grid's.",
    ),
    click.option("--known/--no-known", default=True, help="Whether known-defect marks apply."),
    click.option(
        "--timeout",
        type=float,
        callback=_seconds,
        metavar="SECONDS",
        help="For one case.  [default: 600]",
    ),
)
narrowing = together(
    select,
    click.option(
        "--suite",
        metavar="NAME",
        help="quick, nightly, large, random or your own.  [default: quick]",
    ),
    click.option(
        "--random",
        type=click.IntRange(min=0),
        metavar="N",
        help="Add N draws for each job: from its sampler, or else of sizes near its grid's.",
    ),
    replaying,
)
choosing = together(paths, narrowing)
threshold = click.option(
    "--threshold",
    callback=_fraction,
    metavar="SHARE",
    help="The smallest change that counts: 5% or 0.05.  [default: the job's, else 2%]",
)
minutes = click.option(
    "--minutes",
    type=click.FloatRange(min=0),
    metavar="N",
    help="The time budget; the rest waits for the next time.  [default: from the settings]",
)
placing = together(
    click.option(
        "--address",
        envvar="RAY_ADDRESS",
        show_envvar=True,
        metavar="HOST:PORT",
        callback=_address,
        help="A Ray cluster, or in-process for this machine without Ray.",
    ),
    click.option("--node", "nodes", multiple=True, metavar="HOST", help="Use only this node."),
    click.option(
        "--exclude-node",
        "excluded_nodes",
        multiple=True,
        metavar="HOST",
        help="Leave this node out.",
    ),
    click.option(
        "--label",
        "labels",
        multiple=True,
        metavar="NAME=VALUE",
        callback=lambda ctx, param, values: dict(_pairs(values)),
        help="Use only nodes with this Ray label.",
    ),
)
verbose = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    callback=show_log,
    help="Log what is going on, and list every failure with what it printed.",
)
logged = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    callback=show_log,
    expose_value=False,
    help="Log what is going on.",
)
strict = click.option("--strict", is_flag=True, help="Count a blind pass as a finding.")
reporting = together(as_json, output_file("--junit", help="Write JUnit XML too."), verbose)
