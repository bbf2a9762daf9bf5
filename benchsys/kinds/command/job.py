"""Command jobs: command lines, and what surrounds each run of them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from benchsys.errors import UsageError
from benchsys.kinds.command import lines
from benchsys.kinds.command.lines import Line
from benchsys.kinds.command.metrics import METRICS, MOST_REPORTED, Reported
from benchsys.spec.binding import Function
from benchsys.spec.grid import Grid
from benchsys.spec.job import NO_DTYPES, F, Impl, Job, Known, Suites, several
from benchsys.spec.metrics import SECONDS

TMP = "tmp"
"""The parameter that holds a scratch folder."""
DEFAULT = "default"
Environment = Mapping[str, Any] | Function | None
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)  # the shell that starts a command drops others


@dataclass(frozen=True, kw_only=True)
class CommandImpl(Impl):
    """Its `function` is its command line, in any of its forms."""

    env: Environment


@dataclass(kw_only=True, eq=False)
class Command(Job[CommandImpl]):
    """What `command` returns."""

    kind = "command"

    dtypes: Sequence[Any] = NO_DTYPES
    shell: bool
    cwd: str | PurePath | Function
    env: Environment
    stdin: str | bytes | PurePath | Function | None
    setup: Line | None
    prepare: Line | None
    cleanup: Line | None
    status: int | Sequence[int]
    check: Function | None
    metrics: Sequence[Reported]
    parse: Function | None
    timeout: float | None

    def __post_init__(self) -> None:
        self.metrics, codes = several(self.metrics), several(self.status)
        rules = {
            "status is an exit status from 0 to 255, or a list of them": (
                codes and all(type(code) is int and 0 <= code < 256 for code in codes)
            ),
            "timeout is a positive number of seconds": self.timeout is None
            or (isinstance(self.timeout, int | float) and 0 < self.timeout < math.inf),
            "check is a function of a run's output": self.check is None or callable(self.check),
            "parse is a function of a run's output": self.parse is None or callable(self.parse),
            "parse needs metrics, which declare what it returns": self.metrics or not self.parse,
            "cwd is a folder": isinstance(self.cwd, str | PurePath) or callable(self.cwd),
            'metrics is a list such as [Reported("rows", "1/s", "higher")]': all(
                isinstance(metric, Reported) for metric in self.metrics
            ),
            f"it may report {MOST_REPORTED} metrics at most": len(self.metrics) <= MOST_REPORTED,
        }
        if broken := next((rule for rule, holds in rules.items() if not holds), ""):
            raise UsageError(f"{self.name}: {broken}")
        if len({metric.name for metric in self.metrics}) < len(self.metrics):
            raise UsageError(f"{self.name}: two of its metrics have the same name")
        for line in (self.setup, self.prepare, self.cleanup):
            if line is not None:
                self.checked(line)
        if not callable(self.env):
            variables(self.env)
        super().__post_init__()
        if any(list(points.declared(TMP)) for points in self.points.values()):
            raise UsageError(f"{self.name}: {TMP!r} is the scratch folder, and no grid parameter")

    def impl(
        self,
        name: str,
        line: Line | None = None,
        *,
        env: Environment = None,
        requires: str | Sequence[str] = (),
        supports: Function | bool = True,
        known: Known | str | Sequence[Known] = (),
        suites: str | Sequence[str] | None = None,
    ) -> Callable[[F], F]:
        """Declare another command line for the same work, or decorate a function that gives one."""
        options = dict(locals())
        del options["line"]
        declare: Callable[[Any], Any] = self.declaring(CommandImpl, options)
        if not callable(env):
            variables(env)
        if line is not None:
            declare(self.checked(line))
        return declare

    def checked(self, line: Line) -> Any:
        if not callable(line) and not (self.shell and isinstance(line, str)):
            lines.split(line)
        return line

    def traits(self, values: Mapping[str, Any]) -> dict[str, Any]:
        own = [metric for metric in self.metrics if metric.name not in METRICS]
        return {
            "timer": "reported" if any(m.name == SECONDS for m in self.metrics) else "wall",
            "directions": tuple((metric.name, metric.better) for metric in own),
        }


def variables(env: object) -> Mapping[str, Any]:
    if env is not None and not isinstance(env, Mapping):
        raise UsageError(f"env is a dict of environment variables: got {env!r:.80}")
    for name in env or ():
        if not (isinstance(name, str) and _VARIABLE.fullmatch(name)):
            raise UsageError(f"{name!r} is no name of a variable: use letters, digits and _")
    return env or {}


def command(
    line: Line,
    *,
    name: str | None = None,
    grid: Grid | None = None,
    shell: bool = False,
    cwd: str | PurePath | Function = ".",
    env: Environment = None,
    stdin: str | bytes | PurePath | Function | None = None,
    setup: Line | None = None,
    prepare: Line | None = None,
    cleanup: Line | None = None,
    status: int | Sequence[int] = 0,
    check: Function | None = None,
    metrics: Sequence[Reported] = (),
    parse: Function | None = None,
    timeout: float | None = None,
    former_names: str | Sequence[str] = (),
    version: int | str = 1,
    suites: Suites = None,
    threads: int | Sequence[int] = 1,
    baseline: str | None = None,
    requires: str | Sequence[str] = (),
    supports: Function | bool = True,
    known: Known | str | Sequence[Known] = (),
    threshold: float | None = None,
) -> Command:
    """Declare a command line as a benchmark; see docs/commands.md."""
    options = dict(locals())
    del options["line"], options["known"]
    options["name"] = _name_of(line, shell) if name is None else name
    job = Command(**options)
    job.impl(DEFAULT, known=known)(job.checked(line))
    return job


def _name_of(line: Line, shell: bool) -> str:
    """The function's, or the program's."""
    if callable(line):
        name = getattr(line, "__name__", "<lambda>")
    else:
        name = "" if shell and isinstance(line, str) else PurePath(lines.split(line)[0]).name
    if name in ("", "<lambda>") or "{" in name:
        raise UsageError('this command needs a name, as in command(..., name="sort")')
    return name
