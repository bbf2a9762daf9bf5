"""The dtype that each value would have if the oracle ran as it is written, and not in float64."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchsys.check.operators import Facts

_ROUNDOFF = {
    dtype: torch.finfo(dtype).eps / 2
    for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.float64)
}
_REAL = {dtype: dtype for dtype in _ROUNDOFF}
_REAL |= {torch.complex64: torch.float32, torch.complex32: torch.float16}
_WIDE = (torch.float64, torch.complex128)


class Written(NamedTuple):
    """One call of an operator, as the oracle wrote it."""

    dtype: torch.dtype | None = None
    """That of its arithmetic. None if nothing says so, as for a constant that is in float64."""
    narrows: bool = False
    """Whether it converts values to that dtype from one that holds others."""
    backward: bool = False

    @property
    def roundoff(self) -> float:
        return _ROUNDOFF[self.dtype] if self.dtype else 0.0


BACKWARD = Written(backward=True)


def dtype_of(tensor: Tensor) -> torch.dtype | None:
    dtype = tensor.dtype
    if dtype not in _WIDE:
        return _REAL.get(dtype)
    strided = tensor.layout is torch.strided
    return getattr(tensor.untyped_storage(), "written_dtype", None) if strided else None


def mark(tensor: Tensor, dtype: torch.dtype | None) -> None:
    """The mark is on the storage, so that views share it and it lasts as long as the values."""
    if dtype and tensor.dtype in _WIDE and tensor.layout is torch.strided:
        tensor.untyped_storage().written_dtype = dtype  # type: ignore[attr-defined]


def coarsest(*dtypes: torch.dtype | None) -> torch.dtype | None:
    return max(filter(None, dtypes), key=_ROUNDOFF.__getitem__, default=None)


def as_written(
    known: Facts, operands: list[Tensor], asked: Any, float64: torch.dtype | None
) -> Written:
    """`asked` is the operator's `dtype` argument, and `float64` what float64 stands for there."""
    dtypes = list(map(dtype_of, operands))
    asked = float64 if asked in _WIDE else _REAL.get(asked)
    if known.name == "copy" and len(operands) > 1:
        return _conversion(operands[1], dtypes[1], dtypes[0])
    if asked and known.name == "_to_copy":
        return _conversion(operands[0], dtypes[0], asked)
    if asked or (known.mutable and dtypes and dtypes[0]):
        return Written(asked or dtypes[0])
    found = set(filter(None, dtypes))
    if len(found) < 2 or not known.pointwise:  # torch would refuse most such mixtures
        return Written(coarsest(*found))
    ranked = {dtype for x, dtype in zip(operands, dtypes, strict=True) if dtype and x.dim()}
    first, *others = ranked or found
    for other in others:
        first = torch.promote_types(first, other)
    return Written(first)


def _conversion(source: Tensor, before: torch.dtype | None, after: torch.dtype | None) -> Written:
    if after is None or source.dtype is torch.bool:
        return Written(after or before)
    coarser = after.itemsize == 2 or before is torch.float64
    return Written(after, narrows=coarser and before is not after)
