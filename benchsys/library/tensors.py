"""Which tensors a check can draw values for, and copies that keep their layout."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from benchsys.check.layouts import own_layout
from benchsys.spec.inputs import FLOAT8_DTYPES, FLOAT_DTYPES, INTEGER_DTYPES

_DTYPES = {getattr(torch, n) for n in (*FLOAT_DTYPES, *FLOAT8_DTYPES, *INTEGER_DTYPES, "bool")}


def is_plain(x: Any) -> bool:
    """Whether it is a dense tensor of a dtype that an `Input` can have."""
    return is_dense(x) and x.dtype in _DTYPES


def is_dense(x: Any) -> bool:
    ordinary = isinstance(x, Tensor) and type(x).__torch_dispatch__ is Tensor.__torch_dispatch__
    return ordinary and x.layout is torch.strided and not x.is_nested


def copy_of(x: Tensor, device: Any = None) -> Tensor:
    """With its strides and its alignment, which `clone` keeps only for some tensors."""
    x = x.detach()
    if not (is_dense(x) and x.numel()) or x.is_quantized or x.is_conj() or x.is_neg():
        return x.to(device or x.device, copy=True)
    strides, start, size = own_layout(x)
    memory = x.as_strided((size,), (1,), int(x.storage_offset()) - start)
    return memory.to(device or x.device, copy=True).as_strided(x.shape, strides, start)


def copies_of(tensors: Mapping[str, Tensor], copy: Callable[[Tensor], Tensor]) -> dict[str, Tensor]:
    """A tensor that is given twice is copied once."""
    distinct = {id(x): x for x in tensors.values()}
    copies = {key: copy(x) for key, x in distinct.items()}
    return {name: copies[id(x)] for name, x in tensors.items()}
