"""The oracle's clean run, and what is learnt by watching it."""

import math
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check import operators
from benchsys.check.operators import Rule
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
    return tensor.detach().abs().nan_to_num_(0.0, 0.0, 0.0).max().item()


class CleanRun(Recorder):
    def __init__(self, integers: bool = False, record: bool = False) -> None:
        super().__init__(record)
        self.flops = 0
        self.peak = 0.0
        """The largest intermediate value."""
        self.integral = integers
        """Whether every intermediate is a whole number."""

    def run(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = super().run(func, args, kwargs)
        count = operators.flops(func, args, result)
        self.flops += count
        self.work += count // FLOPS_PER_ELEMENT
        self.integral &= self.cast not in (torch.float16, torch.bfloat16)
        if operators.rule_for(func, args, kwargs) is not Rule.EXACT:
            for tensor in tensors_in(result):
                if tensor.is_floating_point() and tensor.layout is torch.strided:
                    self.peak = max(self.peak, largest(tensor))
                    self.integral = self.integral and torch.equal(tensor, tensor.round())
        return result
