"""A plug-in that adds an accelerator which exists only in software.

The folder that STAND_IN_HOME names plays the driver's part. `users/CARD/PID` is there for each
process that has started on a card, and holds the seconds that the card has worked for it. A file
`throttled` holds the reason why the cards are slowed, and one named `exclusive` has them admit one
process at a time. Like a UUID, STAND_IN_NAME tells this driver's cards from those of another.
"""

import contextlib
import gc
import os
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from benchsys.devices.device import Accelerator, Card, CardState
from benchsys.devices.registry import DEVICES
from benchsys.measure.clocks import EventClock


def runtime():
    """It imports torch, which the coordinator must not."""
    return import_module("stand_in_runtime")


def home():
    return Path(os.environ["STAND_IN_HOME"])


def living_users(card):
    return sum(Path("/proc", user.name).exists() for user in (home() / "users" / card).glob("*"))


class WarmClock(EventClock):
    """Of a card whose clocks never fall, which spares each of its processes the wait for them."""

    def warm_up_seconds(self):
        return 0.005


class StandIn(Accelerator):
    name, noun, visibility = "stand_in", "stand-in card", "STAND_IN_VISIBLE"
    ray_resource = os.environ.get("STAND_IN_RESOURCE", "")
    largest_product = 128

    def smallest_working_set(self, threads):
        return 1 << 21

    def cards(self):
        count = int(os.environ.get("STAND_IN_CARDS", 1))
        return [Card(self.card_of(index), "Stand-in 1000") for index in range(count)]

    def card_of(self, ray_id):
        return f"{os.environ.get('STAND_IN_NAME', 'stand-in')}-{ray_id}"

    def state(self, card):
        reason = home() / "throttled"
        throttled = reason.read_text() if reason.exists() else ""
        return CardState(living_users(card), throttled, 500 if throttled else 1000)

    def exclusive(self, card):
        return (home() / "exclusive").exists()

    def start(self):
        runtime().context()

    def started(self):
        return "stand_in_runtime" in sys.modules and runtime().context.cache_info().currsize > 0

    def release_memory(self):
        """It keeps none that no tensor uses."""

    def versions(self):
        return {"stand-in-driver": "1.0"}

    def timer(self, replayed=False):
        return "stand-in-events"

    def prepare(self, tf32):
        runtime()  # from here on, torch knows the device's name

    def synchronize(self):
        runtime().context().synchronize()

    def poison(self, nbytes):
        runtime().context().poisoned = True

    def clock(self, typical=None):
        clock = WarmClock if os.environ.get("STAND_IN_WARM") else EventClock
        return clock(runtime().context(), typical)

    def trace(self, call):
        from benchsys.measure.trace import trace

        peak = self.watch_memory()
        return replace(trace(call), peak_bytes=peak())

    @contextlib.contextmanager
    def recording(self):
        context = runtime().context()
        context.kernels = []
        with super().recording() as spans:
            yield spans
        spans += context.kernels
        context.kernels = None

    def watch_memory(self):
        gc.collect()
        context = runtime().context()
        before = context.peak = context.held
        return lambda: context.peak - before


DEVICES.register(StandIn())
