"""Calls into a child: what crosses the socket, and the proxies that make them method calls."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from benchsys.spec.case import Case
from benchsys.worker.confinement import Confinement


@dataclass(frozen=True)
class ChildSetup:
    """The first message to a child."""

    root: Path
    threads: int
    environment: dict[str, str]
    confinement: Confinement | None
    watched: Path | None = None
    """The folder whose use the supervisor records."""


@dataclass(frozen=True)
class CaseSetup:
    """What a service that works on one case is built from."""

    path: str
    """Of the job file, from the project's root."""
    case: Case
    seed: int
    folder: Path
    """Shared with the other children of the point."""
    timed: bool = False
    """Whether the service is for a round."""
    shared: bool = False
    """Whether the child serves other cases too."""


@dataclass(frozen=True)
class Call:
    """It names a method of the service, or a function. What that returns is the new service."""

    target: Callable[..., Any] | str
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Returned:
    """The answer to a call, unless that is a `Failure`."""

    value: Any


@dataclass(frozen=True)
class Importing:
    """Sent by a child when an import begins, and when it ends."""

    begins: bool


@dataclass(frozen=True)
class NeedsEnding:
    """Sent by a child that has something to undo before it is killed."""


@dataclass(frozen=True)
class ServeForks:
    """The last message to a child that becomes a job server."""


class Proxy:
    """Has every method of a service, and sends each call to the child that holds it."""

    def __init__(self, send: Callable[[Call], Any]) -> None:
        self._send = send

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: self._send(Call(method, args, kwargs))


class InChild:
    """Stands for a module of services where it cannot be imported, since it imports torch.

    Import the real module under TYPE_CHECKING, and bind this to the same name otherwise. mypy then
    checks the calls, and the module is imported in the child alone.
    """

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Callable[..., Any]:
        build = functools.partial(_build, self._module, name)
        vars(build)["__name__"] = name
        return build


def _build(module: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(import_module(module), name)(*args, **kwargs)
