"""What a child does to measure a device's bandwidth and its arithmetic peaks."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys.devices.registry import DEVICES
from benchsys.measure.clocks import Call
from benchsys.spec.roofline import Bandwidth, Limits
from benchsys.worker.calls import CaseSetup
from benchsys.worker.serving import announce

_FIRST_SIDE = 128
_LONG_SECONDS = 0.002  # a product this long has reached its speed
_BLOCK_SECONDS, _MOST_CALLS = 0.0005, 64
_SECONDS_PER_FIGURE, _LEAST_TRIES, _MOST_TRIES = 0.03, 4, 20


class LimitService:
    """Each figure is the best of several ways and tries, since a disturbance only lowers one."""

    def __init__(self, device: str, threads: int) -> None:
        announce("while the hardware's limits were measured")
        torch.set_num_threads(threads)
        self._device = DEVICES[device]
        self._device.prepare(False)
        self._arrangement = self._device.arrange_memory(0)
        self._clock = self._device.clock(lambda: self._device.allocate(1).zero_)

    def measure(self, dtypes: Sequence[str], sizes: Sequence[int]) -> Limits:
        bandwidths = {size: self._bandwidth(size) for size in sizes}
        return Limits({dtype: self._peak(dtype) for dtype in dtypes}, bandwidths)

    def _bandwidth(self, size: int) -> Bandwidth:
        x = self._device.allocate(size).view(torch.float32).fill_(1.0)
        source, target = x.chunk(2)
        read = self._fastest([x.sum, lambda: torch.dot(source, target)])
        write = self._fastest([x.zero_, lambda: x.fill_(1.0)])
        copy = self._fastest([lambda: target.copy_(source), lambda: torch.neg(source, out=target)])
        return Bandwidth(size / read, size / write, size / copy, 2 * size / self._fastest([x.neg_]))

    def _peak(self, dtype: str) -> float:
        """The matrices grow until a product is long, which an emulated one is at once."""
        self._device.prepare(dtype == "tf32")
        side, best = min(_FIRST_SIDE, self._device.largest_product), 0.0
        while ways := list(self._products(dtype, side)):
            flops = 2 * side**3
            last = flops > best * _LONG_SECONDS > 0 or side >= self._device.largest_product
            best = max(best, flops / self._fastest(ways))
            if last:
                break
            side *= 2
        self._device.prepare(False)
        return best

    def _products(self, dtype: str, side: int) -> Iterator[Call]:
        """Those that the device has. A convolution uses another library, which may be faster."""
        a, b = torch.randn(2, side, side, device=self._device.name)
        ways: list[Call]
        if dtype == "int8":
            ways = [functools.partial(torch._int_mm, *_cast(32 * a, 32 * b.T, dtype))]
        elif dtype == "float8":
            scaled = functools.partial(torch._scaled_mm, out_dtype=torch.bfloat16)
            one = a.new_ones(())
            ways = [functools.partial(scaled, *_cast(a, b.T, "float8_e4m3fn"), one, one)]
        else:
            a, b = _cast(a, b, "float32" if dtype == "tf32" else dtype)
            image = a.view(16, side // 16, 1, side).permute(0, 3, 1, 2)
            ways = [lambda: F.linear(a, b), lambda: F.conv2d(image, b[..., None, None])]
        for way in ways:
            with contextlib.suppress(RuntimeError):
                way()
                yield way

    def _fastest(self, ways: Sequence[Call]) -> float:
        """Seconds a call. The ways take turns, so that a disturbance cannot last through one."""
        times = [self._clock.block(way, 1)[0] for way in ways]
        best = min(times)
        close = [way for way, seconds in zip(ways, times, strict=True) if seconds < 10 * best]
        calls = min(math.ceil(_BLOCK_SECONDS / best), _MOST_CALLS)
        if self._device.asynchronous:  # each call has its own events, and its own flush
            calls = 1
        affordable = int(_SECONDS_PER_FIGURE / (calls * best * len(close)))
        for _ in range(min(_MOST_TRIES, max(affordable, _LEAST_TRIES))):
            best = min(best, *(self._clock.block(way, calls)[0] for way in close))
        return best


def _cast(a: Tensor, b: Tensor, dtype: str) -> tuple[Tensor, Tensor]:
    return a.to(getattr(torch, dtype)), b.to(getattr(torch, dtype))


def on_card(setup: CaseSetup) -> LimitService:
    """In the child that holds the card for this case, which spares starting another context."""
    return LimitService(setup.case.device, setup.case.threads)
