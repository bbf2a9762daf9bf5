"""float8 tensors, which torch can store and convert but hardly compute with."""

import torch
from torch import Tensor

HOLDERS = {torch.float8_e4m3fn: torch.bfloat16, torch.float8_e5m2: torch.float16}
"""The oracle's float8 results are kept in these, which hold them exactly. Its others never are."""
HELD = {holder: dtype for dtype, holder in HOLDERS.items()}
MOVING = frozenset(
    """_to_copy _unsafe_view cat clone copy empty_like index index_put _index_put_impl index_select
    lift_fresh new_empty new_zeros stack zeros_like zero fill""".split()
)
"""The operators that an oracle runs on float8 itself. For the others it is widened."""


def roundable(tensor: Tensor) -> bool:
    """Whether it is of floating point, and fine enough to take a small change."""
    return tensor.is_floating_point() and tensor.dtype not in HOLDERS


def held(tensor: Tensor) -> Tensor:
    return tensor.to(HOLDERS[tensor.dtype]) if tensor.dtype in HOLDERS else tensor


def saturated(values: Tensor, dtype: torch.dtype) -> Tensor:
    largest = torch.finfo(dtype).max
    return values.clamp(-largest, largest).to(dtype)


def on_grid(values: Tensor, dtype: torch.dtype) -> Tensor:
    """An overflow has no answer: some conversions saturate, and others give NaN."""
    values = values.detach()
    return values.masked_fill(values.abs() > torch.finfo(dtype).max, torch.nan).to(dtype)
