"""Recording real calls: what is listed, under which name and line, and each moment only once."""

import gzip
import json
import random
import signal
import sys
import time
from types import SimpleNamespace

import pytest
import torch
from torch.autograd import DeviceType

from benchsys.devices import cuda_kernels
from benchsys.devices.cpu import CPU
from benchsys.measure.clocks import WallClock
from benchsys.measure.profile import KERNEL, PYTHON, Gaps, Portion, Span
from benchsys.measure.profile_python import Watcher
from benchsys.measure.profile_times import Recording
from benchsys.measure.profile_trace import chrome_trace
from benchsys.worker.profiler import Profiler

X = torch.ones(8, 4)


def surveyed(prepare):
    prepare()()
    profiler = Profiler(CPU, lambda mark: {"s": Portion(prepare, WallClock())}, ["s"])
    return profiler, profiler.survey({"s": 1e-3})


def operators(prepare):
    """By name: the shapes, the calls, and the text of the lines."""
    return {
        key.name: (key.detail, entry.calls, [line.code for line in entry.line_calls])
        for key, entry in surveyed(prepare)[1].takes["s"].items()
        if key.kind != PYTHON
    }


def test_operators_are_those_that_were_called_with_their_lines():
    def call():
        with torch.profiler.record_function("a label"):
            y = X.T @ X
        for _ in range(3):
            y.sort()

    assert operators(lambda: call) == {
        "aten::numpy_T": ("[8, 4]", 1, ["y = X.T @ X"]),
        "aten::matmul": ("[4, 8], [8, 4]", 1, ["y = X.T @ X"]),
        "aten::sort": ("[4, 4]", 3, ["y.sort()"]),
    }


class Sorting(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient.sort().values


def test_a_backward_node_has_the_line_of_its_forward_operator():
    def prepare():
        x = X.clone().requires_grad_()
        y = x.exp()
        z = Sorting.apply(y)
        return lambda: torch.autograd.grad(z, x, X)

    found = operators(prepare)
    assert found["aten::sort"] == ("[8, 4]", 1, ["return gradient.sort().values"])
    assert found["ExpBackward0"] == ("[8, 4]", 1, ["y = x.exp()"])
    assert not {"aten::exp", "aten::mul", "SortingBackward"} & {*found}


def test_a_custom_operator_is_listed_beside_those_that_it_calls():
    library = torch.library.Library("profiled", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    library.impl("twice", lambda x: x + x, "CPU")
    assert {*operators(lambda: lambda: torch.ops.profiled.twice(X))} == {
        "profiled::twice",
        "aten::add",
    }


@pytest.mark.parametrize("traced", [True, False])
def test_time_outside_operators_goes_to_the_function_that_spent_it(traced):
    def waits():
        time.sleep(0.003)

    handler, tracer = signal.getsignal(signal.SIGALRM), sys.gettrace()
    profiler, _ = surveyed(lambda: lambda: (X + 1, waits()))
    (entry,) = (e for key, e in profiler.take(traced)["s"].items() if key.name.endswith(".waits"))
    assert "time.sleep(0.003)" in [line.code for line in entry.line_seconds]
    assert (signal.getsignal(signal.SIGALRM), sys.gettrace()) == (handler, tracer)
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_marks_divide_a_call_among_metrics():
    def portions(mark):
        whole = Portion(lambda: lambda: (X.neg(), mark(), X.exp(), X.exp()), WallClock())
        return {"a": whole._replace(parts=slice(1)), "b": Portion(*whole[:2], slice(1, None), 2)}

    takes = Profiler(CPU, portions, "ab").survey({"a": 1, "b": 1}).takes
    found = {m: {k.name: e.calls for k, e in takes[m].items() if k.kind != PYTHON} for m in "ab"}
    assert found == {"a": {"aten::neg": 1}, "b": {"aten::exp": 1}}


def nested(rng, start, end, depth=0):
    cuts = sorted(rng.sample(range(start + 1, end), 6)) if end - start > 8 and depth < 4 else []
    for a, b in zip(cuts[::2], cuts[1::2], strict=True):
        yield Span(rng.choice(["aten::a", "aten::b", "lib::c", "a label"]), a, b)
        yield from nested(rng, a, b, depth + 1)


@pytest.mark.parametrize("seed", range(20))
def test_every_moment_is_counted_exactly_once(seed):
    rng = random.Random(seed)
    cuts = sorted(rng.sample(range(2000, 100_000), 2 * rng.randrange(4)))
    kernels = [Span("k", a, b, launched=a - 9) for a, b in zip(cuts[::2], cuts[1::2], strict=True)]
    recording = Recording([*nested(rng, 1000, 101_000), *kernels], Watcher(False, bool))
    take = recording.take([[(1000, 101_000)]], 1, detailed=True)
    assert sum(entry.seconds for entry in take.values()) == pytest.approx(1e-4)
    assert min(entry.seconds for entry in take.values()) >= 0
    assert sum(e.calls for key, e in take.items() if key.kind == KERNEL) == len(kernels)


def test_gaps_agree_with_counting():
    rng = random.Random(0)
    for _ in range(200):
        covered = [sorted(rng.choices(range(1, 40), k=2)) for _ in range(rng.randrange(6))]
        start, end = sorted(rng.choices(range(1, 40), k=2))
        free = sum(not any(a <= t < b for a, b in covered) for t in range(start, end))
        assert Gaps(map(tuple, covered)).between(start, end) == free


def test_a_trace_holds_one_call_in_chromes_format():
    _, survey = surveyed(lambda: lambda: X.sort())
    events = json.loads(gzip.decompress(survey.traces["s"]))["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert all(event["ts"] >= 0 and event["dur"] >= 0 for event in slices)
    outer = max((e for e in slices if e["name"] == "aten::sort"), key=lambda e: e["dur"])
    assert outer["args"]["inputs"] == "float32[8, 4]"
    assert "X.sort()" in outer["args"]["code"]
    assert "aten::copy_" in [event["name"] for event in slices]


def test_a_long_trace_keeps_its_longest_slices_within_the_limit():
    rng = random.Random(0)
    spans = [Span(f"aten::{rng.randbytes(40).hex()}", 9 * i, 9 * i + 5) for i in range(1, 3000)]
    recording = Recording([*spans, Span("aten::long", 30_000, 90_000)], Watcher(False, bool))
    packed = chrome_trace(recording, [(1, 100_000)], 8000)
    document = json.loads(gzip.decompress(packed))
    assert len(packed) <= 8000
    assert document["otherData"]["slices_left_out"] > 2000
    assert "aten::long" in [event["name"] for event in document["traceEvents"]]


def test_cudas_kernels_are_named_after_the_operator_that_launched_them():
    def event(name, number, start, device=DeviceType.CUDA, label=False):
        fields = {"name": name, "correlation_id": number, "start_ns": start, "end_ns": start + 5}
        fields |= {"device_type": device, "is_user_annotation": label}
        return SimpleNamespace(**{key: lambda value=value: value for key, value in fields.items()})

    events = [
        event("aten::sort", 7, 100, DeviceType.CPU),
        event("cudaLaunchKernel", 7, 102, DeviceType.CPU),
        event("cuLaunchKernel", 8, 120, DeviceType.CPU),
        event("void at::native::radixSort<float, 2>(float*)", 7, 200),
        event("triton_poi_fused_add_12", 8, 300),
        event("a label", 7, 200, label=True),
    ]
    spans = [Span("aten::sort", 100, 105, [[9]], ["float"]), *cuda_kernels.spans(events)]
    take = Recording(spans, Watcher(False, bool)).take([[(90, 130)]], 1, detailed=False)
    assert [key[1:] for key in take if key.kind == KERNEL] == [
        ("aten::sort (radixSort)", "[9]"),
        ("triton_poi_fused_add", ""),
    ]
