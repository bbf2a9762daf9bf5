"""Timing a block of calls, on the host or on an accelerator."""

import itertools
import math
import os
import statistics
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

Call = Callable[[], Any]

_MOST_FLUSHES = 128  # about 7 ms on an H200
_STAYS_WARM_SECONDS = 1.0
_EVENT_SECONDS = 0.5e-6  # the resolution that NVIDIA states for its events
_SYNCHRONIZE_SECONDS = 40e-6  # twice what it takes an idle card to answer


class Clock(Protocol):
    def warm_up_seconds(self) -> float:
        """How long to run a call, starting now, before it is timed."""

    def block(self, call: Call, count: int) -> tuple[float, Any]:
        """Seconds a call, and what the last call returned."""

    def each(self, prepare: Callable[[], Call], count: int) -> tuple[float, Any]:
        """The same for calls that need untimed preparation every time."""


class Scheduled(NamedTuple):
    """A thread's seconds so far."""

    ran: float
    waited: float
    """Ready to run, but kept off the core."""


def scheduled(thread: int | str) -> Scheduled:
    """By its folder in /proc. A process's is that of its first thread."""
    try:
        return _parsed(Path(f"/proc/{thread}/schedstat").read_bytes())
    except (FileNotFoundError, ProcessLookupError):  # it has ended, or the kernel keeps no count
        return Scheduled(0.0, 0.0)


def _parsed(schedstat: bytes) -> Scheduled:
    ran, waited, _ = schedstat.split()
    return Scheduled(int(ran) / 1e9, int(waited) / 1e9)


class WallClock:
    """On one core, the time that other programs took from a block is not counted."""

    def __init__(self, discounts: bool = True) -> None:
        own = Path("/proc/thread-self/schedstat")
        usable = discounts and len(os.sched_getaffinity(0)) == 1 and own.exists()
        self._schedule = os.open(own, os.O_RDONLY) if usable else None
        if self._schedule:
            weakref.finalize(self, os.close, self._schedule)

    def warm_up_seconds(self) -> float:
        return 0.005

    def block(self, call: Call, count: int) -> tuple[float, Any]:
        earlier = itertools.repeat(None, count - 1)
        waited, worked = self._waited(), time.process_time()
        start = time.perf_counter()
        for _ in earlier:
            call()
        result = call()
        seconds = time.perf_counter() - start
        worked, waited = time.process_time() - worked, self._waited() - waited
        # A wait for the kernel's own threads is its work. Sleep is no wait for the core, and stays.
        return min(seconds, max(seconds - waited, worked)) / count, result

    def _waited(self) -> float:
        """From a file that stays open, since it is read around every block."""
        return _parsed(os.pread(self._schedule, 128, 0)).waited if self._schedule else 0.0

    def each(self, prepare: Callable[[], Call], count: int) -> tuple[float, Any]:
        total, result = 0.0, None
        for _ in range(count):
            result = None  # free it before the next call allocates
            seconds, result = self.block(prepare(), 1)
            total += seconds
        return total / count, result


def waited_for_cores() -> float:
    """The seconds that this process's threads have together spent ready to run, without a core."""
    threads = Path("/proc/self/task").iterdir()
    return sum(scheduled(f"self/task/{thread.name}").waited for thread in threads)


def each_of_many(prepare: Callable[[], Call], count: int) -> tuple[float, Any]:
    """`WallClock.each` for calls of microseconds, which its system calls would leave cold."""
    total, now, result = 0, time.perf_counter_ns, None
    for _ in range(count):
        result = None
        call = prepare()
        start = now()
        result = call()
        total += now() - start
    return total / 1e9 / count, result


class Event(Protocol):
    """A mark in an accelerator's queue, with the methods that torch's own events have."""

    def record(self) -> None: ...

    def query(self) -> bool:
        """Whether the card has reached it."""

    def elapsed_time(self, end: Any, /) -> float:
        """In milliseconds."""


class Queue(Protocol):
    """The work that has been launched on a card, and that the host does not wait for."""

    def synchronize(self) -> None: ...

    def event(self) -> Event: ...

    def flush_cache(self) -> None:
        """Launch work that leaves the card's cache cold."""


class _Launch(NamedTuple):
    start: Event
    end: Event
    queued: bool
    """Whether the call had returned before the card began with it."""

    @property
    def seconds(self) -> float:
        """Never 0, which a view or another call that launches nothing may read."""
        return max(self.start.elapsed_time(self.end) / 1e3, _EVENT_SECONDS)


class EventClock:
    """Events around each call, which starts with a cold cache.

    An idle card waits for each launch, so the events would time the host, and its noise. Flushing
    the cache over and over keeps the card busy until the whole call is queued behind it.
    """

    _last_warm_up = -math.inf
    """Of any clock in this process."""

    def __init__(self, queue: Queue, typical: Callable[[], Call] | None) -> None:
        """With a `typical` call to adjust to, it leaves the host's launch time out."""
        self._queue = queue
        self._flushes = self._flushes_for(typical) if typical else 0
        """With 0, a call is timed from an idle card to an idle card, launches and all."""

    def warm_up_seconds(self) -> float:
        """A card that has been idle takes a while to raise its clocks."""
        last, EventClock._last_warm_up = EventClock._last_warm_up, time.monotonic()
        return 0.15 if EventClock._last_warm_up - last > _STAYS_WARM_SECONDS else 0.02

    def block(self, call: Call, count: int) -> tuple[float, Any]:
        return self.each(lambda: call, count)

    def each(self, prepare: Callable[[], Call], count: int) -> tuple[float, Any]:
        launches, result = [], None
        self._queue.synchronize()
        for _ in range(count):
            result = None
            launch, result = self._launch(prepare(), self._flushes)
            launches.append(launch)
        self._queue.synchronize()
        return statistics.median(launch.seconds for launch in launches), result

    def _flushes_for(self, prepare: Callable[[], Call]) -> int:
        """Twice as many as it takes; 0 if the call waits for the card, or escapes the events."""

        def queued(flushes: int) -> list[_Launch]:
            launches = []
            for _ in range(3):
                launches.append(self._launch(prepare(), flushes)[0])
                self._queue.synchronize()
            return [launch for launch in launches if launch.queued]

        if not (launches := queued(_MOST_FLUSHES)):
            return 0
        seen = max(launch.seconds for launch in launches)
        if min(self._outlasts(prepare()) for _ in range(3)) > 1.2 * seen + _SYNCHRONIZE_SECONDS:
            return 0  # it works on a stream that the events do not wait for
        flushes = 1
        while flushes < _MOST_FLUSHES and len(queued(flushes)) < 2:
            flushes *= 2
        return 2 * flushes

    def _launch(self, call: Call, flushes: int) -> tuple[_Launch, Any]:
        queue = self._queue
        start, end = queue.event(), queue.event()
        for _ in range(max(flushes, 1)):
            queue.flush_cache()
        if not flushes:
            queue.synchronize()
        start.record()
        result = call()
        if not flushes:
            queue.synchronize()
        end.record()
        return _Launch(start, end, not start.query()), result

    def _outlasts(self, call: Call) -> float:
        """Seconds that the card, idle before, goes on working after the call has returned."""
        self._queue.synchronize()
        call()
        returned = time.perf_counter()
        self._queue.synchronize()
        return time.perf_counter() - returned
