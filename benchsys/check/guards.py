"""Guards against kernels that compute well and behave badly."""

import contextlib
import ctypes
import os
import resource
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from benchsys.check.layouts import FAR_REACH, layout_for, own_layout
from benchsys.check.state import same_values
from benchsys.devices.device import Device

_BAND_BYTES = 512  # a multiple of every alignment that a kernel may count on
_FILL = 0xFF  # NaN in every floating-point dtype
_NEIGHBOUR = 0x4B
"""Finite in every dtype. Beside a slice lies real data, which a kernel may multiply by zero."""
_M_PERTURB = -6
_SPARE_BYTES = 3 << 30


class BrokenRuleError(Exception):
    """The implementation broke a rule of behaviour."""


class NoGradientError(BrokenRuleError):
    """It has no backward pass."""


class StrayWriteError(BrokenRuleError):
    """It wrote outside its tensors, and so may have damaged anything else in its process."""


@contextlib.contextmanager
def poisoned_heap() -> Iterator[None]:
    """Make memory that was allocated and never written read as NaN.

    glibc fills new blocks with the complement of the low byte, if the value is not zero.
    """
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_PERTURB, 0x100 | (_FILL ^ 0xFF))
    try:
        yield
    finally:
        libc.mallopt(_M_PERTURB, 0)


@contextlib.contextmanager
def little_memory() -> Iterator[None]:
    """Refuse a copy of the gigabytes between distant rows, which would end the process."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    pages = os.open("/proc/self/statm", os.O_RDONLY)
    mapped = int(os.read(pages, 64).split()[0]) * resource.getpagesize()
    os.close(pages)
    if limits[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (mapped + _SPARE_BYTES, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def _same_bytes(first: Tensor, second: Tensor) -> bool:
    """Eight at a time, which is as many times faster."""
    end = len(first) // 8 * 8
    if not end or first.storage_offset() % 8 or second.storage_offset() % 8:
        return torch.equal(first, second)
    words = first[:end].view(torch.int64), second[:end].view(torch.int64)
    return torch.equal(*words) and torch.equal(first[end:], second[end:])


def gap_byte(layout: str) -> int:
    return _NEIGHBOUR if layout == "sliced" else _FILL


class Buffer:
    """A tensor between two bands of NaN, with the gaps of its layout filled too."""

    def __init__(
        self,
        values: Tensor,
        device: Device,
        layout: str = "contiguous",
        position: int = 0,
        like: Tensor | None = None,
    ) -> None:
        """It has the strides of `like`, if that is given."""
        strides, start, size = (
            layout_for(values, layout, position) if like is None else own_layout(like)
        )
        self._device, self._far = device, start == FAR_REACH
        self._dense = size == values.numel() and all(strides)
        nbytes = size * values.itemsize + 2 * _BAND_BYTES
        self._raw = device.reserve(nbytes) if self._far else device.allocate(nbytes)
        self._gap = gap_byte(layout)
        if not (self._dense or self._far):
            self._raw.fill_(self._gap)
        for band in self._bands():
            band.fill_(_FILL)
        self._place = values.shape, strides, _BAND_BYTES // values.itemsize + start
        self.tensor = self._raw.view(values.dtype).as_strided(*self._place).detach()
        self.fill(values)

    def fill(self, values: Tensor) -> None:
        first = tuple(slice(None if stride else 1) for stride in self._place[1])
        if not self.tensor.is_leaf:  # it is state, and was given values that have a gradient
            self.tensor = self.tensor.detach()
        with torch.no_grad():
            self.tensor[first].copy_(values[first])
        alike = self._dense and self.tensor.is_contiguous() and values.is_contiguous()
        if alike and values.numel() > 1 and self._device.holds(values):  # spares a large copy
            self._before = values.detach().view(-1).view(torch.uint8)
        else:
            self._before = self._contents().clone()

    def _contents(self) -> Tensor:
        if self._far:
            return self.tensor.detach().contiguous().view(-1).view(torch.uint8)
        return self._raw[_BAND_BYTES:-_BAND_BYTES]

    def _bands(self) -> tuple[Tensor, Tensor]:
        return self._raw[:_BAND_BYTES], self._raw[-_BAND_BYTES:]

    def verify(self, name: str) -> bool:
        """Raises if anything around the tensor has changed, and returns whether it has itself."""
        for band, where in zip(self._bands(), ("before", "past"), strict=True):
            if not (band == _FILL).all():
                raise StrayWriteError(f"it wrote {where} {name}")
        if _same_bytes(self._contents(), self._before):
            return False
        if not (self._dense or self._far):
            gaps, (shape, strides, start) = self._raw.clone(), self._place
            width = self.tensor.itemsize
            place = (*shape, width), (*(s * width for s in strides), 1), start * width
            gaps.as_strided(*place).fill_(self._gap)
            if not (gaps[_BAND_BYTES:-_BAND_BYTES] == self._gap).all():
                raise StrayWriteError(f"it wrote between the elements of {name}")
        return True


class EarlierOutputs:
    """Outputs that a caller still holds, and that later calls must leave alone."""

    def __init__(self, outputs: Mapping[str, Tensor], inputs: Sequence[Tensor]) -> None:
        theirs = {x.untyped_storage().data_ptr() for x in inputs}
        self._held = {
            name: (y, y.clone())
            for name, y in outputs.items()
            if y.untyped_storage().data_ptr() not in theirs  # a view follows its input
        }

    def verify(self) -> None:
        for name, (y, before) in self._held.items():
            if not same_values(y, before):
                raise StrayWriteError(
                    f"it overwrote the {name} of an earlier call (reuses_output=True allows that)"
                )
