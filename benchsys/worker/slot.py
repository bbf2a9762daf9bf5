"""Claimed cores with a revision's code: where a task starts its children."""

import contextlib
import functools
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from benchsys.devices.host import require_space
from benchsys.devices.registry import accelerators
from benchsys.spec.case import Case
from benchsys.worker import workspaces
from benchsys.worker.calls import Call, CaseSetup, ChildSetup, InChild
from benchsys.worker.card_children import CardChildren, open_context
from benchsys.worker.child import Child
from benchsys.worker.claims import Claim
from benchsys.worker.confinement import Confinement
from benchsys.worker.forks import Forks, ForkServer, plain_server, scratch_folder, shared_server
from benchsys.worker.job_servers import JobServer, job_server
from benchsys.worker.locks import POLL_SECONDS
from benchsys.worker.messages import Building, Finished, Progress, TaskSettings
from benchsys.worker.phases import Phase, PhaseTimer
from benchsys.worker.torch_use import found_out, loads_torch
from benchsys.worker.watching import Usage, Watch

P = ParamSpec("P")
S = TypeVar("S")
Emit = Callable[[Finished | Progress | Building], None]
_SETUP_SECONDS = 30.0
_ANY_CARD = "any"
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
    card: CardChildren | None = None
    """If the task is for an accelerator. A card is claimed only once a child needs it."""
    base: "Slot | None" = None
    """The same claims, with the base's code."""
    preloads: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By case id, slow imports that the fork server can spare the case's later children."""
    watches: list[tuple[Watch, Usage, Usage]] = field(default_factory=list)
    """For each child of a watched workspace, what it inherited and what it used itself."""

    @property
    def setup_seconds(self) -> float:
        """The time-out for listing a job or running its oracle, however short a case's is."""
        return max(self.settings.timeout, _SETUP_SECONDS)

    @property
    def keeps_children(self) -> bool:
        """Whether one child serves many cases."""
        settings = self.settings
        return self.card is not None and settings.reuse_contexts and not settings.workspace.watched

    def child(
        self, service: Callable[P, S], *args: P.args, **kwargs: P.kwargs
    ) -> AbstractContextManager[Child[S]]:
        """A fresh process that holds `service(*args)`, and sees no card."""
        server, call = shared_server(self.settings.workspace.python), Call(service, args, kwargs)
        return self._child(server, self._setup(1, ""), service.__name__, call)

    def plain_child(
        self, service: Callable[P, S], *args: P.args, **kwargs: P.kwargs
    ) -> AbstractContextManager[Child[S]]:
        """The same without torch."""
        server, call = plain_server(self.settings.workspace.python), Call(service, args, kwargs)
        return self._child(server, self._setup(1, ""), service.__name__, call)

    def file_child(
        self, service: Callable[[str], S], file: str
    ) -> AbstractContextManager[Child[S]]:
        """The service is given the path of a job file, which is imported already if it can be."""
        call = Call(service, (self.path_of(file),))
        return self._job_child(file, call, f"{service.__name__} of {file}", 1)

    @contextlib.contextmanager
    def case_child(
        self,
        service: Callable[[CaseSetup], S],
        case: Case,
        folder: Path,
        timed: bool = False,
        fresh: bool = False,
        interpreter: int = 0,
    ) -> Iterator[Child[S]]:
        """On a card it is a child that serves many cases, unless it must be `fresh`.

        `interpreter` chooses among the fork servers without torch.
        """
        kept = self.keeps_children and not fresh
        setup = CaseSetup(self.path_of(case.file), case, self.settings.seed, folder, timed, kept)
        name, build = _name(service, case), Call(service, (setup,))
        with contextlib.ExitStack() as stack:
            if self.card and kept:
                server = shared_server(self.settings.workspace.python)
                own = self._setup(case.threads, self.card.take())
                identity = server, self.settings.command, self.settings.workspace, case.threads
                start = functools.partial(Child, self, server, own, name)
                with self.phases.during(Phase.STARTING):
                    opened = self.card.child(self, identity, start, setup, build, name)
                    child = stack.enter_context(opened)
            else:
                preload = self.preloads.get(case.id, ())
                opened = self._job_child(case.file, build, name, case.threads, preload, interpreter)
                child = stack.enter_context(opened)
                if self.card:
                    with self.phases.during(Phase.STARTING):
                        open_context(child, self.card.claim.device, self.card.take())
                    child.allow(self.settings.timeout)
            yield child

    @contextlib.contextmanager
    def host_child(
        self, service: Callable[[CaseSetup], S], case: Case, folder: Path
    ) -> Iterator[Child[S]]:
        """For a case's work that needs no card. Other tasks have the card meanwhile.

        A job file whose import cannot be inherited may well use the card, and so keeps it.
        """
        with contextlib.ExitStack() as stack:
            opened = self.case_child(service, case, folder)
            if self.card:
                self.card.release()  # another task may need it, to start the job server
            wanted = self._job_server(case.file, case.threads, _ANY_CARD if self.card else "")
            if (server := stack.enter_context(wanted)) and self.card:
                self.card.release()  # the import has seen a card, as it does in a card's child
                setup = CaseSetup(self.path_of(case.file), case, self.settings.seed, folder)
                no_card = self.card.claim.device.environment("")
                calls = Call(services.set_environment, (no_card,)), Call(service, (setup,))
                opened = self._child(server, None, _name(service, case), *calls)
            if server and self.settings.reference_cache:
                with self.phases.during(Phase.STARTING):
                    server.prepare_for_cache()
            yield stack.enter_context(opened)

    @contextlib.contextmanager
    def _job_child(
        self,
        file: str,
        build: Call,
        name: str,
        threads: int,
        preload: tuple[str, ...] = (),
        interpreter: int = 0,
    ) -> Iterator[Child[S]]:
        if self.card:
            with self.phases.during(Phase.STARTING):
                self._fork_server(file, preload, 0).wait_until_ready()  # before a card is claimed
        card = self._room_on_card()
        with self._job_server(file, threads, card, preload, interpreter) as server:
            setup = None if server else self._setup(threads, card)
            parent = server or self._fork_server(file, preload, interpreter)
            with self._child(parent, setup, name, build) as child:
                yield child

    def _loads_torch(self, file: str) -> bool:
        key = self.settings.command, self.settings.workspace, file
        if key not in found_out:
            found_out[key] = loads_torch(self.root, self.path_of(file))
        return found_out[key]

    def _fork_server(self, file: str, preload: tuple[str, ...], interpreter: int) -> ForkServer:
        python = self.settings.workspace.python
        if self.card or preload or self._loads_torch(file):
            return shared_server(python, preload)
        return plain_server(python, interpreter)

    @contextlib.contextmanager
    def _job_server(
        self,
        file: str,
        threads: int,
        card: str,
        preload: tuple[str, ...] = (),
        interpreter: int = 0,
    ) -> Iterator[JobServer | None]:
        """An import may read the thread count and the visible card, so each has its own server."""
        origin = preload, 0 if self._loads_torch(file) else interpreter
        key = origin, self.settings.command, self.settings.workspace, file, threads, card

        def start() -> JobServer | None:
            return self._start_job_server(self._fork_server(file, *origin), file, threads, card)

        with contextlib.ExitStack() as stack:
            with self.phases.during(Phase.STARTING):
                server = stack.enter_context(job_server(key, start, self._wait_for_import))
            yield server

    def _start_job_server(
        self, parent: ForkServer, file: str, threads: int, card: str
    ) -> JobServer | None:
        start = time.monotonic()
        parent.wait_until_ready()
        self.phases.importing += time.monotonic() - start
        setup = self._setup(threads, self._room_on_card())
        child = Child["services.JobImport"](self, parent, setup, f"import of {file}")
        with contextlib.ExitStack() as stack:
            stack.callback(child.close)
            child.send(Call(services.JobImport, (self.path_of(file),)))
            if not self._loads_torch(file) and child.service.has_torch():
                found_out[self.settings.command, self.settings.workspace, file] = True
            if obstacle := child.service.obstacle():
                _log.info("every child imports %s anew, since that %s", file, obstacle)
                return None
            server = JobServer(parent, child)
            stack.pop_all()
        return server

    def _room_on_card(self) -> str:
        if self.card:
            self.card.make_room()
        return self.card.take() if self.card else ""

    def _wait_for_import(self) -> None:
        self.phases.importing += POLL_SECONDS
        self.share()

    @contextlib.contextmanager
    def _child(
        self, server: Forks, setup: ChildSetup | None, name: str, *calls: Call
    ) -> Iterator[Child[Any]]:
        """The last of the calls builds the service."""
        with self.phases.during(Phase.STARTING):
            child = Child[Any](self, server, setup, name)
        if child.watch:
            self.watches.append((child.watch, *child.watch.follow(child.pid)))
        try:
            with self.phases.during(Phase.STARTING):
                child.allow(self.setup_seconds)
                for call in calls:
                    child.send(call)
            child.allow(self.settings.timeout)
            yield child
        finally:
            with self.phases.during(Phase.STARTING):
                child.close()

    def _setup(self, threads: int, card: str) -> ChildSetup:
        workspace, confinement = self.settings.workspace, None
        passed = {name: os.environ.get(name, sent) for name, sent in self.settings.passed.items()}
        variables = {name: value for name, value in passed.items() if value is not None}
        for device in accelerators().values():
            ours = self.card is not None and device is self.card.claim.device
            variables |= device.environment(card if ours else "")
        if workspace.origins or workspace.copy_of:
            top = workspaces.top_of(workspace, self.root)
            # torch files its extensions by name alone, so two revisions would rebuild them in turn.
            variables["TORCH_EXTENSIONS_DIR"] = str(top.parent / "extensions")
            origins = [*map(Path, workspace.origins or [workspace.copy_of])]
            confinement = Confinement(top, origins, workspaces.cache(), bool(workspace.origins))
        watched = workspaces.entry_of(workspace, self.root) if workspace.watched else None
        return ChildSetup(self.root, threads, variables, confinement, watched)

    @contextlib.contextmanager
    def folder(self) -> Iterator[Path]:
        scratch = scratch_folder(self.settings.workspace.python)
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            try:
                yield Path(folder)
            finally:
                require_space(scratch)

    def path_of(self, file: str) -> str:
        return workspaces.path_of(self.settings.workspace, file)

    def report(self, progress: Progress) -> None:
        if progress.done:
            self.emit(progress)

    @property
    def overdue(self) -> bool:
        """Whether to give way. A task that holds a card never does: the card would stand idle."""
        return not (self.card and self.card.claim.held) and self.claim.overdue()

    def share(self) -> None:
        """Between measurements: let a task of another run have the cores, if one has waited."""
        self.stop_if_cancelled()
        if self.overdue:
            self.give_way()

    def give_way(self) -> None:
        with self.phases.during(Phase.WAITING):
            self.claim.give_way()


def _name(service: Callable[..., object], case: Case) -> str:
    return f"{service.__name__} of {case.label}"
