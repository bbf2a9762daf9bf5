"""In a timing process: recording the calls that the rounds timed."""

import contextlib
import functools
import gc
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchsys.devices.device import Device
from benchsys.measure.clocks import Call
from benchsys.measure.profile import Interval, Portion, Take
from benchsys.measure.profile_python import Watcher
from benchsys.measure.profile_times import Recording
from benchsys.measure.profile_trace import chrome_trace
from benchsys.spec.causes import TRACE_LIMIT
from benchsys.spec.tracebacks import is_users

_TAKE_SECONDS = 0.008  # with the reading of what was recorded
_MOST_SPANS_TWICE = 300  # a call that records more is too costly to repeat just for the caches
_TRACED_EVENT_NS = 300  # what tracing an event leaves in the times, at most
_COLD_MATTERS_BELOW_NS = 5e6
_is_users = functools.cache(is_users)


@dataclass(frozen=True)
class Survey:
    """One traced call, which tells lines and inner operators, but whose times are disturbed."""

    takes: dict[str, Take]
    traces: dict[str, bytes]
    """Both by metric."""
    traceable: bool
    """Whether it runs so little Python that tracing leaves its times as they are."""


class Profiler:
    def __init__(
        self,
        device: Device,
        portions: Callable[[Call], Mapping[str, Portion]],
        metrics: Sequence[str],
    ) -> None:
        self._device = device
        self._marks: list[list[int]] = []
        """For each call: its start, its own marks and its end."""
        self._groups = defaultdict[Any, dict[str, Portion]](dict)
        for metric, portion in portions(self._mark).items():
            if metric in metrics:
                self._groups[portion.prepare, portion.clock][metric] = portion
        self._counts: dict[Any, tuple[int, int]] = {}
        """By group: the calls of a take, and those before them that warm the caches."""

    def survey(self, seconds: Mapping[str, float]) -> Survey:
        """`seconds` are the rough times of the metrics."""
        takes, traces, traceable = {}, {}, True
        for group, portions in self._groups.items():
            rough = 1e9 * max(seconds[metric] * p.divisor for metric, p in portions.items())
            cold = int(rough < _COLD_MATTERS_BELOW_NS)
            recording = self._record(group, 1 + cold, traced=True)
            for metric, portion in portions.items():
                if intervals := self._intervals(portion, cold)[0]:
                    takes[metric] = recording.take([intervals], portion.divisor, detailed=True)
                    traces[metric] = chrome_trace(recording, intervals, TRACE_LIMIT)
                    events = sum(a < s.end < b for a, b in intervals for s in recording.stretches)
                    traceable &= events * _TRACED_EVENT_NS < 0.02 * rough
            self._counts[group] = 1, int(cold and len(recording.host) < 2 * _MOST_SPANS_TWICE)
        return Survey(takes, traces, traceable)

    def take(self, traced: bool) -> dict[str, Take]:
        """By metric."""
        takes = {}
        for group, portions in self._groups.items():
            count, cold = self._counts[group]
            start = time.perf_counter()
            recording = self._record(group, count + cold, traced)
            for metric, portion in portions.items():
                calls = self._intervals(portion, cold)
                takes[metric] = recording.take(calls, portion.divisor, detailed=False)
            fitting = int(count * _TAKE_SECONDS / (time.perf_counter() - start))
            self._counts[group] = max(fitting, count // 2, 1), cold
        return takes

    def _record(self, group: Any, count: int, traced: bool) -> Recording:
        prepare, clock = group
        watcher, self._marks = Watcher(traced, _is_users), []

        def marked(call: Call) -> Any:
            self._marks.append(marks := [])
            marks.append(time.time_ns())
            result = call()
            marks.append(time.time_ns())
            return result

        with contextlib.ExitStack() as stack:
            if gc.isenabled():  # as in a timed turn
                gc.disable()
                stack.callback(gc.enable)
            with self._device.recording() as spans:
                watcher.run(lambda: clock.each(lambda: functools.partial(marked, prepare()), count))
            return Recording(spans, watcher)

    def _mark(self) -> None:
        self._device.synchronize()
        self._marks[-1].append(time.time_ns())

    def _intervals(self, portion: Portion, skipped: int) -> list[list[Interval]]:
        return [[*itertools.pairwise(marks)][portion.parts] for marks in self._marks[skipped:]]
