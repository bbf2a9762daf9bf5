"""Naming the tensors in whatever a function returns."""

import hashlib
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor


def named(value: Any, name: str = "output") -> dict[str, Any]:
    """The leaves of a tensor, tuple or dict, as `output`, `output[1]` or `output[key]`."""
    if value is None:
        return {}
    if isinstance(value, Mapping):
        parts = sorted(value.items(), key=lambda item: str(item[0]))
    elif isinstance(value, tuple | list):
        if len(value) == 1:
            return named(value[0], name)
        parts = list(enumerate(value))
    else:
        return {name: value}
    return {k: v for key, part in parts for k, v in named(part, f"{name}[{key}]").items()}


def digest_of(tensor: Tensor) -> str:
    """Equal for tensors of the same dtype, shape and bits."""
    data = tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data
    return f"{tensor.dtype} {list(tensor.shape)} {hashlib.sha256(data).hexdigest()}"


def comparable(tensor: Tensor) -> Tensor:
    """A strided, real tensor: oneDNN and sparse layouts unpacked, complex numbers as pairs."""
    if tensor.layout is not torch.strided:
        tensor = tensor.to_dense()
    if tensor._is_zerotensor():  # it has no memory, as the gradient of sgn has none
        tensor = tensor.clone()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
