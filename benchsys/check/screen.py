"""Comparing every element of a large result, to find those few whose σ is worth simulating."""

import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from benchsys.check.comparison import distance, promises_nan
from benchsys.check.float8 import roundable
from benchsys.check.pieces import Axis
from benchsys.check.precision import SIGMAS, roundoff, underflow_floor
from benchsys.check.problem import GRADIENT, Problem, Tensors
from benchsys.check.survey import working_dtype

_SMALL = (2.0**-4, 2.0**-16)
"""Shares of a result's largest value below which an element's own size stops counting."""


class Screen:
    """The errors of one call's results. The last rounding alone explains most of them."""

    def __init__(
        self,
        problem: Problem,
        kind: str,
        axis: Axis,
        largest: dict[str, float],
        exact: frozenset[str],
    ) -> None:
        self._problem, self._kind, self._axis = problem, kind, axis
        self._largest, self._exact = largest, exact
        self._scores: Tensors = {}
        self._squares: dict[str, Tensor] = {}
        self._moments: Tensors = {}
        self.sizes: Tensors = {}
        """The true magnitudes of the results that are not cut."""
        self.unexplained: Tensors = {}
        """The errors of the results that are not cut, with 0 for those that pass."""

    def compare(self, name: str, got: Tensor, expected: Tensor, piece: range) -> None:
        if not got.numel():
            return
        dtype, exact = got.dtype, name in self._exact or not roundable(got)
        expected = (expected.to(dtype) if exact else expected).to(working_dtype(dtype))
        got = got.to(expected.dtype)
        error = distance(got, expected, name, promises_nan(self._problem, self._kind))
        size = expected.abs().nan_to_num_(0, 0, 0)
        self._add_moments(name, got, expected, error, size)
        if self._kind == "normal":
            norms = torch.stack([t.norm(dtype=torch.float64) for t in (error, size)])
            self._squares[name] = self._squares.get(name, 0.0) + norms.square()
        excess = error if exact else self._excess(name, error, size, dtype)
        dim = self._axis.results.get(name)
        if dim is None:
            self.sizes[name] = size
            self.unexplained[name] = error.masked_fill(excess <= 0, 0.0)
            counts = self._kind == "integers" and dtype.itemsize >= 4
            if counts and not (self._problem.tolerance or self._problem.rounds):
                whole = (got == got.round()) & (expected == expected.round()) & (size <= 2.0**20)
                self.unexplained[name].masked_fill_(whole & (error >= 1), math.inf)
            return
        if name not in self._scores:
            shape = 1 + len(_SMALL), self._axis.length
            self._scores[name] = torch.zeros(shape, dtype=torch.float64)
        absolute = _by_slice(excess, dim, len(piece))
        if absolute.max() > 0:
            top = self._largest[name] or 1.0
            relative = [_by_slice(excess / (size + s * top), dim, len(piece)) for s in _SMALL]
            self._scores[name][:, piece.start : piece.stop] = torch.stack([absolute, *relative])

    def _add_moments(
        self, name: str, got: Tensor, expected: Tensor, error: Tensor, size: Tensor
    ) -> None:
        top = self._largest[name] or 1.0  # so that the squares fit float32
        signed = error.copysign((got - expected).mul_(expected.sign())).nan_to_num_(0, 0, 0)
        signed, size = signed.div_(top).flatten(), (size / top).flatten()
        moments = torch.stack([signed.dot(size), size.dot(size)]).double()
        self._moments[name] = self._moments.get(name, 0.0) + moments

    def gain(self, name: str) -> float:
        """Over all elements. The slices with the largest errors would overstate it."""
        product, square = self._moments.get(name, torch.zeros(2)).tolist()
        return float(product / square) if square else 0.0

    def _excess(self, name: str, error: Tensor, size: Tensor, dtype: torch.dtype) -> Tensor:
        """By how much each error exceeds what is allowed at the least."""
        if self._problem.tolerance:
            relative, absolute = self._problem.tolerance
        else:
            negligible = self._largest[name] * roundoff(dtype) * roundoff(torch.float32)
            relative = SIGMAS * roundoff(dtype)
            absolute = SIGMAS * (negligible + underflow_floor(dtype))
        return error.sub(size, alpha=relative).sub_(absolute)

    def suspects(self, count: int) -> list[int]:
        """The slices with the worst errors, absolute and relative, in each result."""
        rankings = [
            _ranked(row, count) for rows in zip(*self._scores.values(), strict=True) for row in rows
        ]
        in_turn = (i for rank in itertools.zip_longest(*rankings) for i in rank if i is not None)
        return list(dict.fromkeys(in_turn))[: max(count, len(self._scores))]

    def errors(self) -> Iterator[tuple[str, float]]:
        """The relative error of each result in the 2-norm, by the name of its metric."""
        for name, (error, size) in self._squares.items():
            if size:
                metric = "gradient_error" if name.startswith(GRADIENT) else "error"
                yield metric, (error / size).sqrt().item()


def _by_slice(score: Tensor, dim: int, slices: int) -> Tensor:
    if others := [other for other in range(score.dim()) if other != dim]:
        score = score.amax(others)
    return score.view(slices, -1).amax(1)


def _ranked(scores: Tensor, count: int) -> list[int]:
    top = scores.topk(min(count, len(scores)))
    return list(map(int, top.indices[top.values > 0]))
