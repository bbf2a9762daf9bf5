"""Running an oracle on a few slices of its inputs at a time, in little memory."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from benchsys.check.probes import Probe
from benchsys.check.problem import Tensors
from benchsys.check.promotion import widen

Slices = range | Tensor
"""Positions along an axis."""


@dataclass(frozen=True)
class Axis:
    """An axis whose slices the oracle treats independently, such as rows, heads or channels.

    A tensor's dimension may be a multiple of its length. A slice then has several entries there.
    """

    length: int
    inputs: Mapping[int, int]
    """The dimension of each input that is cut, by the input's position."""
    results: Mapping[str, int]
    """The dimension of each result that is cut. The other results are sums over the pieces."""
    step: int = 1
    """The slices in one piece."""
    read_only: bool = False
    """Whether the oracle leaves its inputs unchanged."""
    averaged: bool = False
    """Whether its one output is a mean over the axis, of which a piece gives only its share."""

    def pieces(self) -> list[range]:
        """None is shorter than `step`: an oracle may squeeze a dimension of one."""
        count = max(1, self.length // self.step)
        ends = [self.length * i // count for i in range(count + 1)]
        return [range(start, end) for start, end in itertools.pairwise(ends)]

    def cut(self, tensor: Tensor, dim: int | None, slices: Slices) -> Tensor:
        if dim is None:
            return tensor
        width = tensor.shape[dim] // self.length
        if isinstance(slices, range):
            return tensor.narrow(dim, slices.start * width, len(slices) * width)
        return tensor.index_select(dim, (slices[:, None] * width + torch.arange(width)).flatten())

    def of_results(self, results: Tensors, slices: Slices) -> Tensors:
        return {name: self.cut(y, self.results.get(name), slices) for name, y in results.items()}


class Parts:
    """The parts of one probe. They share one float64 copy of each input that is not cut."""

    def __init__(self, probe: Probe, axis: Axis) -> None:
        self.axis = axis
        inputs = [x if i in axis.inputs else widen(x) for i, x in enumerate(probe.inputs)]
        self._probe = replace(probe, inputs=inputs, read_only=axis.read_only)

    def __getitem__(self, slices: Slices) -> Probe:
        axis, probe = self.axis, self._probe
        inputs = [
            widen(axis.cut(x, axis.inputs.get(i), slices)).contiguous()
            for i, x in enumerate(probe.inputs)
        ]
        steps = {i: axis.cut(x, axis.inputs.get(i), slices) for i, x in probe.steps.items()}
        cotangents = axis.of_results(probe.cotangents, slices)
        return replace(probe, inputs=inputs, cotangents=cotangents, steps=steps)

    def __iter__(self) -> Iterator[tuple[range, Probe]]:
        return ((piece, self[piece]) for piece in self.axis.pieces())
