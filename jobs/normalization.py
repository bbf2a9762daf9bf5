"""Batch, layer and local response normalization."""

from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys import Input, kernel

from . import _defects as defects
from ._backends import DTYPES, channels_last, compiled, cuda, native, onednn, onednn_takes
from ._windows import draw_channels, draw_pair

EPS, MOMENTUM = 1e-5, 0.1


def draw_batch_norm(rng: Random) -> dict[str, Any]:
    training, affine = rng.choice([False, True]), rng.choice([False, True])
    shape = (rng.randint(1 + training, 5), draw_channels(rng), *draw_pair(rng, 1, 9))
    return {"shape": shape, "training": training, "affine": affine}


@kernel(
    inputs=lambda shape, affine: [
        Input(*shape, grad=True),
        Input(shape[1]),
        Input(shape[1], positive=True),
        *[Input(shape[1], grad=True)] * 2 * affine,
    ],
    suites={
        "quick": [{"shape": (4, 16, 12, 12), "training": True, "affine": True}],
        "nightly": [
            {"shape": (16, 64, 28, 28), "training": True, "affine": True},
            {"shape": (16, 64, 28, 28), "training": True, "affine": False},
            {"shape": (16, 64, 28, 28), "training": False, "affine": True},
            {"shape": (16, 64, 28, 28), "training": False, "affine": False},
            {"shape": (64, 4, 112, 112), "training": True, "affine": True},
        ],
    },
    dtypes=DTYPES,
    sampler=draw_batch_norm,
)
def batch_norm(x: Tensor, mean: Tensor, var: Tensor, *affine: Tensor, training: bool) -> Any:
    """In training, the new running statistics are outputs too."""
    rows = x.movedim(1, -1).reshape(-1, len(mean))
    running: tuple[Tensor, ...] = ()
    if training:
        old_mean, old_var, mean = mean, var, rows.mean(0)
        var = (rows - mean).square().mean(0)
        unbiased = var * len(rows) / (len(rows) - 1)
        running = old_mean.lerp(mean.detach(), MOMENTUM), old_var.lerp(unbiased.detach(), MOMENTUM)
    y = (x.movedim(1, -1) - mean) / (var + EPS).sqrt()
    return (y * affine[0] + affine[1] if affine else y).movedim(-1, 1), *running


def stock_batch_norm(x: Tensor, mean: Tensor, var: Tensor, *affine: Tensor, training: bool) -> Any:
    running = (mean.clone(), var.clone()) if training else ()
    weight, bias = affine or (None, None)
    return F.batch_norm(
        x, *(running or (mean, var)), weight, bias, training, MOMENTUM, EPS
    ), *running


native(batch_norm, stock_batch_norm, known=defects.BATCH_NORM_NATIVE)
onednn(
    batch_norm,
    stock_batch_norm,
    supports=lambda dtype, affine: (
        onednn_takes(dtype) if affine else "oneDNN needs the affine form"
    ),
    backward=lambda training: training,
    known=defects.BATCH_NORM_ONEDNN,
)
channels_last(batch_norm, stock_batch_norm, known=defects.BATCH_NORM_CHANNELS_LAST)
cuda(batch_norm, stock_batch_norm)


@kernel(
    inputs=lambda rows, width: [Input(rows, width, grad=True), *[Input(width, grad=True)] * 2],
    suites={
        "quick": [{"rows": 64, "width": 256}],
        "nightly": [{"rows": 1024, "width": 768}, {"rows": 256, "width": 4096}],
    },
    dtypes=DTYPES,
    sampler=lambda rng: {"rows": rng.randint(1, 40), "width": rng.randint(1, 70)},
)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + EPS).sqrt() * weight + bias


def stock_layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias, EPS)


native(layer_norm, stock_layer_norm, known=defects.LAYER_NORM_NATIVE)
compiled(layer_norm, stock_layer_norm)
cuda(layer_norm, stock_layer_norm)


@kernel(
    inputs=lambda shape: [Input(*shape, grad=True)],
    suites={
        "quick": [{"shape": (2, 16, 12, 12), "size": 5, "alpha": 1e-4, "beta": 0.75, "k": 2}],
        "nightly": [
            {"shape": (4, 96, 55, 55), "size": 5, "alpha": 1e-4, "beta": 0.75, "k": 2},
            {"shape": (4, 256, 27, 27), "size": 3, "alpha": 0.5, "beta": 0.5, "k": 1},
            {"shape": (4, 256, 27, 27), "size": 7, "alpha": 1.0, "beta": 1.0, "k": 3},
        ],
    },
    dtypes=DTYPES,
    sampler=lambda rng: {
        "shape": (rng.randint(1, 3), draw_channels(rng), *draw_pair(rng, 1, 6)),
        "size": rng.choice([1, 3, 5, 7]),
        "alpha": rng.randint(1, 100) / 100,
        "beta": rng.randint(1, 100) / 100,
        "k": rng.randint(1, 3),
    },
)
def lrn(x: Tensor, *, size: int, alpha: float, beta: float, k: float) -> Tensor:
    squares = F.pad(x.square(), (0, 0, 0, 0, size // 2, size // 2)).unfold(1, size, 1).sum(-1)
    return x / (k + alpha / size * squares).pow(beta)


def lrn_takes(dtype: torch.dtype) -> bool | str:
    return dtype is torch.float32 or "torch has no half-precision avg_pool3d, which its LRN calls"


native(lrn, F.local_response_norm, supports=lrn_takes)
channels_last(lrn, F.local_response_norm, supports=lrn_takes)
cuda(lrn, F.local_response_norm)
