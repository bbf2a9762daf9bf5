"""What the coordinator and a worker send each other. It holds no secret of benchsys itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from benchsys.worker.phases import Phase


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """Where the user's code is: in a folder that the worker shares, or in an archive."""

    root: str
    digest: str = ""
    """Of the archive, if the code is shipped."""
    sources: str = ""
    """The digest of the files alone, if the archive also has git folders for the build."""
    history: str = ""
    """A fingerprint of what those git folders say."""
    build: str = ""
    build_ignores: tuple[str, ...] = ()
    folder: str = "."
    """The project's root within the archive."""
    origins: tuple[str, ...] = ()
    """The working trees of which this is one revision, the command's own first. Nothing may be
    imported from there."""
    copy_of: str = ""
    """For a sweep, the folder of the working tree that was copied. Its imports are redirected."""
    links: tuple[str, ...] = ()
    """Paths from there that lead to the original, which workers on the same machine can reach."""
    python: str = ""
    """The interpreter, if it is not the worker's own."""
    packages: str = ""
    """A fingerprint of what that interpreter has installed."""
    watched: bool = False
    """Whether its children's use of files is recorded, which slows them."""


NO_CODE = Workspace(root="/")


@dataclass(frozen=True, kw_only=True)
class TaskSettings:
    workspace: Workspace = NO_CODE
    seed: int = 0
    timeout: float = 600.0
    build_timeout: float = 3600.0
    memory_limit: int | None = None
    reference_cache: int = 0
    """The bytes of oracles' results that a node may keep."""
    reuse_contexts: bool = True
    """Whether one child on a card serves many cases."""
    passed: dict[str, str | None] = field(default_factory=dict, repr=False)
    """The variables of `pass_env`, with the coordinator's values. A node's own come first."""
    command: str = ""
    """Tells one command from the next, which must not use what this one imported."""


@dataclass(frozen=True)
class Task:
    """`function(slot, item)` for each item in turn, on cores of its own."""

    function: Callable[..., Any]
    items: list[Any]
    settings: TaskSettings
    cores: int = 1
    accelerator: str = ""
    """The device of which it needs a card, if any."""
    environment: str = ""
    """Tells apart the nodes and versions that cannot share a build."""
    base: Workspace | None = None
    """What the settings' workspace is compared with."""

    @property
    def workspaces(self) -> list[Workspace]:
        return [self.settings.workspace, *filter(None, [self.base])]


@dataclass(frozen=True)
class Finished:
    index: int
    value: Any
    seconds: float
    spent: dict[Phase, float]


@dataclass(frozen=True)
class Progress:
    activity: str
    done: int = 0
    total: int = 0
    step: tuple[str, ...] = ()
    """For the result of a child that fails now."""


@dataclass(frozen=True)
class Building:
    command: str
