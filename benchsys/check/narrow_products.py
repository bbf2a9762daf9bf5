"""Matrix products in float32, where the oracle only has to show which elements are far off."""

import contextlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check.dispatch import DispatchMode
from benchsys.check.problem import Problem
from benchsys.check.promotion import map_inexact
from benchsys.devices.cpu import CPU

_ATEN = torch.ops.aten
_PRODUCTS = (_ATEN.mm.default, _ATEN.addmm.default, _ATEN.bmm.default, _ATEN.convolution.default)


def narrow_products(problem: Problem, kind: str) -> AbstractContextManager[Any]:
    """Halves the cost of a 16-bit case, whose own rounding is thousands of times as coarse.

    Normal input stays in float64, since its error is recorded. So does all input on a card, where
    the implementation may have turned TF32 on.
    """
    narrow = problem.dtype.itemsize == 2 and kind != "normal" and not problem.tolerance
    return _NarrowProducts() if narrow and problem.device is CPU else contextlib.nullcontext()


class _NarrowProducts(DispatchMode):
    """It lies below the mode that widens, and so has the last word."""

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func in _PRODUCTS and args[0].dtype is torch.float64:
            return func(*map_inexact(Tensor.float, args), **kwargs or {}).double()
        return func(*args, **kwargs or {})
