"""Claimed cores with a revision's code: where a task starts its children."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchsys.spec.case import Case
from benchsys.worker import workspaces
from benchsys.worker.child import Child
from benchsys.worker.claims import Claim
from benchsys.worker.confinement import Confinement
from benchsys.worker.forks import ForkServer, shared_server
from benchsys.worker.messages import Building, Finished, Progress, TaskSettings
from benchsys.worker.phases import Phase, PhaseTimer

Emit = Callable[[Finished | Progress | Building], None]
SETUP_SECONDS = 30.0
"""Importing a job and running its oracle get at least this long, however short the time-out."""


@dataclass
class Slot:
    settings: TaskSettings
    claim: Claim
    root: Path
    emit: Emit
    stop_if_cancelled: Callable[[], None]
    phases: PhaseTimer
    rival: "Slot | None" = None
    """The same claim, with the base's code."""
    _preloads: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def server(self) -> ForkServer:
        return shared_server(self.settings.workspace.python)

    def surroundings(self) -> tuple[dict[str, str], Confinement | None]:
        """A child's environment variables, and what holds it to its revision."""
        workspace, variables = (
            self.settings.workspace,
            {"CUDA_VISIBLE_DEVICES": self.claim.gpu or ""},
        )
        if not workspace.origins:
            return variables, None
        top = workspaces.top_of(workspace, self.root)
        # torch files its extensions by name alone, so two revisions would rebuild them in turn.
        variables["TORCH_EXTENSIONS_DIR"] = str(top.parent / "extensions")
        return variables, Confinement(top, list(map(Path, workspace.origins)), workspaces.cache())

    @contextlib.contextmanager
    def child(
        self, service: str, *args: Any, threads: int = 1, preload: tuple[str, ...] = ()
    ) -> Iterator[Child]:
        """A fresh process that holds `service(*args)`, a class of the worker package."""
        with self.phases.during(Phase.STARTING):
            child = Child(self, shared_server(self.settings.workspace.python, preload), threads)
        try:
            with self.phases.during(Phase.STARTING):
                child.allow(max(self.settings.timeout, SETUP_SECONDS))
                child.call(f"benchsys.worker.{service}", *args)
            child.allow(self.settings.timeout)
            yield child
        finally:
            with self.phases.during(Phase.STARTING):
                child.close()

    def case_child(self, service: str, case: Case, folder: Path) -> AbstractContextManager[Child]:
        arguments = self.path_of(case.file), case, self.settings.seed, folder
        preload = self._preloads.get(case.id, ())
        return self.child(service, *arguments, threads=case.threads, preload=preload)

    def learn_from(self, child: Child, case: Case) -> None:
        """Spare the case's later processes the slow imports that this one has made."""
        self._preloads[case.id] = child.call("slow_imports")

    @contextlib.contextmanager
    def folder(self) -> Iterator[Path]:
        scratch = self.server.scratch
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def path_of(self, file: str) -> str:
        return workspaces.path_of(self.settings.workspace, file)

    def report(self, activity: str, done: int, total: int) -> None:
        if done:
            self.emit(Progress(activity, done, total))

    def share(self) -> None:
        """Between measurements: let a task of another run have the cores, if one has waited."""
        self.stop_if_cancelled()
        if self.claim.overdue():
            self.give_way()

    def give_way(self) -> None:
        with self.phases.during(Phase.WAITING):
            self.claim.give_way()
