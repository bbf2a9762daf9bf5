"""Guards against kernels that compute well and behave badly."""

import contextlib
import ctypes
import math
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from benchsys.devices.device import Device

_BAND_BYTES = 512  # a multiple of every alignment that a kernel may count on
_FILL = 0xFF  # NaN in every floating-point dtype
_M_PERTURB = -6


class BrokenRuleError(Exception):
    """The implementation broke a rule of behaviour."""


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


def _strides(shape: Sequence[int], layout: str) -> list[int]:
    if layout == "transposed":
        return [math.prod(shape[:axis]) for axis in range(len(shape))]
    gap = 2 if layout == "strided" else 1
    return [gap * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _same_bytes(first: Tensor, second: Tensor) -> bool:
    """Eight at a time, which is as many times faster."""
    end = len(first) // 8 * 8
    if not end or first.storage_offset() % 8 or second.storage_offset() % 8:
        return torch.equal(first, second)
    words = first[:end].view(torch.int64), second[:end].view(torch.int64)
    return torch.equal(*words) and torch.equal(first[end:], second[end:])


class Buffer:
    """An input between two bands of NaN: contiguous, transposed, or with NaN in its gaps."""

    def __init__(self, values: Tensor, device: Device, layout: str = "contiguous") -> None:
        size = values.nbytes * (2 if layout == "strided" else 1) + 2 * _BAND_BYTES
        self._raw, self._layout, self._device = device.allocate(size), layout, device
        for part in (self._raw,) if layout == "strided" else self._bands():
            part.fill_(_FILL)
        strides, start = _strides(values.shape, layout), _BAND_BYTES // values.itemsize
        self.tensor = self._raw.view(values.dtype).as_strided(values.shape, strides, start).detach()
        self.fill(values)

    def fill(self, values: Tensor) -> None:
        with torch.no_grad():
            self.tensor.copy_(values)
        alike = self._layout == "contiguous" and values.is_contiguous()
        if alike and values.numel() > 1 and self._device.holds(values):  # spares a large copy
            self._before = values.detach().view(-1).view(torch.uint8)
        else:
            self._before = self._raw[_BAND_BYTES:-_BAND_BYTES].clone()

    def _bands(self) -> tuple[Tensor, Tensor]:
        return self._raw[:_BAND_BYTES], self._raw[-_BAND_BYTES:]

    def verify(self, name: str, in_place: bool) -> None:
        for band, where in zip(self._bands(), ("before", "past"), strict=True):
            if not (band == _FILL).all():
                raise StrayWriteError(f"it wrote {where} its input {name}")
        if not in_place and not _same_bytes(self._raw[_BAND_BYTES:-_BAND_BYTES], self._before):
            raise BrokenRuleError(f"it changed its input {name} (in_place=True allows that)")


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
            if not (torch.equal(y, before) or ((y == before) | (before != before)).all()):
                raise StrayWriteError(
                    f"it overwrote the {name} of an earlier call (reuses_output=True allows that)"
                )
