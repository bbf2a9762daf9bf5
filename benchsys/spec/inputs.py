"""The description of one tensor that a kernel takes."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchsys.errors import UsageError

FLOAT_DTYPES = ("float32", "bfloat16", "float16", "float64")
INTEGER_DTYPES = ("int64", "int32", "int16", "int8", "uint8")


def dtype_name(dtype: object, allowed: Sequence[str]) -> str:
    """The name of a dtype given as a string or as a `torch.dtype`."""
    name = str(dtype).removeprefix("torch.")
    if name not in allowed:
        raise UsageError(f"unknown dtype {name!r}: choose from {', '.join(allowed)}")
    return name


@dataclass(frozen=True, init=False)
class Input:
    """A tensor of the given shape, which benchsys fills with many kinds of values.

    grad: check and time the gradient with respect to it.
    dtype: keep this dtype whatever the case's is.
    update: add its gradient to it in place, then check a second forward pass.
    At most one of these restricts its values:
    positive: above zero. range: within (low, high), ends included. indices: integers from 0 to
    `indices - 1`. mask: booleans. values: exactly these, as a tensor or nested lists.
    """

    shape: tuple[int, ...]
    grad: bool
    dtype: str | None
    update: bool
    positive: bool
    range: tuple[float, float] | None
    indices: int | None
    mask: bool
    values: Any

    def __init__(
        self,
        *shape: int,
        grad: bool = False,
        dtype: object = None,
        update: bool = False,
        positive: bool = False,
        range: tuple[float, float] | None = None,
        indices: int | None = None,
        mask: bool = False,
        values: Any = None,
    ) -> None:
        if sum([positive, range is not None, indices is not None, mask, values is not None]) > 1:
            raise UsageError("an Input takes only one of positive, range, indices, mask and values")
        if range is not None and not -math.inf < range[0] < range[1] < math.inf:
            raise UsageError(f"an Input's range must be finite, with low below high: got {range}")
        if indices is not None and indices < 1:
            raise UsageError(f"an Input's indices must be at least 1: got {indices}")
        if dtype is None and (mask or indices is not None):
            dtype = "bool" if mask else "int64"
        if dtype is not None:
            dtype = dtype_name(dtype, (*FLOAT_DTYPES, *INTEGER_DTYPES, "bool"))
        if grad and dtype not in (None, *FLOAT_DTYPES):
            raise UsageError(f"an Input of {dtype} has no gradient")
        if update and not grad:
            raise UsageError("an Input with update=True needs grad=True")
        vars(self).update(
            shape=_sizes(shape),
            grad=grad,
            dtype=dtype,
            update=update,
            positive=positive,
            range=range,
            indices=indices,
            mask=mask,
            values=values,
        )

    def resized(self, *shape: int) -> "Input":
        return Input(*shape, **{key: value for key, value in vars(self).items() if key != "shape"})

    def with_grad(self, grad: bool) -> "Input":
        options: dict[str, Any] = vars(self) | {"grad": grad, "update": self.update and grad}
        return Input(*options.pop("shape"), **options)


def _sizes(shape: Sequence[Any]) -> tuple[int, ...]:
    if len(shape) == 1 and isinstance(shape[0], Sequence):  # Input((2, 3)), as torch allows
        shape = shape[0]
    if not all(hasattr(size, "__index__") and size >= 0 for size in shape):
        raise UsageError(f"an Input's sizes must be whole numbers, 0 or more: got {tuple(shape)}")
    return tuple(map(operator.index, shape))
