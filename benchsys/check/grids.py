"""Runs of the oracle that really round, for what noise cannot imitate.

Rounding to 16 bits makes nearby values equal. Two scores of a softmax that noise would put in one
order or the other then share its weight, and their gradients are far larger than in either order.
"""

import random
from typing import Any

import torch
from torch._ops import OpOverload

from benchsys.check import operators
from benchsys.check.operators import Rule
from benchsys.check.oracle import evaluate
from benchsys.check.precision import roundoff
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64, tensors_in
from benchsys.check.spread import diverged

_COARSENESS = (1.0, 2.0, 2.0, 3.0)
"""A kernel that rounds in other places makes other values equal, as a coarser grid does."""


def farthest(
    problem: Problem, probe: Probe, expected: Tensors, batches: int, observed: Any = None
) -> Tensors:
    """The largest change of each element. The first run rounds just as the oracle is written."""
    shifts, found = random.Random(probe.seed), dict[str, torch.Tensor]()
    for run, coarseness in enumerate(_COARSENESS * batches):
        mode = _OnGrid(problem.dtype, coarseness, 2 ** shifts.random() if run else 1.0)
        try:
            results = evaluate(problem, probe, mode, observed).results
        except Exception:  # rounding took it out of its domain, and the run shows nothing
            continue
        if not mode.rounded:
            break
        for name, y in expected.items():
            if results[name].shape == y.shape:
                change = (results[name].double() - y.double()).abs_().nan_to_num_(0.0, 0.0, 0.0)
                if coarseness == 1 or not diverged(change, y):
                    found[name] = change.maximum(found.get(name, change))
    return found


def as_written(problem: Problem, probe: Probe) -> Tensors:
    """What the oracle's own code would give, nearly bit for bit."""
    return evaluate(problem, probe, _OnGrid(problem.dtype, 1.0, 1.0)).results


class _OnGrid(Float64):
    def __init__(self, dtype: torch.dtype, coarseness: float, shift: float) -> None:
        super().__init__()
        self._backward_roundoff, self._coarseness, self._shift = roundoff(dtype), coarseness, shift
        self.rounded = False

    def run(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        u = self._backward_roundoff if self.written.backward else self.written.roundoff
        exact = operators.rule_for(func, args, kwargs) is Rule.EXACT and not self.written.narrows
        for y in () if exact or u <= roundoff(torch.float32) else tensors_in(result):
            if y.dtype is torch.float64 and y.layout is torch.strided and y.numel():
                self.rounded, step = True, u * self._coarseness
                whole = (y == y.round()) & (y.abs() <= 1 / u)  # every dtype's grid holds these
                fraction, exponent = torch.frexp(y * self._shift)
                rounded = fraction.div_(step).round_().mul_(step / self._shift)
                y.copy_(torch.where(whole, y, rounded * exponent.double().exp2()))
        return result
