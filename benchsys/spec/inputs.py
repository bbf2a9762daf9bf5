"""The description of one tensor that a kernel takes."""

import copy
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from benchsys.errors import UsageError

FLOAT_DTYPES = ("float32", "bfloat16", "float16", "float64")
FLOAT8_DTYPES = ("float8_e4m3fn", "float8_e5m2")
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
    `indices - 1`. mask: booleans. values: exactly these, as a tensor or nested lists, whose
    integers and booleans stay what they are. make: a function that draws them; see docs/inputs.md.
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
    make: Callable[..., Any] | None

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
        make: Callable[..., Any] | None = None,
    ) -> None:
        if sum([positive, mask, *(x is not None for x in (range, indices, values, make))]) > 1:
            raise UsageError(
                "an Input takes only one of positive, range, indices, mask, values and make"
            )
        if make is not None and not callable(make):
            raise UsageError(f"an Input's make must be a function: got a {type(make).__name__}")
        if values is not None and dtype is None and not grad:
            own = _own_dtype(values)
            dtype = own if own == "bool" or hasattr(values, "dtype") else None
        if values is not None and not shape:
            shape = _own_shape(values)
        if range is not None and not -math.inf < range[0] < range[1] < math.inf:
            raise UsageError(f"an Input's range must be finite, with low below high: got {range}")
        if indices is not None and indices < 1:
            raise UsageError(f"an Input's indices must be at least 1: got {indices}")
        if dtype is None and (mask or indices is not None):
            dtype = "bool" if mask else "int64"
        if dtype is not None:
            dtype = dtype_name(dtype, (*FLOAT_DTYPES, *FLOAT8_DTYPES, *INTEGER_DTYPES, "bool"))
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
            make=make,
        )

    def resized(self, *shape: int) -> "Input":
        return Input(*shape, **{key: value for key, value in vars(self).items() if key != "shape"})

    def replaced(self, **changes: Any) -> "Input":
        options = vars(self) | changes
        return Input(options.pop("shape"), **options)

    def with_grad(self, grad: bool) -> "Input":
        """It keeps its dtype, even if its values are written as integers."""
        changed = copy.copy(self)
        vars(changed).update(grad=grad, update=self.update and grad)
        return changed


def with_integers(inputs: Sequence[Input]) -> tuple[Input, ...]:
    """Lists of Python's integers become int64, unless the case's dtype would then have no input."""
    listed = [not (i.dtype or i.grad) and _own_dtype(i.values) == "int64" for i in inputs]
    others = (item for item, whole in zip(inputs, listed, strict=True) if not whole)
    if not any(item.dtype in (None, *FLOAT_DTYPES, *FLOAT8_DTYPES) for item in others):
        return tuple(inputs)
    pairs = zip(inputs, listed, strict=True)
    return tuple(item.replaced(dtype="int64") if whole else item for item, whole in pairs)


def _own_dtype(values: Any) -> str | None:
    """None for floating-point values of 16 bits or more, which take the case's dtype."""
    if hasattr(values, "dtype"):
        name = str(values.dtype).removeprefix("torch.")
        return name if name in (*FLOAT8_DTYPES, *INTEGER_DTYPES, "bool") else None
    if isinstance(values, Sequence) and not isinstance(values, str):
        found = set(map(_own_dtype, values))
        return None if None in found or not found else "int64" if len(found) > 1 else found.pop()
    return {bool: "bool", int: "int64"}.get(type(values))


def _own_shape(values: Any) -> tuple[int, ...]:
    if isinstance(values, Sequence) and not isinstance(values, str):
        return (len(values), *(_own_shape(values[0]) if values else ()))
    return tuple(getattr(values, "shape", ()))


def _sizes(shape: Sequence[Any]) -> tuple[int, ...]:
    if len(shape) == 1 and isinstance(shape[0], Sequence):  # Input((2, 3)), as torch allows
        shape = shape[0]
    if not all(hasattr(size, "__index__") and size >= 0 for size in shape):
        raise UsageError(f"an Input's sizes must be whole numbers, 0 or more: got {tuple(shape)}")
    return tuple(map(operator.index, shape))
