"""What the coordinator sends to a worker. It holds no database address and no token."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any

from benchsys.spec.case import Case
from benchsys.worker.phases import Phase


@dataclass(frozen=True)
class Effort:
    rounds: int
    """Fresh processes for each implementation."""
    seconds: float
    """Spent in each of them."""


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """Where the user's code is: in a folder that the worker shares, or in an archive."""

    root: str
    digest: str = ""
    """Of the archive, if the code is shipped."""
    build: str = ""
    build_ignores: tuple[str, ...] = ()
    folder: str = "."
    """The project's root within the archive."""
    origins: tuple[str, ...] = ()
    """The working trees of which this is one revision. Nothing may be imported from there."""
    python: str = ""
    """The interpreter, if it is not the worker's own."""
    packages: str = ""
    """A fingerprint of what that interpreter has installed."""


@dataclass(frozen=True, kw_only=True)
class TaskSettings:
    workspace: Workspace
    seed: int = 0
    timeout: float = 600.0
    effort: Effort | None = None
    """None checks without timing."""
    memory_limit: int | None = None


@dataclass(frozen=True)
class Task:
    """`function(slot, item)` for each item in turn, on cores of its own."""

    function: Callable[..., Any]
    items: list[Any]
    settings: TaskSettings
    cores: int = 1
    gpu: bool = False
    environment: str = ""
    """Tells apart the nodes and versions that cannot share a build."""
    rival: Workspace | None = None
    """The base, when the settings' workspace is compared with one."""

    @property
    def workspaces(self) -> list[Workspace]:
        return [self.settings.workspace, *filter(None, [self.rival])]


@dataclass(frozen=True)
class Point:
    """The cases that share inputs and an oracle, and are timed side by side."""

    cases: tuple[Case, ...]
    brief: bool = False
    """Whether the cases are among many drawn ones, and need not get every kind of input."""
    known: bool = True
    """Whether known-defect marks apply."""
    shrunk_enough: Set[tuple[str, str]] = frozenset()
    """The (implementation, status) pairs whose failures need no more shrinking."""


@dataclass(frozen=True)
class Finished:
    index: int
    value: Any
    seconds: float
    spent: dict[Phase, float]


@dataclass(frozen=True)
class Progress:
    activity: str
    done: int
    total: int


@dataclass(frozen=True)
class Building:
    command: str
