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


class Buffer:
    """An input between two bands of NaN: contiguous, transposed, or with NaN in its gaps."""

    def __init__(self, values: Tensor, device: Device, layout: str = "contiguous") -> None:
        size = values.nbytes * (2 if layout == "strided" else 1) + 2 * _BAND_BYTES
        self._raw = device.allocate(size).fill_(_FILL)
        strides, start = _strides(values.shape, layout), _BAND_BYTES // values.itemsize
        self.tensor = self._raw.view(values.dtype).as_strided(values.shape, strides, start).detach()
        self.fill(values)

    def fill(self, values: Tensor) -> None:
        with torch.no_grad():
            self.tensor.copy_(values)
        self._before = self._raw.clone()

    def verify(self, name: str, in_place: bool) -> None:
        for band, where in ((slice(_BAND_BYTES), "before"), (slice(-_BAND_BYTES, None), "past")):
            if not torch.equal(self._raw[band], self._before[band]):
                raise BrokenRuleError(f"it wrote {where} its input {name}")
        if not in_place and not torch.equal(self._raw, self._before):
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
            if not ((y == before) | (before != before)).all():
                raise BrokenRuleError(
                    f"it overwrote the {name} of an earlier call (reuses_output=True allows that)"
                )
