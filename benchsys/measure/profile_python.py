"""Following which line of Python runs: exactly, by tracing it, or cheaply, by sampling it."""

import dis
import functools
import linecache
import random
import re
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from benchsys.measure.profile import Line

_MOST_TRACED = 40_000  # events; the rest of a longer call is sampled
_SAMPLE_NS = 100_000
_SAMPLES_AT_FULL_RATE = 500  # the interval grows with every so many
_RESUME = dis.opmap["RESUME"]
_BENCHSYS, _STDLIB = f"{Path(__file__).parents[1]}/", f"{Path(dis.__file__).parent}/"
_HARNESS, _TORCH, _LIBRARY, _USER = range(4)
_PART_OF_A_FUNCTION = re.compile(r"(\.<locals>\.<(\w+comp|genexpr)>)+$")
_RESUMED = re.compile(r"torch_dynamo_resume_in_|_at_\d+$")
_FUSED = re.compile(r"\b(cpp_fused\w*?)_*\d*\(")
_GENERATED = re.compile(r"/(\w\w)/c\1[a-z2-7]{49}\.py$")  # how Inductor names its files

Place = tuple[CodeType, int]


class Stretch(NamedTuple):
    """Time that was spent at one place. The watcher itself then ran until `resumed`."""

    start: int
    end: int
    resumed: int
    place: Place | None
    """In the user's innermost function; without one, in a library's."""
    generated: Place | None
    """In Inductor's code, if that was running."""
    sampled: int = 0
    """For a sample, the nanoseconds before its start that it stands for."""


class Watcher:
    def __init__(self, traced: bool, is_users: Callable[[str], bool]) -> None:
        self.stretches: list[Stretch] = []
        self.entered: list[tuple[int, CodeType]] = []
        """The functions that were called while it traced, and when."""
        self._traced, self._is_users = traced, is_users
        self._ranks: dict[str, tuple[int, bool]] = {}
        self._random, self._samples, self._over = random.Random(), 0, False
        self._at: tuple[Place | None, Place | None] = None, None

    def run(self, function: Callable[[], object]) -> None:
        """In the main thread, which alone gets signals."""
        _hide_from_dynamo(self._trace, self._sample)
        self._root, self._since = sys._getframe(), time.time_ns()
        tracer, alarm = sys.gettrace(), signal.setitimer(signal.ITIMER_REAL, 0)
        handler = signal.signal(signal.SIGALRM, self._sample)
        signal.siginterrupt(signal.SIGALRM, False)
        try:
            if self._traced:
                sys.settrace(self._trace)
            else:
                self._arm()
            function()
        finally:
            self._over = True
            sys.settrace(tracer)
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, *alarm)

    def _trace(self, frame: FrameType, event: str, _: object) -> Any:
        now, before = time.time_ns(), self._at
        self._at = place, generated = self._find(frame.f_back if event == "return" else frame)
        own = (place and place[0] is frame.f_code) or generated
        if event == "call" and own and not frame.f_code.co_name.endswith(("comp>", "expr>")):
            self.entered.append((now, frame.f_code))
        self.stretches.append(Stretch(self._since, now, resumed := time.time_ns(), *before))
        self._since = resumed
        if len(self.stretches) >= _MOST_TRACED:
            sys.settrace(None)
            self._arm()
        return self._trace if own else None

    def _sample(self, _: int, frame: FrameType | None) -> None:
        """Python runs it only after a call, in a loop's turn, or as it enters a function."""
        now, due, interval = time.time_ns(), self._since, self._interval
        if frame and frame.f_code.co_code[frame.f_lasti] == _RESUME:
            frame = frame.f_back
        at = self._find(frame)
        self.stretches.append(Stretch(min(due, now), now, time.time_ns(), *at, interval))
        self._samples += 1
        if not self._over:
            self._arm()

    def _arm(self) -> None:
        """At random, so as not to keep step with a loop."""
        usual = _SAMPLE_NS * (1 + self._samples // _SAMPLES_AT_FULL_RATE)
        self._interval = int(usual * (0.5 + self._random.random()))
        self._since = time.time_ns() + self._interval
        signal.setitimer(signal.ITIMER_REAL, self._interval / 1e9)

    def _find(self, frame: FrameType | None) -> tuple[Place | None, Place | None]:
        best, place, generated, innermost = _HARNESS, None, None, frame
        while frame and frame is not self._root and best < _USER:
            file = frame.f_code.co_filename
            rank, inductors = self._ranks.get(file) or self._rank(file)
            if rank > best:
                best, place = rank, (frame.f_code, frame.f_lineno or 0)
            elif inductors and frame is innermost:
                generated = frame.f_code, frame.f_lineno or 0
            frame = frame.f_back
        return place, generated

    def _rank(self, file: str) -> tuple[int, bool]:
        if inductors := bool(_GENERATED.search(file)) or file.startswith("<"):
            rank = _HARNESS
        elif self._is_users(file) or not Path(file).is_absolute():
            rank = _USER
        elif file.startswith(_BENCHSYS):
            rank = _HARNESS
        else:
            package = file.partition("-packages/")[2]
            rank = _LIBRARY if package and not package.startswith("torch/") else _TORCH
        self._ranks[file] = found = rank, inductors and not file.startswith("<")
        return found


def _hide_from_dynamo(*functions: Any) -> None:
    """It would compile them, and what they call, when they run within a compiled function."""
    if frames := sys.modules.get("torch._dynamo.eval_frame"):
        skip = frames.FrameExecStrategy(frames.FrameAction.SKIP, frames.FrameAction.SKIP)
        for function in functions:
            frames.set_code_exec_strategy(function.__code__, skip)


def line_of(place: Place | None) -> Line:
    return _line(place[0].co_filename, place[1], place[0].co_qualname) if place else Line()


@functools.cache
def _line(path: str, number: int, function: str) -> Line:
    """The same on every node and in every revision's checkout."""
    file = path.rpartition("-packages/")[2].removeprefix(f"{Path.cwd()}/")
    file = file.removeprefix(_STDLIB).removeprefix(_BENCHSYS)
    function = _RESUMED.sub("", _PART_OF_A_FUNCTION.sub("", function)).replace("<locals>.", "")
    code = linecache.getline(path, number).strip()[:200]
    return Line(Path(file).name if Path(file).is_absolute() else file, number, function, code)


def fused_kernel(generated: Place | None) -> str:
    """The C++ kernel that this line of Inductor's calls, which torch's profiler does not record."""
    found = _FUSED.search(line_of(generated).code)
    return found[1] if found else ""
