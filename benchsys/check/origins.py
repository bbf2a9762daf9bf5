"""Where the values in each storage came from, during one noisy run of the oracle."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage


class Shift(NamedTuple):
    """The m of x − m, which a softmax goes on to exponentiate and to normalise."""

    size: Tensor
    shape: torch.Size
    exponentiated: bool = False


class Origin(NamedTuple):
    derived: bool = False
    """It depends on an input, and so is no constant."""
    noisy: bool = False
    """Rounding has reached it."""
    terms: float = 0.0
    """If it holds sums, how many terms the longest has."""
    shift: Shift | None = None


CONSTANT, INPUT = Origin(), Origin(derived=True)


class Origins:
    """Views share their storage's origin, which ends with the storage.

    An address would not do as the key: a constant would inherit from whatever lay there before.
    torch keeps a storage's Python object for as long as any tensor uses the storage.
    """

    def __init__(self) -> None:
        self._origins: WeakKeyDictionary[UntypedStorage, Origin] = WeakKeyDictionary()

    def __getitem__(self, tensor: Tensor) -> Origin:
        return self._origins.get(tensor.untyped_storage(), CONSTANT) if tensor.numel() else INPUT

    def __setitem__(self, tensor: Tensor, origin: Origin) -> None:
        self._origins[tensor.untyped_storage()] = origin

    def joined(self, operands: list[Tensor]) -> Origin:
        joined = self[operands[0]] if operands else CONSTANT
        for tensor in operands[1:]:
            other = self[tensor]
            joined = Origin(
                joined.derived or other.derived,
                joined.noisy or other.noisy,
                max(joined.terms, other.terms),
                joined.shift,
            )
        return joined


def shift_after(name: str, args: list[Any], before: Shift | None, y: Tensor) -> Shift | None:
    if name == "sub" and isinstance(args[1], Tensor):
        return Shift(args[1].abs().double().nan_to_num_(0.0, 0.0, 0.0), y.shape)
    if name == "exp" and before and before.shape == y.shape:
        return before._replace(exponentiated=True)
    return None
