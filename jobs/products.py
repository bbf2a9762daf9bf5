"""Matrix products and attention."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys import Input, kernel

from . import _defects as defects
from ._backends import DTYPES, cuda, first_to_onednn, native, onednn

SIZES = [1, 2, 3, 7, 8, 16, 17, 33, 64, 129]


@kernel(
    inputs=lambda m, k, n: [Input(m, k, grad=True), Input(k, n, grad=True)],
    suites={
        "quick": [{"m": 64, "k": 96, "n": 64}],
        "nightly": [{"m": 512, "k": 512, "n": 512}, {"m": 8, "k": 4096, "n": 1024}],
    },
    dtypes=DTYPES,
    sampler=lambda rng: {name: rng.choice(SIZES) for name in "mkn"},
)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return torch.einsum("ik,kj->ij", a, b)


def layer_to_onednn(x: Tensor, *parameters: Tensor) -> tuple[Tensor, ...]:
    """Beside a oneDNN input, torch has gradients for float32 parameters only."""
    return first_to_onednn(x, *(parameter.float() for parameter in parameters))


native(matmul, torch.mm)  # MKL, in float32
onednn(matmul, F.linear, setup=lambda a, b: layer_to_onednn(a, b.T))
cuda(matmul, torch.mm)


@kernel(
    inputs=lambda batch, inward, outward: [
        Input(batch, inward, grad=True),
        Input(outward, inward, grad=True),
        Input(outward, grad=True),
    ],
    suites={
        "quick": [{"batch": 32, "inward": 128, "outward": 64}],
        "nightly": [
            {"batch": 128, "inward": 768, "outward": 3072},
            {"batch": 1, "inward": 2048, "outward": 1000},
        ],
    },
    dtypes=DTYPES,
    sampler=lambda rng: {name: rng.choice(SIZES) for name in ("batch", "inward", "outward")},
)
def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.einsum("ni,oi->no", x, weight) + bias


native(linear, F.linear)
onednn(linear, F.linear, setup=layer_to_onednn)
cuda(linear, F.linear)


@kernel(
    inputs=lambda shape: [Input(*shape, grad=True)] * 3,  # batch, heads, tokens, width
    suites={
        "quick": [{"shape": (1, 2, 48, 16), "causal": True}],
        "nightly": {"shape": [(2, 8, 256, 64)], "causal": [False, True]},
    },
    dtypes=DTYPES,
    sampler=lambda rng: {
        "shape": (rng.randint(1, 2), rng.randint(1, 3), rng.randint(1, 40), rng.randint(1, 24)),
        "causal": rng.choice([False, True]),
    },
)
def attention(q: Tensor, k: Tensor, v: Tensor, *, causal: bool) -> Tensor:
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    if causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:]).triu(1).bool(), -math.inf)
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True) @ v


def stock_attention(q: Tensor, k: Tensor, v: Tensor, *, causal: bool) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal)


native(attention, stock_attention, known=defects.ATTENTION_NATIVE)
cuda(attention, stock_attention)
