"""The torch functions that an oracle must not run quite as they are written."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


class Rewrites(TorchFunctionMode):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is F.rms_norm or func is torch.rms_norm:
            func = self._rms_norm
        elif func is torch.logsumexp or func is Tensor.logsumexp:
            func = _logsumexp
        return func(*args, **(kwargs or {}))

    def _rms_norm(
        self, input: Tensor, normalized_shape: Any, weight: Any = None, eps: float | None = None
    ) -> Tensor:
        """As torch runs it in the case's dtype: in float32 at least, and with that type's eps."""
        if eps is None:
            eps = torch.finfo(self._dtype if self._dtype is torch.float64 else torch.float32).eps
        return torch.rms_norm(input.float(), normalized_shape, weight, eps)


def _logsumexp(input: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    """The same value, with the gradient that a textbook kernel sends to the row's maximum."""
    if input.requires_grad and input.numel():
        top = input.amax(dim, keepdim=True)
        top = top.masked_fill(top.abs() == math.inf, 0.0)
        input = input - top + top
    return torch.logsumexp(input, dim, keepdim)
