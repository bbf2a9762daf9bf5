"""The inside of a card's long-lived child: making each case start as it would in a fresh one."""

import functools
import gc
import sys
from pathlib import Path

import torch

from benchsys.devices.registry import accelerators
from benchsys.worker.calls import CaseSetup
from benchsys.worker.global_state import GlobalState
from benchsys.worker.services import loaded
from benchsys.worker.serving import after_each_import


def open_context(device: str) -> None:
    accelerators()[device].start()


class CardProcess:
    def __init__(self) -> None:
        self._state = GlobalState(Path.cwd())
        after_each_import.append(self._state.follow)
        self._files: list[str] = []
        self._one_file = False
        """Whether an import has changed something global, which other files must not see."""
        self._timed_point = ""

    def admit(self, setup: CaseSetup) -> str:
        """Import the case's job file. Returns why this process cannot serve it, if it cannot."""
        self._device = accelerators()[setup.case.device]
        self._device.prepare(tf32=False)
        if setup.path not in self._files and (obstacle := self._import(setup.path)):
            return obstacle
        point = setup.case.point if setup.timed else ""
        if not point or point != self._timed_point or _recompiled():
            _forget_compiled_code()
        self._timed_point = point
        return ""

    def _import(self, path: str) -> str:
        if self._files and (self._one_file or Path(path).parent != Path(self._files[0]).parent):
            return f"{path} must not see what the import of {self._files[0]} has left"
        if not self._files:
            self._state.accept()
        loaded(path)
        self._device.prepare(tf32=False)
        if (changes := self._state.changes()) and self._files:
            return f"the import of {path} changes {changes[0]}"
        self._one_file = bool(changes)
        self._files.append(path)
        self._state.accept()
        gc.freeze()  # or each collection would go through all that was imported
        return ""

    def tidy(self) -> str:
        """After a case. Returns why this process must not serve another, if it must not."""
        self._device.synchronize()
        self._device.prepare(tf32=False)
        self._state.restore()
        gc.collect()
        self._device.release_memory()
        return next((f"the case changed {name}" for name in self._state.changes()), "")


this_process = functools.cache(CardProcess)


def _forget_compiled_code() -> None:
    """Or earlier shapes would make the code dynamic, and after eight torch would stop compiling."""
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()


def _recompiled() -> bool:
    frames = sys.modules.get("torch._dynamo.convert_frame")
    return frames is not None and max(frames.FRAME_COMPILE_COUNTER.values(), default=0) > 1
