"""Valid inputs for a definition that has no data, by their names, shapes and constraints."""

import math
import re
from typing import Any

import torch
from torch import Tensor

from benchsys.spec.inputs import Input
from benchsys.suites.definition_sizes import OFFSETS, POOL
from benchsys.suites.definitions import Argument, Axes, Definition

_INDICES = re.compile(r"indices|index$|idx|(^|_)ids?$|table|positions|slot")
_LENGTHS = re.compile(r"lens?$|lengths?$")
_PROBABILITIES = re.compile(r"(^|_)probs$")
_PACKED = re.compile(r"high 16 bits.*low 16 bits.*bfloat16", re.IGNORECASE)
_RANGES = {r"(top|min)_p$": (0.1, 0.95), "scale": (0.25, 2.0), "_log$": (-3.0, 1.0)}
_FINITE_BYTES = (0x30, 0x3F)  # finite and modest, read as float8 or as a byte of a wider float
_LARGEST_K = 50


def made_scalar(argument: Argument, definition: Definition, axes: Axes) -> bool | int | float:
    if argument.dtype == "bool":
        return False
    if not argument.floating:
        return int("offset" not in argument.name)
    if "eps" in argument.name:
        return 1e-6
    if argument.name.endswith("scale"):  # attention's, from the head's size
        return 1 / math.sqrt(max((1, *definition.tensors[0].shape(axes))[-1], 1))
    return 0.75  # a factor of 1 would hide a kernel that ignores it


def is_made(argument: Argument) -> bool:
    """Whether `made_tensors` has its values. Any other input takes every kind of values."""
    if argument.floating:
        return bool(_PROBABILITIES.search(argument.name))
    return argument.dtype not in ("bool", "int8", "uint8")


def free_input(argument: Argument, axes: Axes) -> Input:
    shape, dtype = argument.shape(axes), argument.dtype
    if dtype == "bool":
        return Input(*shape, mask=True)
    if not argument.floating:
        return Input(*shape, dtype=dtype, range=_FINITE_BYTES if "fp8" in argument.name else None)
    ranges = (bounds for pattern, bounds in _RANGES.items() if re.search(pattern, argument.name))
    return Input(*shape, dtype=dtype, range=next(ranges, None))


def made_tensors(definition: Definition, axes: Axes) -> dict[str, Tensor]:
    maker = _Maker(definition, axes)
    return {
        argument.name: maker.of(argument) for argument in definition.tensors if is_made(argument)
    }


class _Maker:
    def __init__(self, definition: Definition, axes: Axes) -> None:
        self._definition, self._axes = definition, axes
        self._page = next((axes[n] for n in axes if re.search("(page|block)_size", n)), 1)
        self._lengths = torch.zeros(0, dtype=torch.int64)

    def of(self, argument: Argument) -> Tensor:
        name, shape = argument.name, argument.shape(self._axes)
        if argument.floating:
            return (2 * torch.randn(shape)).softmax(-1)
        if OFFSETS.search(name) and len(shape) == 1:
            return self._offsets(name, shape[0] - 1)
        if "last_page" in name:
            return _from_one(self._page, shape)
        if _LENGTHS.search(name):
            return _from_one(self._capacity(), shape)
        if _INDICES.search(name):
            return self._indices(argument, shape)
        if re.search("top_?k$", name):
            return _from_one(min(self._first_shape()[-1], _LARGEST_K), shape)
        return _from_one(2, shape) - 1  # valid as nearly any index, count or flag

    def _first_shape(self) -> tuple[int, ...]:
        return self._definition.tensors[0].shape(self._axes) or (1,)

    def _offsets(self, name: str, count: int) -> Tensor:
        """Causal attention needs each sequence's keys to be at least as many as its queries."""
        words = (re.findall(r"\w+", c) for c in self._definition.constraints if f"{name}[-1]" in c)
        totals = (self._axes[word] for found in words for word in found if word in self._axes)
        total, least = next(totals, self._first_shape()[0]), self._lengths
        if len(least) != count or least.sum() > total:
            least = torch.full((count,), int(total >= count))
        extra = torch.randint(max(count, 1), ((total - int(least.sum())) * bool(count),))
        self._lengths = least + extra.bincount(minlength=count)
        return torch.cat([least.new_zeros(1), self._lengths.cumsum(0)])

    def _capacity(self) -> int:
        """The tokens that a sequence has room for."""
        for argument in self._definition.tensors:
            if "table" in argument.name and argument.axes:
                return argument.shape(self._axes)[-1] * self._page
        return min((n for axis, n in self._axes.items() if re.search("seq_?len", axis)), default=1)

    def _pool(self, argument: Argument) -> int:
        """How many things there are to choose from."""
        others = [x for x in self._definition.tensors if x is not argument and x.axes]
        names = [*(x.axes[0] for x in others if x.axes), *self._axes]
        if re.search("token|input", argument.name):
            names = [name for name in names if "vocab" in name] + names
        pools = (n for n in names if n in self._axes and (POOL.search(n) or "vocab" in n))
        if (pool := next(pools, None)) is None:
            return self._first_shape()[0]
        of_tokens = "pages" in pool and re.search("sparse|token|slot", argument.name)
        return self._axes[pool] * (self._page if of_tokens else 1)

    def _indices(self, argument: Argument, shape: tuple[int, ...]) -> Tensor:
        """Those of a row differ as far as the pool allows, and -1 pads where that is described."""
        pool, width = max(self._pool(argument), 1), (1, *shape)[-1]
        orders = torch.rand(math.prod(shape[:-1]), pool).argsort(-1)
        chosen = orders[:, torch.arange(width) % pool]
        if "-1" in argument.description:
            chosen[:, pool:] = -1
        if _PACKED.search(argument.description):
            weights: Any = torch.rand(chosen.shape).bfloat16().view(torch.int16)
            chosen = chosen << 16 | weights
        return chosen.reshape(shape)


def _from_one(largest: int, shape: tuple[int, ...]) -> Tensor:
    return torch.randint(1, max(largest, 1) + 1, shape)
