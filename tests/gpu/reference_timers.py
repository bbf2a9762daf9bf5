"""Prints, as JSON, what the timer that the argument names makes of each timed kernel."""

import functools
import json
import os
import statistics
import sys
from unittest import mock

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from benchsys.devices.registry import DEVICES
from gpu.device import DEVICE, REHEARSAL
from gpu.kernels import TIMED

_CALLS = 50
_FLUSH_BYTES = 256 << 20  # as in do_bench


def do_bench(call, graph):
    if REHEARSAL:
        return profiler(call, graph)["seconds"]
    from triton import testing

    bench = testing.do_bench_cudagraph if graph else testing.do_bench
    return bench(call, return_mode="median") / 1e3


def profiler(call, graph):
    """Medians over the calls. A graph has the kernels of the eager call, which is profiled."""
    calls = [known_kernels(call)] if REHEARSAL else profiled_kernels(call, DEVICE, _FLUSH_BYTES)
    figures = {
        "seconds": lambda kernels: sum(end - start for start, end in kernels),
        "longest": lambda kernels: max(end - start for start, end in kernels),
        "span": lambda kernels: kernels[-1][1] - kernels[0][0],
        "kernels": len,
    }
    return {name: statistics.median(map(figure, calls)) for name, figure in figures.items()}


def profiled_kernels(call, device, flush_bytes):
    """For each call, the start and end of its kernels in seconds. Each meets a cold cache."""
    filler = torch.empty(flush_bytes, dtype=torch.uint8, device=device)

    def run(count):
        for _ in range(count):
            filler.fill_(1)
            call()
        torch.get_device_module(device).synchronize()

    run(20 * _CALLS)  # the card raises its clocks under load
    with profile(activities=[getattr(ProfilerActivity, device.upper())]) as trace:
        run(_CALLS)
    events = (e for e in trace.events() if e.device_type == getattr(DeviceType, device.upper()))
    calls = [[]]
    for event in sorted(events, key=lambda event: event.time_range.start):
        if "fill" in event.name.lower():
            calls.append([])
        else:
            calls[-1].append((event.time_range.start / 1e6, event.time_range.end / 1e6))
    return [kernels for kernels in calls[1:] if kernels]


def known_kernels(call):
    """The stand-in has no profiler, but is told what each launch costs."""
    from stand_in_runtime import context

    with mock.patch.object(context(), "launch") as launch:
        call()
    kernels, now = [], 0.0
    for launched in launch.call_args_list:
        kernels.append((now, now := now + launched.args[0]))
    return kernels


def main(timer):
    device, found = DEVICES[DEVICE], {}
    os.environ.update(device.environment(device.cards()[0].id))
    device.prepare(tf32=False)
    for name, stock in TIMED.items():
        inputs = [torch.randn(size).to(DEVICE, getattr(torch, stock.dtype)) for size in stock.sizes]
        found[name] = timer(functools.partial(stock.call, *inputs), stock.graph)
        print(name, found[name], file=sys.stderr, flush=True)
    print(json.dumps(found))


if __name__ == "__main__":
    main({"do_bench": do_bench, "profiler": profiler}[sys.argv[1]])
