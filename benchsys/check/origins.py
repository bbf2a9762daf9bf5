"""Where the values in each storage came from, during one noisy run of the oracle."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from benchsys.check.promotion import tensors_in


@dataclass(frozen=True, slots=True)
class Shift:
    """The m of x − m, which a softmax goes on to exponentiate and to normalise."""

    size: Tensor
    shape: torch.Size
    exponentiated: bool = False


@dataclass(frozen=True, slots=True)
class Origin:
    derived: bool = False
    """It depends on an input, and so is no constant."""
    noisy: bool = False
    """Rounding has reached it."""
    terms: float = 0.0
    """If it holds sums, how many terms the longest has."""
    shift: Shift | None = None


class Origins:
    """Views share their storage's origin. Each result overwrites that of a reused address."""

    def __init__(self) -> None:
        self._origins: dict[int, Origin] = {}

    def __getitem__(self, tensor: Tensor) -> Origin:
        if not tensor.numel():
            return Origin(derived=True)
        return self._origins.get(tensor.untyped_storage().data_ptr()) or Origin()

    def __setitem__(self, tensor: Tensor, origin: Origin) -> None:
        self._origins[tensor.untyped_storage().data_ptr()] = origin

    def joined(self, operands: Any) -> Origin:
        origins = [self[tensor] for tensor in tensors_in(operands)]
        return Origin(
            derived=any(origin.derived for origin in origins),
            noisy=any(origin.noisy for origin in origins),
            terms=max((origin.terms for origin in origins), default=0.0),
            shift=origins[0].shift if origins else None,
        )


def shift_after(name: str, args: list[Any], before: Shift | None, y: Tensor) -> Shift | None:
    if name == "sub" and isinstance(args[1], Tensor):
        return Shift(args[1].abs().double().nan_to_num_(0.0, 0.0, 0.0), y.shape)
    if name == "exp" and before and before.shape == y.shape:
        return replace(before, exponentiated=True)
    return None
