"""What `timeit` calls, and the table that it makes. Its accuracy is measured in tests/perf."""

import asyncio
import itertools
import math
import time
import warnings
import weakref
from types import SimpleNamespace as Cache

import numpy as np
import pandas as pd
import pytest
import torch

from benchsys import BenchsysError, Input, timeit
from benchsys.devices.cpu import Cpu
from benchsys.measure import clocks


class Clock:
    """A call takes as long as it says, on a machine whose speed changes as time goes by."""

    def __init__(self):
        self.blocks = itertools.count()

    def warm_up_seconds(self):
        return 1e-5

    def block(self, call, count):
        return call() * (2 + math.sin(next(self.blocks) / 300)), None


def test_ratios_hold_while_the_machines_speed_changes(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(Cpu, "clock", lambda *args: clock)
    functions = {"<b>": lambda: 2e-6, ("fast", 1): lambda: 1e-6, "old": lambda: 3e-6}
    times = timeit(functions, baseline="old", seconds=0.1)
    assert isinstance(times, pd.DataFrame)
    assert [*times.index] == [*functions]
    assert [*times.speedup] == pytest.approx([1.5, 3, 1], rel=0.02)
    assert times.query("seconds_low <= seconds <= seconds_high").shape == (3, 6)
    assert " us" in str(times)
    assert "&lt;b&gt;" in times._repr_html_()


def test_a_call_that_works_in_place_always_gets_the_given_values():
    x, seen = torch.arange(6.0).view(2, 3).T, set()

    def unseen_by_autograd(a, *, b):
        seen.add((a.sum().item(), a.stride(), a is b, a.data_ptr() == x.data_ptr()))
        a.numpy()[:] += 1

    timeit({"in place": unseen_by_autograd}, x, b=x, seconds=0.02)
    assert seen == {(15, (1, 3), True, False)}


@pytest.mark.parametrize(
    ("given", "state", "change"),
    [
        ([3, 1, 2], tuple, list.sort),
        (np.array([3, 1, 2]), tuple, np.ndarray.sort),
        (Cache(keys=[]), lambda c: len(c.keys), lambda c: c.keys.append(torch.ones(1))),
        (Cache(length=torch.zeros(())), lambda c: c.length.item(), lambda c: c.length.add_(1)),
    ],
)
def test_other_arguments_that_a_call_changes_are_put_back_too(given, state, change):
    seen = {state(given)}
    timeit({"changes": lambda x: (seen.add(state(x)), change(x))}, given, seconds=0.01)
    assert seen == {state(given)}


def test_no_output_is_kept_while_another_function_runs():
    outputs, alive = [], set()

    def first(x):
        outputs[:] = [weakref.ref(y := x + 1)]
        return y

    timeit({"a": first, "b": lambda x: alive.add(outputs[0]() is not None)}, Input(3), seconds=0.02)
    assert alive == {False}


@pytest.mark.filterwarnings("ignore:torch's 2 threads")
def test_the_backward_pass_is_timed_on_request():
    net, threads = torch.nn.Linear(3, 3), set()
    net.weight.register_hook(lambda gradient: threads.add(torch.get_num_threads()))
    times = timeit({"net": net}, torch.randn(2, 3), backward=True, threads=2, seconds=0.01)
    assert times.backward_seconds["net"] > 0
    assert (threads, net.weight.grad) == ({2}, None)


def test_threads_that_wait_for_cores_get_a_warning(monkeypatch):
    assert clocks.waited_for_cores() > 0
    monkeypatch.setattr("benchsys.measure.crowding.waited_for_cores", time.perf_counter)
    with pytest.warns(UserWarning, match="2 threads had to wait") as caught:
        timeit({"a": int}, threads=2, seconds=0.01)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        timeit({"a": int}, threads=1, seconds=0.01)


def test_a_function_that_changes_a_setting_is_named():
    with pytest.warns(UserWarning, match="'b' changes torch's settings"):
        timeit({"a": int, "b": lambda: torch.set_default_dtype(torch.float64)}, seconds=0.01)


@pytest.mark.parametrize(
    ("functions", "options", "message"),
    [
        (torch.neg, {}, "a dict of functions"),
        ({}, {}, "a dict of functions"),
        ({"a": lambda x: (y for y in x)}, {}, "'a' returns a generator"),
        ({"a": asyncio.sleep}, {}, "'a' returns a coroutine"),
        ({"a": 3}, {}, "something to call"),
        ({"a": torch.neg}, {"baseline": "b"}, "none of 'a'"),
        ({"a": torch.neg}, {"seconds": float("nan")}, "a positive number"),
        ({"a": torch.neg}, {"backward": True}, "no output of 'a' has a gradient"),
        ({"a": lambda x, threads=1: x}, {"threads": 1}, "both an option"),
    ],
)
def test_a_wrong_use_is_named(functions, options, message):
    with pytest.raises(BenchsysError, match=message):
        timeit(functions, torch.ones(2), **options)
