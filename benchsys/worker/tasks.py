"""Carrying out a task. This process supervises; it never runs the user's code."""

import contextlib
import math
import textwrap
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from benchsys.errors import UnfinishedError
from benchsys.worker import workspaces
from benchsys.worker.child import ChildError
from benchsys.worker.claims import Claim
from benchsys.worker.messages import Building, Finished, Task, Workspace
from benchsys.worker.phases import Phase, PhaseTimer
from benchsys.worker.slot import Emit, Slot

_LINES, _LINE = 15, 200  # of a failed build's output, in which one command may fill the screen


def perform(
    task: Task,
    gpus: Sequence[str],
    archive: Callable[[str], bytes],
    emit: Emit,
    cancelled: threading.Event,
) -> None:
    """Emit each item's value as it is found. `gpus` are the cards that the task may choose from."""
    phases = PhaseTimer()

    def stop_if_cancelled() -> None:
        if cancelled.is_set():
            raise CancelledError

    def slot_on(claim: Claim, workspace: Workspace, root: Path) -> Slot:
        settings = replace(task.settings, workspace=workspace)
        return Slot(settings, claim, root, emit, stop_if_cancelled, phases)

    def opened(workspace: Workspace) -> AbstractContextManager[Path]:
        def build(root: Path) -> None:
            with Claim(1, (), stop_if_cancelled) as claim:
                _build(slot_on(claim, workspace, root))

        return workspaces.opened(workspace, task.environment, archive, build, stop_if_cancelled)

    with contextlib.ExitStack() as stack:
        with phases.during(Phase.SHIPPING):
            places = [(space, stack.enter_context(opened(space))) for space in task.workspaces]
        with phases.during(Phase.WAITING):
            cards = gpus if task.gpu else ()
            claim = stack.enter_context(Claim(task.cores, cards, stop_if_cancelled))
        slot, *rivals = (slot_on(claim, *place) for place in places)
        slot.rival = next(iter(rivals), None)
        for index, item in enumerate(task.items):
            slot.share()
            start = time.monotonic()
            value = task.function(slot, item)
            emit(Finished(index, value, time.monotonic() - start, phases.take()))


def _build(slot: Slot) -> None:
    command = slot.settings.workspace.build
    slot.emit(Building(command))
    try:
        with slot.child("services:Builder") as child:
            child.allow(math.inf)
            child.call("run", command)
    except ChildError as error:
        printed = error.log.partition("Traceback (most")[0].replace(f"{slot.root}/", "")
        lines = (textwrap.shorten(x, _LINE) if len(x) > _LINE else x for x in printed.splitlines())
        output = "\n".join(list(lines)[-_LINES:])
        raise BuildError(f"the build failed: {error.message}\n{output}".strip()) from None


class BuildError(UnfinishedError):
    """The project's build command failed on a node."""
