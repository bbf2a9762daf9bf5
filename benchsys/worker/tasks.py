"""Carrying out a task. This process supervises; it never runs the user's code."""

import contextlib
import logging
import textwrap
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from benchsys.devices.device import CardError
from benchsys.devices.host import require_space
from benchsys.devices.registry import accelerators
from benchsys.errors import UnfinishedError
from benchsys.spec.result import Status
from benchsys.worker import workspaces
from benchsys.worker.card_children import CardChildren
from benchsys.worker.card_claims import CardClaim, Offer
from benchsys.worker.child import ChildError
from benchsys.worker.claims import Claim
from benchsys.worker.locks import POLL_SECONDS
from benchsys.worker.messages import Building, Finished, Task, Workspace
from benchsys.worker.phases import Phase, PhaseTimer, Reminder
from benchsys.worker.slot import Emit, Slot, services

_LINES, _LINE = 15, 200  # of a failed build's output, in which one command may fill the screen
_BUILD_SPACE = 32 << 20  # a compiler that fails removes the file that filled the disk
_log = logging.getLogger(__name__)


def perform(
    task: Task,
    offer: Offer,
    archive: Callable[[str], bytes],
    emit: Emit,
    cancelled: threading.Event,
) -> None:
    """Emit each item's value as it is found."""
    phases = PhaseTimer()

    def stop_if_cancelled() -> None:
        if cancelled.is_set():
            raise CancelledError

    def waiting_for(what: str) -> Callable[[], None]:
        reminder = Reminder(_log)

        def wait() -> None:
            stop_if_cancelled()
            reminder.waiting_for(what)

        return wait

    def claimed(cores: int) -> Claim:
        return Claim(cores, waiting_for(f"{cores} of the cores, which other tasks hold"))

    def slot_on(claim: Claim, workspace: Workspace, root: Path) -> Slot:
        settings = replace(task.settings, workspace=workspace)
        return Slot(settings, claim, root, emit, stop_if_cancelled, phases)

    def opened(workspace: Workspace) -> AbstractContextManager[Path]:
        def build(root: Path) -> None:
            with claimed(1) as claim:
                _build(slot_on(claim, replace(workspace, watched=False), root))

        waiting = waiting_for("another task's build")
        return workspaces.opened(workspace, task.environment, archive, build, waiting)

    with contextlib.ExitStack() as stack:
        with phases.during(Phase.SHIPPING):
            places = [(space, stack.enter_context(opened(space))) for space in task.workspaces]
        with phases.during(Phase.WAITING):
            claim = stack.enter_context(claimed(task.cores))
        _log.debug("claimed the cores %s", sorted(claim.cpus))
        slot, *bases = (slot_on(claim, *place) for place in places)
        slot.base = next(iter(bases), None)
        for index, item in enumerate(task.items):
            slot.share()
            start = time.monotonic()
            with _card_for(slot, task.accelerator, offer):
                try:
                    value = task.function(slot, item)
                except CardError as error:
                    value = error
            emit(Finished(index, value, time.monotonic() - start, phases.take()))


@contextlib.contextmanager
def _card_for(slot: Slot, accelerator: str, offer: Offer) -> Iterator[None]:
    reminder = Reminder(_log)

    def wait() -> None:
        with slot.phases.during(Phase.WAITING):
            time.sleep(POLL_SECONDS)
        slot.share()
        reminder.waiting_for("a card, which other tasks hold")

    if accelerator:
        card = CardChildren(CardClaim(accelerators()[accelerator], offer, wait))
        for side in filter(None, [slot, slot.base]):
            side.card = card
    try:
        yield
    finally:
        if slot.card:
            slot.card.release()


def _build(slot: Slot) -> None:
    """A failure is kept for the rest of the command, or each of its tasks would build again."""
    settings = slot.settings
    command, entry = settings.workspace.build, workspaces.entry_of(settings.workspace, slot.root)
    failed, attempt = entry / "failed", f"{settings.command} {settings.workspace.digest}\n"
    if settings.command and failed.exists() and (kept := failed.read_text()).startswith(attempt):
        raise BuildError(kept.removeprefix(attempt))
    slot.emit(Building(command))
    try:
        with slot.plain_child(services.Builder) as child:
            child.allow(settings.build_timeout)
            if not (code := child.service.run(command, entry)):
                return
            cause, printed = f"`{command}` exited with code {code}", child.log
    except ChildError as error:
        cause, printed = error.failure.message, error.failure.log
        if error.failure.status is Status.TIMEOUT:
            cause = f"`{command}` took over {settings.build_timeout:g} s; raise `build_timeout`"
            printed = printed.partition("Stack (most recent call first)")[0]
    require_space(slot.root, _BUILD_SPACE)
    lines = printed.replace(f"{slot.root}/", "").splitlines()[-_LINES:]
    output = "\n".join(textwrap.shorten(x, _LINE) if len(x) > _LINE else x for x in lines)
    message = f"the build failed: {cause}\n{output}".strip()
    failed.write_text(attempt + message)
    raise BuildError(message)


class BuildError(UnfinishedError):
    """The project's build command failed on a node."""
