"""The host's processor."""

import contextlib
import mmap
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from benchsys.devices import host
from benchsys.devices.device import Device
from benchsys.measure.clocks import Call, Clock, WallClock
from benchsys.measure.heap import steady_allocator

if TYPE_CHECKING:
    from torch import Tensor

    from benchsys.measure.trace import Trace

_MAP_NORESERVE = 0x4000  # Python names it only from 3.13


class Cpu(Device):
    name, reserves = "cpu", True

    def timer(self, replayed: bool = False) -> str:
        return "wall"

    def for_oracle(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def arrange_memory(self, layout: int) -> None:
        steady_allocator(layout)

    def reserve(self, nbytes: int) -> "Tensor":
        import torch

        pages = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
        with contextlib.suppress(OSError):  # a Linux without huge pages
            pages.madvise(mmap.MADV_NOHUGEPAGE)
        return torch.frombuffer(pages, dtype=torch.uint8)

    def synchronize(self) -> None:
        """A call has finished when it returns."""

    def poison(self, nbytes: int) -> None:
        """The checker poisons the host's heap, whatever the device."""

    def clock(self, typical: Callable[[], Call] | None = None) -> Clock:
        return WallClock()

    def trace(self, call: Call) -> "Trace":
        from benchsys.measure.trace import trace

        return trace(call)

    def watch_memory(self) -> Callable[[], int]:
        """Where the process's peak cannot be reset, only one above the earlier peak is seen."""
        before = host.resident_bytes()
        hidden = 0 if host.reset_peak() else host.peak_bytes()
        return lambda: max(peak - before, 0) if (peak := host.peak_bytes()) > hidden else 0


CPU = Cpu()
