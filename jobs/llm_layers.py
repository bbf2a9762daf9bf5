"""The steps of a language model's block that lie between its matrix products."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys import Input, kernel

from ._llm import DTYPES, LLAMA, stock, suite

EPS, THETA, CONTEXT = 1e-5, 500_000.0, 8192  # Llama 3's
Pair = tuple[Tensor, Tensor]


@kernel(
    inputs=lambda model, tokens: [
        *[Input(tokens, model.hidden, grad=True)] * 2,
        Input(model.hidden, grad=True),
    ],
    suites=suite(LLAMA, tokens=64),
    dtypes=DTYPES,
)
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Pair:
    """The normalised sum, and the sum itself as the next residual."""
    total = x + residual
    wide = total.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + EPS).rsqrt()).to(x.dtype) * weight, total


def fused_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Pair:
    total = x + residual
    return F.rms_norm(total, weight.shape, weight, EPS), total


stock(add_rms_norm, add_rms_norm.oracle, fused_rms_norm)


@kernel(
    inputs=lambda model, tokens: [
        Input(tokens, model.heads, model.head_dim, grad=True),
        Input(tokens, model.kv_heads, model.head_dim, grad=True),
        Input(tokens, indices=CONTEXT),
    ],
    suites=suite(LLAMA, tokens=64),
    dtypes=DTYPES,
)
def rotary_embedding(q: Tensor, k: Tensor, positions: Tensor) -> Pair:
    """Element i of a head turns with element i of its second half."""
    exponents = torch.arange(0, q.shape[-1], 2, device=q.device).float() / q.shape[-1]
    angles = positions.float()[:, None, None] / THETA**exponents
    cos, sin = angles.cos().to(q.dtype), angles.sin().to(q.dtype)

    def turned(a: Tensor, b: Tensor) -> Tensor:
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    return turned(*q.chunk(2, -1)), turned(*k.chunk(2, -1))


stock(rotary_embedding, rotary_embedding.oracle)


@kernel(
    inputs=lambda model, tokens: [Input(tokens, model.intermediate, grad=True)] * 2,
    suites=suite(LLAMA, tokens=16),
    dtypes=DTYPES,
)
def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return (gate.float() * gate.float().sigmoid()).to(up.dtype) * up


stock(swiglu, lambda gate, up: F.silu(gate) * up)
