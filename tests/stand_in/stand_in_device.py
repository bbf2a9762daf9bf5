"""A plug-in that adds an accelerator which exists only in software.

The folder that STAND_IN_HOME names plays the driver's part: `users/CARD/PID` is there for each
process that has started on a card.
"""

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from benchsys.devices.device import Accelerator, Card
from benchsys.devices.registry import DEVICES
from benchsys.measure.clocks import EventClock


def runtime():
    """It imports torch, which the coordinator must not."""
    return import_module("stand_in_runtime")


class StandIn(Accelerator):
    name, noun, visibility = "stand_in", "stand-in card", "STAND_IN_VISIBLE"

    def cards(self):
        return [Card("stand-in-0", "Stand-in 1000")]

    def processes(self, card):
        users = Path(os.environ["STAND_IN_HOME"], "users", card).glob("*")
        return sum(Path("/proc", user.name).exists() for user in users)

    def started(self):
        return runtime().context.cache_info().currsize > 0

    def versions(self):
        return {"stand-in-driver": "1.0"}

    def timer(self, replayed=False):
        return "stand-in-events"

    def allocate(self, nbytes):
        import torch

        return self.put(torch.zeros(nbytes, dtype=torch.uint8))

    def put(self, tensor, copy=False):
        return tensor if self.holds(tensor) and not copy else runtime().upload(tensor)

    def put_module(self, module):
        for part in module.modules():
            for tensors in (part._parameters, part._buffers):
                tensors |= {name: self.put(x) for name, x in tensors.items() if x is not None}
        return module

    def holds(self, tensor):
        return isinstance(tensor, runtime().OnCard)

    def synchronize(self):
        runtime().context().synchronize()

    def poison(self, nbytes):
        runtime().context().poisoned = True

    def clock(self, typical=None):
        return EventClock(runtime().context(), typical)

    def trace(self, call):
        from benchsys.measure.trace import trace

        peak = self.watch_memory()
        return replace(trace(call), peak_bytes=peak())

    def watch_memory(self):
        context = runtime().context()
        before = context.peak = context.held
        return lambda: context.peak - before


DEVICES.register(StandIn())
