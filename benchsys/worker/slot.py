"""Claimed cores with a revision's code: where a task starts its children."""

import contextlib
import functools
import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from benchsys.devices.registry import accelerators
from benchsys.spec.case import Case
from benchsys.worker import workspaces
from benchsys.worker.calls import Call, CaseSetup, ChildSetup, InChild
from benchsys.worker.child import Child
from benchsys.worker.claims import Claim
from benchsys.worker.confinement import Confinement
from benchsys.worker.forks import Forks, ForkServer, shared_server
from benchsys.worker.job_servers import JobServer, job_server
from benchsys.worker.locks import POLL_SECONDS
from benchsys.worker.messages import Building, Finished, Progress, TaskSettings
from benchsys.worker.phases import Phase, PhaseTimer
from benchsys.worker.watching import Usage, Watch

P = ParamSpec("P")
S = TypeVar("S")
Emit = Callable[[Finished | Progress | Building], None]
_SETUP_SECONDS = 30.0
_log = logging.getLogger(__name__)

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
    watches: list[tuple[Watch, Usage, Usage]] = field(default_factory=list)
    """For each child of a watched workspace, what it inherited and what it used itself."""

    @property
    def setup_seconds(self) -> float:
        """The time-out for listing a job or running its oracle, however short a case's is."""
        return max(self.settings.timeout, _SETUP_SECONDS)

    def child(
        self, service: Callable[P, S], *args: P.args, **kwargs: P.kwargs
    ) -> AbstractContextManager[Child[S]]:
        """A fresh process that holds `service(*args)`."""
        server, call = shared_server(self.settings.workspace.python), Call(service, args, kwargs)
        return self._child(server, self._setup(1), call, service.__name__)

    def file_child(
        self, service: Callable[[str], S], file: str
    ) -> AbstractContextManager[Child[S]]:
        """The service is given the path of a job file, which is imported already if it can be."""
        call = Call(service, (self.path_of(file),), {})
        return self._job_child(file, call, f"{service.__name__} of {file}", 1, ())

    def case_child(
        self, service: Callable[[CaseSetup], S], case: Case, folder: Path
    ) -> AbstractContextManager[Child[S]]:
        setup = CaseSetup(self.path_of(case.file), case, self.settings.seed, folder)
        name, preload = f"{service.__name__} of {case.label}", self.preloads.get(case.id, ())
        return self._job_child(case.file, Call(service, (setup,), {}), name, case.threads, preload)

    @contextlib.contextmanager
    def _job_child(
        self, file: str, build: Call, name: str, threads: int, preload: tuple[str, ...]
    ) -> Iterator[Child[S]]:
        """An import may read the thread count and the visible card, so each has its own server."""
        workspace, setup = self.settings.workspace, self._setup(threads)
        with contextlib.ExitStack() as stack:
            with self.phases.during(Phase.STARTING):
                parent = shared_server(workspace.python, preload)
                key = parent, self.settings.command, workspace, file, threads, self.claim.card
                start = functools.partial(self._start_job_server, parent, setup, file)
                server = stack.enter_context(job_server(key, start, self._wait_for_import))
            with self._child(server or parent, None if server else setup, build, name) as child:
                yield child

    def _start_job_server(
        self, parent: ForkServer, setup: ChildSetup, file: str
    ) -> JobServer | None:
        child = Child["services.JobImport"](self, parent, setup, f"import of {file}")
        with contextlib.ExitStack() as stack:
            stack.callback(child.close)
            child.send(Call(services.JobImport, (self.path_of(file),), {}))
            if self.settings.reference_cache:
                child.service.prepare_for_cache()
            if obstacle := child.service.obstacle():
                _log.info("every child imports %s anew, since that %s", file, obstacle)
                return None
            server = JobServer(parent, child)
            stack.pop_all()
        return server

    def _wait_for_import(self) -> None:
        self.phases.importing += POLL_SECONDS
        self.share()

    @contextlib.contextmanager
    def _child(
        self, server: Forks, setup: ChildSetup | None, build: Call, name: str
    ) -> Iterator[Child[Any]]:
        with self.phases.during(Phase.STARTING):
            child = Child[Any](self, server, setup, name)
        if child.watch:
            self.watches.append((child.watch, *child.watch.follow(child.pid)))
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
        watched = workspaces.entry_of(workspace, self.root) if workspace.watched else None
        return ChildSetup(self.root, threads, variables, confinement, watched)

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
