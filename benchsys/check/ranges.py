"""Finding the elements that the oracle itself loses to overflow or underflow, as it is written."""

from typing import Any

import torch
from torch._ops import OpOverload

from benchsys.check.oracle import evaluate
from benchsys.check.precision import SIGMAS
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64, tensors_in


def out_of_range(
    problem: Problem, probe: Probe, expected: Tensors, sigma: Tensors, observed: Any = None
) -> Tensors:
    """Masks of those elements. No kernel is asked to do better there than the oracle's own code."""
    mode = _InRange(problem.dtype)
    try:
        results = evaluate(problem, probe, mode, observed).results
    except Exception:  # an infinity made it raise, so it shows nothing: every element is judged
        return {}
    masks = {
        name: ~((results[name] - y).abs() <= SIGMAS / 2 * sigma[name]) & y.isfinite()
        for name, y in expected.items()
        if name in sigma and y.is_floating_point() and results[name].shape == y.shape
    }
    return {name: mask for name, mask in masks.items() if mask.any()}


class _InRange(Float64):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def run(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result, dtype = func(*args, **kwargs), self.written.dtype
        if self.written.backward:
            dtype = torch.promote_types(self._dtype, torch.float32) if self.upcasts else self._dtype
        for y in tensors_in(result):
            if dtype and y.dtype is torch.float64 and y.layout is torch.strided:
                size, limits = y.abs(), torch.finfo(dtype)
                outside = ((size < limits.smallest_normal) & (size > 0)) | (size > limits.max)
                if outside.any():
                    y.copy_(torch.where(outside, y.to(dtype), y))
        return result
