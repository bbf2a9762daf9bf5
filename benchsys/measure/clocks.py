"""Timing a block of calls, on the CPU or on a GPU."""

import itertools
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import torch

Call = Callable[[], Any]


class Clock(Protocol):
    warm_up_seconds: float

    def block(self, call: Call, count: int) -> tuple[float, Any]:
        """Seconds a call, and what the last call returned."""

    def each(self, prepare: Callable[[], Call], count: int) -> tuple[float, Any]:
        """The same for calls that need untimed preparation every time."""


def clock_for(device: str) -> Clock:
    return CudaClock() if device == "cuda" else WallClock()


class WallClock:
    """On one core, the time that other programs took from a block is not counted."""

    warm_up_seconds = 0.005

    def __init__(self) -> None:
        own = Path("/proc/thread-self/schedstat")
        usable = len(os.sched_getaffinity(0)) == 1 and own.exists()
        self._schedule = os.open(own, os.O_RDONLY) if usable else None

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
        """Seconds that this thread has spent ready to run, but kept off the core."""
        return int(os.pread(self._schedule, 128, 0).split()[1]) / 1e9 if self._schedule else 0.0

    def each(self, prepare: Callable[[], Call], count: int) -> tuple[float, Any]:
        total, result = 0.0, None
        for _ in range(count):
            result = None  # free it before the next call allocates
            seconds, result = self.block(prepare(), 1)
            total += seconds
        return total / count, result


class CudaClock:
    """Events around each call, which starts with a cold L2 cache."""

    warm_up_seconds = 0.15  # the card raises its clocks under load

    def __init__(self) -> None:
        cache = torch.cuda.get_device_properties(0).L2_cache_size
        self._flush = torch.empty(max(4 * cache, 64 << 20), dtype=torch.uint8, device="cuda")
        self.waits = False
        """Whether the end event waits for the whole device, as work on other streams requires."""

    def block(self, call: Call, count: int) -> tuple[float, Any]:
        return self.each(lambda: call, count)

    def each(self, prepare: Callable[[], Call], count: int) -> tuple[float, Any]:
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
        result = None
        torch.cuda.synchronize()
        for start, end in events:
            result = None
            call = prepare()
            self._flush.zero_()
            start.record()
            result = call()
            if self.waits:
                torch.cuda.synchronize()
            end.record()
        torch.cuda.synchronize()
        return statistics.median(start.elapsed_time(end) for start, end in events) / 1e3, result

    def watch_other_streams(self, prepare: Callable[[], Call]) -> None:
        """Wait for the device from now on if events on this stream miss part of the work."""
        on_stream, _ = self.each(prepare, 5)
        self.waits = True
        on_device, _ = self.each(prepare, 5)
        self.waits = on_device > 1.2 * on_stream + 40e-6  # synchronising takes 10 to 20 µs


def replayed(call: Call) -> Call:
    """The call as a CUDA graph, whose replay costs one launch however many kernels it holds."""
    side = torch.cuda.Stream()  # torch asks for the warm-up before a capture to run on one
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            call()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()

    def replay() -> Any:
        graph.replay()
        return result

    return replay
