"""Recording torch's operators. Its own Python tracer, which is slow, is left off."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.autograd.profiler import profile
from torch.profiler import supported_activities

from benchsys.measure.profile import Span


@contextlib.contextmanager
def recording(
    device: str | None = None, kernels: Callable[[Sequence[Any]], list[Span]] = lambda events: []
) -> Iterator[list[Span]]:
    """The list is filled at the end. `kernels` finds those of `device` among kineto's events."""
    recorded = device and device.upper() in {kind.name for kind in supported_activities()}
    spans: list[Span] = []
    with profile(use_kineto=True, record_shapes=True, use_device=device if recorded else None) as p:
        yield spans
    events, host = p.kineto_results.events(), torch._C._autograd.DeviceType.CPU
    spans += [
        Span(e.name(), e.start_ns(), e.end_ns(), e.shapes(), e.dtypes(), e.sequence_nr())
        for e in events
        if e.device_type() == host
    ]
    spans += kernels(events)
