"""Which elements of which tensors the results of a run depend on. Those are the live ones."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

Mask = Tensor | bool
"""A boolean for each element, on the host, or one for them all."""


@dataclass(eq=False)
class Buffer:
    """Stands for a storage, so that a write through one view shows in all the others."""

    size: int
    itemsize: int
    live: Mask = False
    trained: bool = False
    """Whether a gradient flows back through it."""
    multiplied: bool = False
    """Whether it comes from a matrix product or a convolution."""
    repeats: float = 1.0
    """How often it holds each element that was copied into it, as unfolded windows do."""

    @functools.cached_property
    def positions(self) -> Tensor:
        return torch.arange(self.size, device="cpu")

    def elements(self) -> Tensor:
        if isinstance(self.live, bool):
            self.live = torch.full((self.size,), self.live, device="cpu")
        return self.live


class View(NamedTuple):
    buffer: Buffer
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int
    whole: bool
    """Whether it is taken to have each of the buffer's elements."""

    @staticmethod
    def of(tensor: Tensor, buffer: Buffer) -> "View":
        whole = tensor.numel() == buffer.size and 0 not in tensor.stride()
        if tensor.itemsize != buffer.itemsize:  # its bits are read as another dtype
            return View(buffer, tuple(tensor.shape), (0,) * tensor.dim(), 0, True)
        offset = int(tensor.storage_offset())
        return View(buffer, tuple(tensor.shape), tensor.stride(), offset, whole)

    @property
    def repeats(self) -> float:
        """Those of its buffer, times the overlap of its own windows."""
        sizes = (size for size, step in zip(self.shape, self.stride, strict=True) if step)
        return self.buffer.repeats * max(math.prod(sizes) / max(self.buffer.size, 1), 1)

    def within(self, flat: Tensor) -> Tensor:
        return flat.as_strided(self.shape, self.stride, self.offset)

    def live(self) -> Mask:
        live = self.buffer.live
        if isinstance(live, bool):
            return live
        if self.whole and not any(self.stride):
            return bool(live.any())
        own = self.within(live)
        count = int(own.count_nonzero())
        return own.clone() if 0 < count < own.numel() else count > 0

    def need(self, mask: Mask = True) -> None:
        """The mask may be larger than the view, as a result is larger than a broadcast operand."""
        if mask is False or self.buffer.live is True or 0 in self.shape:
            return
        if self.whole and (mask is True or not any(self.stride)):
            self.buffer.live = True
            return
        sizes = [size if step else 1 for size, step in zip(self.shape, self.stride, strict=True)]
        own = self._replace(shape=tuple(sizes)).within(self.buffer.elements())
        if isinstance(mask, bool):
            own.fill_(True)
            return
        while mask.dim() > own.dim():
            mask = mask.any(0)
        spread = [-n for n in range(1, mask.dim() + 1) if sizes[-n] == 1 < mask.shape[-n]]
        own.masked_fill_(mask.any(spread, keepdim=True) if spread else mask, True)

    def overwrite(self) -> None:
        """What it held before is not needed."""
        if self.whole:
            self.buffer.live = False
        elif self.buffer.live is not False:
            self.within(self.buffer.elements()).fill_(False)


def both(first: Mask, second: Mask) -> Mask:
    if isinstance(first, bool):
        return first and second
    return (second and first) if isinstance(second, bool) else first & second


def negated(mask: Mask) -> Mask:
    return not mask if isinstance(mask, bool) else ~mask


def fraction(mask: Mask) -> float:
    return mask if isinstance(mask, bool) else int(mask.count_nonzero()) / max(mask.numel(), 1)


def in_lines(mask: Mask, length: int) -> Mask:
    """Flat, and with one entry for that many neighbours: hardware skips no single element."""
    if isinstance(mask, bool):
        return mask
    flat = mask.flatten()
    return torch.cat([flat, flat.new_zeros(-len(flat) % length)]).view(-1, length).any(1)
