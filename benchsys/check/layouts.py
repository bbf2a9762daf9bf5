"""The ways in which callers lay a tensor out in memory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

DESCRIPTIONS = {
    "transposed": "transposed",
    "strided": "strided",
    "sliced": "sliced from larger tensors",
    "offset": "at an offset of one element",
    "swapped": "with two outer axes swapped",
    "channels_last": "with channels last",
    "mixed": "transposed in every other tensor",
    "broadcast": "broadcast",
    "far": "with rows more than 2^31 elements apart",
}
FAR_REACH = 1 << 31
"""An offset that wraps in 32 bits lands at most this many elements before the tensor."""
_ALIGNED = 64
_MOST_FAR_ROWS = 1 << 14  # each takes a page


class Layout(NamedTuple):
    """In elements."""

    strides: tuple[int, ...]
    start: int
    size: int
    """Of the memory that it lies in."""


def layout_of(shape: Sequence[int], name: str, position: int = 0) -> Layout:
    """`position` is the tensor's among those of a call. Any other name gives the contiguous one."""
    rank, order, sizes = len(shape), list(range(len(shape))), list(shape)
    if not math.prod(shape):
        name = "contiguous"
    if name == "transposed" or (name == "mixed" and position % 2):
        order.reverse()
    elif name == "swapped" and rank > 2:  # as [batch, tokens, heads, width] is for attention
        order[-3], order[-2] = order[-2], order[-3]
    elif name == "channels_last" and rank > 3:
        order.append(order.pop(1))
    elif name == "sliced" and rank > 1:  # no two tensors of a call get the same strides
        sizes[1:] = [size + (size > 1) for size in shape[1:]]
        sizes[-1] = shape[-1] + min(8, shape[-1]) * (1 + position % 4)
    strides, size = [0] * rank, 2 if name == "strided" else 1
    for axis in reversed(order):
        strides[axis], size = size, size * sizes[axis]
    if name == "offset":
        return Layout(tuple(strides), 1, size + 1)
    outer = outer_axis(shape)
    if name == "far" and outer < rank - 1 and shape[outer] <= _MOST_FAR_ROWS:
        # The stride itself fits 32 bits if it can, and the last offset then overflows unsigned too.
        reach = FAR_REACH * (2 if shape[outer] > 3 else 1)
        strides[outer] = max(-(-reach // (shape[outer] - 1) // 64) * 64, strides[outer])
        return Layout(tuple(strides), FAR_REACH, FAR_REACH + strides[outer] * shape[outer])
    return Layout(tuple(strides), 0, size)


def layout_for(values: Tensor, name: str, position: int) -> Layout:
    """The layout "broadcast" keeps those strides of the values that are 0."""
    layout = layout_of(values.shape, name, position)
    if name != "broadcast":
        return layout
    pairs = zip(layout.strides, values.stride(), strict=True)
    return layout._replace(strides=tuple(ours * bool(theirs) for ours, theirs in pairs))


def own_layout(x: Tensor) -> Layout:
    """Of its offset, only what decides its alignment is kept."""
    if not x.numel():
        return layout_of(x.shape, "contiguous")
    start = int(x.storage_offset()) % _ALIGNED
    reach = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return Layout(x.stride(), start, start + reach + 1)


def overlaps(x: Tensor) -> bool:
    """Whether some of its elements may share their memory, as after `expand` or `unfold`."""
    reach = 0
    for stride, size in sorted(zip(x.stride(), x.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += (size - 1) * stride
    return False


def outer_axis(shape: Sequence[int]) -> int:
    """The first of more than one element; past the last axis if there is none."""
    return next((axis for axis, size in enumerate(shape) if size > 1), len(shape))


def distinct(shapes: Sequence[Sequence[int]]) -> list[str]:
    """The layouts that differ, for these tensors, from contiguous ones and from one another."""

    def placed(name: str) -> tuple[object, ...]:
        layouts = (layout_of(shape, name, position) for position, shape in enumerate(shapes))
        return tuple(
            (layout.start, *(s for s, size in zip(layout.strides, shape, strict=True) if size > 1))
            for layout, shape in zip(layouts, shapes, strict=True)
        )

    found = {placed("contiguous"): "contiguous"}
    for name in DESCRIPTIONS:
        found.setdefault(placed(name), name)
    return list(found.values())[1:]
