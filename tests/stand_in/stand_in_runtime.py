"""The stand-in accelerator as a process sees it. It behaves as a GPU does where that matters.

Calls are asynchronous: values are computed at once, but the card's time goes on a queue that only
events and synchronisation see. Starting takes STAND_IN_START seconds and needs a visible card. Its
memory is limited. After a fault, every later call fails too.
"""

import functools
import mmap
import os
import time

import stand_in_tensors
import torch
from stand_in_device import home, living_users

from benchsys.measure.profile import Span

FLUSH_SECONDS = 200e-6
CAPACITY = 1 << 29


class Context:
    def __init__(self):
        if not (card := os.environ.get("STAND_IN_VISIBLE")):
            raise RuntimeError("no stand-in card is visible")
        if (home() / "exclusive").exists() and living_users(card):
            raise RuntimeError("stand-in error: the card is busy or unavailable")
        time.sleep(float(os.environ.get("STAND_IN_START", 0.05)))
        (users := home() / "users" / card).mkdir(parents=True, exist_ok=True)
        with (users / str(os.getpid())).open("w+b") as record:
            record.truncate(8)
            self._worked = memoryview(mmap.mmap(record.fileno(), 8)).cast("d")
        self._pid = os.getpid()
        self.idle_from, self.faulted_at, self.poisoned = 0.0, None, False
        self.held = self.peak = 0
        self.kernels = None

    def launch(self, seconds):
        self._raise_fault()
        self.idle_from = max(self.idle_from, time.perf_counter()) + seconds
        self._worked[0] += seconds
        if self.kernels is not None and seconds:
            now = time.time_ns()
            end = now + int((self.idle_from - time.perf_counter()) * 1e9)
            self.kernels.append(
                Span("stand_in_kernel", end - int(seconds * 1e9), end, launched=now)
            )

    def synchronize(self):
        while time.perf_counter() < self.idle_from:
            pass
        self._raise_fault()

    def event(self):
        return Event(self)

    def flush_cache(self):
        self.launch(FLUSH_SECONDS)

    def take(self, nbytes):
        if self.held + nbytes > CAPACITY:
            raise torch.OutOfMemoryError(f"the card is out of memory: {nbytes:,} bytes more")
        self.held += nbytes
        self.peak = max(self.peak, self.held)

    def _raise_fault(self):
        if self._pid != os.getpid():
            raise RuntimeError("the card was started before a fork")
        if self.faulted_at is not None and time.perf_counter() >= self.faulted_at:
            raise RuntimeError("stand-in error: device-side assert triggered")


class Event:
    def __init__(self, context):
        self._context = context

    def record(self):
        self._context.launch(0.0)
        self._at = self._context.idle_from

    def query(self):
        return time.perf_counter() >= self._at

    def elapsed_time(self, end):
        if not end.query():
            raise RuntimeError("the card has not reached the event")
        return (end._at - self._at) * 1e3


context = functools.cache(Context)
_library = stand_in_tensors.register(context)


def work(seconds):
    """Keep the card busy, and return at once."""
    context().launch(seconds)


def fail_an_assert():
    """The host learns of it only once the card has got there."""
    work(0.01)
    context().faulted_at = context().idle_from
