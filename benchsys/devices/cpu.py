"""The host's processor."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchsys.devices.device import Device
from benchsys.devices.host import resident_bytes
from benchsys.measure.clocks import Call, Clock, WallClock
from benchsys.measure.heap import steady_allocator

if TYPE_CHECKING:
    from benchsys.measure.trace import Trace


class Cpu(Device):
    name = "cpu"

    def timer(self, replayed: bool = False) -> str:
        return "wall"

    def for_oracle(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def arrange_memory(self, layout: int) -> None:
        steady_allocator(layout)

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
        before = resident_bytes()
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        return lambda: resident_bytes(field="VmHWM") - before


CPU = Cpu()
