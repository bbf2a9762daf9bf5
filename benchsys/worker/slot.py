"""Claimed cores with a revision's code: where a task starts its children."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from benchsys.devices.registry import accelerators
from benchsys.spec.case import Case
from benchsys.worker import workspaces
from benchsys.worker.calls import Call, CaseSetup, ChildSetup, InChild
from benchsys.worker.child import Child
from benchsys.worker.claims import Claim
from benchsys.worker.confinement import Confinement
from benchsys.worker.forks import shared_server
from benchsys.worker.messages import Building, Finished, Progress, TaskSettings
from benchsys.worker.phases import Phase, PhaseTimer

P = ParamSpec("P")
S = TypeVar("S")
Emit = Callable[[Finished | Progress | Building], None]
_SETUP_SECONDS = 30.0

if TYPE_CHECKING:
    from benchsys.worker import services as services
else:
    services = InChild("benchsys.worker.services")


@dataclass
class Slot:
    settings: TaskSettings
    claim: Claim
    root: Path
    emit: Emit
    stop_if_cancelled: Callable[[], None]
    phases: PhaseTimer
    accelerator: str = ""
    """The device of the claimed card, if there is one."""
    base: "Slot | None" = None
    """The same claim, with the base's code."""
    preloads: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By case id, slow imports that the fork server can spare the case's later children."""

    @property
    def setup_seconds(self) -> float:
        """The time-out for importing a job or running its oracle, however short a case's is."""
        return max(self.settings.timeout, _SETUP_SECONDS)

    def child(
        self, service: Callable[P, S], *args: P.args, **kwargs: P.kwargs
    ) -> AbstractContextManager[Child[S]]:
        """A fresh process that holds `service(*args)`."""
        return self._child(Call(service, args, kwargs), service.__name__, 1, ())

    def case_child(
        self, service: Callable[[CaseSetup], S], case: Case, folder: Path
    ) -> AbstractContextManager[Child[S]]:
        setup = CaseSetup(self.path_of(case.file), case, self.settings.seed, folder)
        name, preload = f"{service.__name__} of {case.label}", self.preloads.get(case.id, ())
        return self._child(Call(service, (setup,), {}), name, case.threads, preload)

    @contextlib.contextmanager
    def _child(
        self, build: Call, name: str, threads: int, preload: tuple[str, ...]
    ) -> Iterator[Child[S]]:
        with self.phases.during(Phase.STARTING):
            server = shared_server(self.settings.workspace.python, preload)
            child = Child[S](self, server, self._setup(threads), name)
        try:
            with self.phases.during(Phase.STARTING):
                child.allow(self.setup_seconds)
                child.send(build)
            child.allow(self.settings.timeout)
            yield child
        finally:
            with self.phases.during(Phase.STARTING):
                child.close()

    def _setup(self, threads: int) -> ChildSetup:
        workspace, variables, confinement = self.settings.workspace, dict[str, str](), None
        for name, device in accelerators().items():
            variables |= device.environment(self.claim.card if name == self.accelerator else "")
        if workspace.origins:
            top = workspaces.top_of(workspace, self.root)
            # torch files its extensions by name alone, so two revisions would rebuild them in turn.
            variables["TORCH_EXTENSIONS_DIR"] = str(top.parent / "extensions")
            confinement = Confinement(top, list(map(Path, workspace.origins)), workspaces.cache())
        return ChildSetup(self.root, threads, variables, confinement)

    @contextlib.contextmanager
    def folder(self) -> Iterator[Path]:
        scratch = shared_server(self.settings.workspace.python).scratch
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def path_of(self, file: str) -> str:
        return workspaces.path_of(self.settings.workspace, file)

    def report(self, progress: Progress) -> None:
        if progress.done:
            self.emit(progress)

    def share(self) -> None:
        """Between measurements: let a task of another run have the cores, if one has waited."""
        self.stop_if_cancelled()
        if self.claim.overdue():
            self.give_way()

    def give_way(self) -> None:
        with self.phases.during(Phase.WAITING):
            self.claim.give_way()
