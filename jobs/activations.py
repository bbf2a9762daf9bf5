"""ReLU, GELU and softmax."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys import kernel

from . import _defects as defects
from ._backends import DTYPES, compiled, cuda, native, onednn
from ._ramp import draw_shape, one_input


@kernel(
    inputs=one_input,
    suites={
        "quick": {"shape": [(8, 16, 16, 16)]},
        "nightly": [
            {"shape": (7, 333)},
            {"shape": (7, 333), "nan": True},
            {"shape": (16, 64, 32, 32)},
        ],
        "large": {"shape": [(256, 96, 227, 227)]},
    },
    dtypes=DTYPES,
    sampler=lambda rng: draw_shape(rng) | {"nan": rng.random() > 0.8},
    nonfinite=lambda nan=False: nan,
)
def relu(x: Tensor) -> Tensor:
    return torch.where(x <= 0, 0.0, x)


native(relu, torch.relu)
onednn(relu, torch.relu, known=defects.RELU_ONEDNN)
cuda(relu, torch.relu)


@kernel(
    inputs=one_input,
    suites={"quick": {"shape": [(64, 512)]}, "nightly": {"shape": [(512, 3072)]}},
    dtypes=DTYPES,
    sampler=draw_shape,
)
def gelu(x: Tensor) -> Tensor:
    return x / 2 * (1 + torch.erf(x / math.sqrt(2)))


def stock_gelu(x: Tensor) -> Tensor:
    return F.gelu(x)


native(gelu, stock_gelu)
onednn(gelu, stock_gelu)
compiled(gelu, stock_gelu)
cuda(gelu, stock_gelu)


@kernel(
    inputs=one_input,
    suites={
        "quick": {"shape": [(32, 1000)]},
        "nightly": {"shape": ["ramp", (1024, 1000), (16, 50257)]},
    },
    dtypes=DTYPES,
    sampler=draw_shape,
)
def softmax(x: Tensor) -> Tensor:
    powers = (x - x.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True)


def stock_softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, -1)


native(softmax, stock_softmax)
onednn(softmax, stock_softmax, backward=False)
compiled(softmax, stock_softmax)
cuda(softmax, stock_softmax)


@softmax.impl("triton", device="cuda", requires="triton", contiguous=True, backward=False)
def triton_softmax(x: Tensor) -> Tensor:
    from ._triton import softmax_by_rows

    return softmax_by_rows(x)
