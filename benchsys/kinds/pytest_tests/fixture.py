"""The object that a test gets as `benchmark`, with pytest-benchmark's interface."""

import contextlib
import functools
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

import pytest

from benchsys.kinds.pytest_tests.naming import bounded
from benchsys.measure.clocks import Call, Clock
from benchsys.spec.metrics import TIMES

Function = Callable[..., Any]


class Measuring(Protocol):
    """Decides how much of a test's benchmark is run. It gives the seconds of a call."""

    def clock(self, call: Call) -> Clock:
        """For one of `pedantic`'s rounds."""

    def repeat(self, call: Call) -> tuple[list[float], Any]:
        """For a call that may be made any number of times. With what it last returned."""

    def follow(self, rounds: Iterator[float]) -> list[float]:
        """For `pedantic`, which fixes the calls. It takes every round, or ends the test."""


class Stats:
    def __init__(self, data: list[float]) -> None:
        self.data, self.sorted_data, self.rounds = data, sorted(data), len(data)
        self.min, self.max, self.total = min(data), max(data), sum(data)
        self.mean, self.median = statistics.fmean(data), statistics.median(data)
        self.stddev = statistics.stdev(data) if len(data) > 1 else 0.0
        self.ops = 1 / self.mean if self.mean else 0.0
        self.q1, _, self.q3 = statistics.quantiles(data * 2, method="inclusive")
        self.iqr = self.q3 - self.q1
        usual = [s for s in data if self.q1 - 1.5 * self.iqr <= s <= self.q3 + 1.5 * self.iqr]
        self.ld15iqr, self.hd15iqr = min(usual), max(usual)
        self.iqr_outliers = len(data) - len(usual)
        self.stddev_outliers = sum(abs(s - self.mean) > self.stddev for s in data)
        self.outliers = f"{self.stddev_outliers};{self.iqr_outliers}"

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.endswith("data")}


@dataclass
class Metadata:
    """`benchmark.stats`. It also has what the fixture has, such as `name` and `extra_info`."""

    fixture: "BenchmarkFixture"
    stats: Stats
    iterations: int

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "fixture"), name)

    def __getitem__(self, key: str) -> Any:
        return getattr(self.stats if hasattr(self.stats, key) else self, key)

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self.stats, key, getattr(self, key, default))

    def as_dict(self, include_data: bool = True, flat: bool = False) -> dict[str, Any]:
        names = "group", "name", "fullname", "params", "param", "extra_info"
        stats = self.stats.as_dict() | {"iterations": self.iterations}
        stats |= {"data": self.stats.data} if include_data else {}
        return {name: self[name] for name in names} | (stats if flat else {"stats": stats})


class BenchmarkFixture:
    enabled, disabled, skipped, has_error = True, False, False, False

    def __init__(self, test: pytest.Item, measuring: Measuring) -> None:
        call, mark = getattr(test, "callspec", None), test.get_closest_marker("benchmark")
        self.name, self.fullname = test.name, test.nodeid
        self.param = call.id if call else None
        self.params = call.params if call else None
        self.group = mark.kwargs.get("group") if mark else None
        self.extra_info: dict[str, Any] = {}
        self.stats: Metadata | None = None
        self.cleanup = contextlib.ExitStack()
        self._measuring, self._used = measuring, False

    def __call__(self, /, function_to_benchmark: Function, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        self._use()
        call = functools.partial(function_to_benchmark, *args, **kwargs)
        seconds, result = self._measuring.repeat(call)
        self.stats = Metadata(self, Stats(seconds), 1)
        return result

    def pedantic(
        self,
        target: Function,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Function | None = None,
        teardown: Function | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        __tracebackhide__ = True
        self._use()
        least = ("iterations", iterations, 1), ("rounds", rounds, 1)
        for name, count, lowest in (*least, ("warmup_rounds", warmup_rounds, 0)):
            if not isinstance(count, int) or count < lowest:
                raise ValueError(f"Must have positive int for `{name}`.")
        if iterations > 1 and setup:
            raise ValueError("Can't use more than 1 `iterations` with a `setup` function.")
        result = None

        def one_round(calls: int) -> float:
            nonlocal result
            result, made = None, setup() if setup else None
            if made and (args or kwargs):
                raise TypeError("Can't use `args` or `kwargs` if `setup` returns the arguments.")
            positional, named = made or (args, kwargs or {})
            call = functools.partial(target, *positional, **named)
            seconds, result = self._measuring.clock(call).block(call, calls)
            if teardown:
                teardown(*positional, **named)
            return seconds

        for _ in range(warmup_rounds):
            one_round(iterations)
        seconds = self._measuring.follow(one_round(iterations) for _ in range(rounds))
        self.stats = Metadata(self, Stats(seconds), iterations)
        if iterations > 1:  # pytest-benchmark makes one more call, and a test may count them
            one_round(1)
        return result

    def weave(self, target: Any, **options: Any) -> None:
        def aspect(function: Function) -> Function:
            return lambda *args, **kwargs: self(function, *args, **kwargs)

        self.cleanup.enter_context(import_module("aspectlib").weave(target, aspect, **options))

    patch = weave

    def numbers(self) -> dict[str, float]:
        """Those of `extra_info` that can be metrics."""
        found = {str(k): v for k, v in self.extra_info.items() if type(v) in (int, float)}
        finite = {name: v for name, v in found.items() if abs(v) <= sys.float_info.max}
        return {bounded(name): float(v) for name, v in finite.items() if name not in TIMES}

    def _use(self) -> None:
        __tracebackhide__ = True
        if self._used:
            raise RuntimeError("Fixture can only be used once: a test times one callable.")
        self._used = True
