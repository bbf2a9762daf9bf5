"""What `benchsys doctor` times: workloads that do `extra` per cent more work than they need."""

import torch
from torch import Tensor

from benchsys import Input, kernel

_EXTRA = {"extra": [0, 1, 2, 3, 5, 10, 20]}


@kernel(inputs=lambda device: 2 * [Input(*2 * [1024 if device == "cuda" else 64])], grid=_EXTRA)
def compute(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def _multiply(a: Tensor, b: Tensor, *, extra: int) -> Tensor:
    product = a.new_empty(len(a), b.shape[1])
    for _ in range(100 + extra):
        torch.mm(a, b, out=product)
    return product


@kernel(inputs=lambda device: [Input(120, 1 << (17 if device == "cuda" else 13))], grid=_EXTRA)
def memory(x: Tensor) -> Tensor:
    return -x[:100]


def _negate(x: Tensor, *, extra: int) -> Tensor:
    return torch.neg(x[: 100 + extra])[:100]


for _device in ("cpu", "cuda"):
    compute.impl(_device, device=_device)(_multiply)
    memory.impl(_device, device=_device)(_negate)
