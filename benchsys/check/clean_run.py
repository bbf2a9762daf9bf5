"""The oracle's clean run, and what is learnt by watching it."""

import math
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check import operators
from benchsys.check.dtypes import Written
from benchsys.check.operators import Rule
from benchsys.check.precision import roundoff
from benchsys.check.promotion import tensors_in
from benchsys.check.tape import Recorder

FLOPS_PER_ELEMENT = 16  # multiplications that cost about as much as touching one element


def largest(tensor: Tensor) -> float:
    """The largest finite magnitude."""
    if not tensor.numel():
        return 0.0
    if tensor.dtype is torch.float64 and not tensor.requires_grad:
        low, high = (end.item() for end in tensor.aminmax())
        if math.isfinite(low) and math.isfinite(high):
            return max(abs(low), abs(high))
    if not (tensor.is_floating_point() or tensor.is_complex()):  # booleans have no abs
        return tensor.double().abs_().max().item()
    return tensor.detach().abs().nan_to_num_(0.0, 0.0, 0.0).max().item()


class CleanRun(Recorder):
    def __init__(self, integers: bool = False, record: bool = False) -> None:
        super().__init__(record)
        self.peaks: dict[Written, float] = {}
        """The largest intermediate value of the operators that are written alike."""
        self.integral = integers
        """Whether every intermediate is a whole number."""

    def run(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = super().run(func, args, kwargs)
        self.work += operators.flops(func, args, result) // FLOPS_PER_ELEMENT
        self.integral &= self.written.roundoff <= roundoff(torch.float32)
        if self.written.narrows or operators.rule_for(func, args, kwargs) is not Rule.EXACT:
            for tensor in tensors_in(result):
                if tensor.is_floating_point() and tensor.layout is torch.strided:
                    peak = self.peaks.get(self.written, 0.0)
                    self.peaks[self.written] = max(peak, largest(tensor))
                    self.integral = self.integral and torch.equal(tensor, tensor.round())
        return result

    def peak(self, dtype: torch.dtype, backward: bool) -> float:
        """The largest value of one pass that a kernel must hold in the case's dtype.

        torch's own formulas for gradients overflow float32 harmlessly, as in 1 / (1 + exp(x)).
        """
        half = dtype is torch.float16
        if backward and (self.upcasts or not half):
            return 0.0
        wider = (torch.float32, torch.bfloat16, torch.float64) if half else ()
        peaks = self.peaks.items()
        return max(
            (p for w, p in peaks if w.backward == backward and w.dtype not in wider), default=0
        )
