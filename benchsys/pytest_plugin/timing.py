"""The fixture `benchsys_timer`: the timer of jobs, on a callable in the test's own process."""

import functools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from benchsys.devices.cpu import CPU
from benchsys.devices.device import Device
from benchsys.devices.registry import accelerators
from benchsys.errors import UsageError
from benchsys.kinds.pytest_tests import naming
from benchsys.kinds.pytest_tests.fixture import BenchmarkFixture
from benchsys.kinds.pytest_tests.outcomes import Verdict, verdict_of
from benchsys.measure.clocks import Call, Clock
from benchsys.measure.control import Control
from benchsys.measure.crowding import Crowding
from benchsys.measure.timer import Block, Timer
from benchsys.settings import find_project
from benchsys.spec.metrics import SECONDS
from benchsys.spec.result import Status

_LEAST_TURNS, _SLOW_SECONDS = 3, 2.0  # as in a round: one turn is enough if it takes that long
_TURNS_PER_CONTROL = 8


class TimedTest:
    def __init__(self, test: pytest.Function, seconds: float) -> None:
        self._test, self._seconds, self._controls = test, seconds, list[float]()
        self._device: Device = CPU
        self._crowded = ""
        self.failed: Verdict | None = None
        """The first failure, which may be a subtest's."""
        self.fixture = BenchmarkFixture(test, self)

    def clock(self, call: Call) -> Clock:
        self._device = _device_of(call)
        return self._device.clock()

    def repeat(self, call: Call) -> tuple[list[float], Any]:
        __tracebackhide__ = True
        self._device = _device_of(call, call())
        block, control = Block.repeating(self._device.clock(lambda: call), call), Control()
        timer, seconds = Timer({SECONDS: [block]}), list[float]()
        timer.warm_up()
        start, crowding = time.perf_counter(), Crowding()
        while True:
            if not len(seconds) % _TURNS_PER_CONTROL:
                self._controls.append(control.time())
            seconds.append(timer.turn()[SECONDS])
            wanted = self._seconds if len(seconds) >= _LEAST_TURNS else _SLOW_SECONDS
            if time.perf_counter() - start >= max(wanted, self._seconds):
                self._crowded = crowding.complaint()
                return seconds, block.last

    def follow(self, rounds: Iterator[float]) -> list[float]:
        __tracebackhide__ = True
        crowding, seconds = Crowding(), list(rounds)
        self._crowded = crowding.complaint()
        return seconds

    def record(self, report: pytest.TestReport, error: BaseException | None) -> dict[str, Any]:
        """As plain data, which pytest-xdist can send. A test that fails keeps no time."""
        test, fixture, verdict = self._test, self.fixture, self.failed or verdict_of(report, error)
        self.failed = verdict if verdict.status.failed else None
        passed, root = verdict.status is Status.PASS, _root(test.config.invocation_params.dir)
        if verdict.status is Status.SKIPPED or (passed and not fixture.stats):
            return {}
        path, numbers = test.path.resolve(), fixture.numbers() if passed else {}
        case = {
            "file": naming.file_name(root, path) if path.is_relative_to(root) else str(path),
            "job": naming.job_name(root, test),
            "params": naming.point_of(root, test),
            "device": self._device.name,
            "known": verdict.known,
        }
        return {
            "case": case,
            "place": [str(test.path), test.location[1] or 0],
            "group": str(fixture.group or ""),
            "status": verdict.status.value,
            "message": verdict.message,
            "cause": verdict.cause,
            "duration": report.duration,
            "seconds": fixture.stats.stats.data if passed and fixture.stats else [],
            "control": self._controls if passed else [],
            "numbers": numbers,
            "crowded": self._crowded if passed else "",
        }


@functools.cache
def _root(start: Path) -> Path:
    """Bad settings must fail only a session that stores."""
    try:
        return find_project(start).root.resolve()
    except UsageError:
        return start


def _device_of(*parts: Any) -> Device:
    """The accelerator that has a tensor which the call holds or returns, or else the CPU."""
    if not (started := [device for device in accelerators().values() if device.started()]):
        return CPU
    from benchsys.library.closures import held_by  # it imports torch

    tensors = held_by(*parts).all_tensors()
    return next((device for device in started if any(map(device.holds, tensors))), CPU)
