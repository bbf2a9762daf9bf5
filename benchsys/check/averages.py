"""Making an oracle that averages over an axis, as a loss does, a sum over its pieces."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from benchsys.check.pieces import Axis
from benchsys.check.problem import Problem
from benchsys.check.promotion import tensors_in


def for_pieces(problem: Problem, axis: Axis) -> Problem:
    """The problem whose pieces give parts of this one's results."""
    return replace(problem, oracle=_Weighted(problem, axis)) if axis.averaged else problem


class _Weighted:
    """The oracle's one output, times the share of the axis that it was given."""

    def __init__(self, problem: Problem, axis: Axis) -> None:
        self._oracle = problem.oracle
        self.forward = getattr(problem.oracle, "forward", problem.oracle)
        """Where its parameters are looked up, as those of a module are."""
        self._position, self._dim = next(iter(axis.inputs.items()))
        self._size = problem.inputs[self._position].shape[self._dim]

    def __call__(self, *inputs: Tensor, **values: Any) -> Any:
        share = tensors_in(inputs)[self._position].shape[self._dim] / self._size
        return self._oracle(*inputs, **values) * share
