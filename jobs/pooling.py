"""Maximum and average pooling."""

import math
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys import Input, kernel

from . import _defects as defects
from ._backends import DTYPES, channels_last, cuda, native, onednn, onednn_takes
from ._windows import Pair, draw_channels, draw_pair, draw_size, windows


def pool(
    shape: tuple[int, ...], kernel: int, stride: int, padding: int, ceil_mode: bool
) -> dict[str, Any]:
    return dict(locals())


def draw_pool(rng: Random, largest: int, dilation: int = 1) -> dict[str, Any]:
    kernel = draw_pair(rng, 1, largest)
    padding = rng.randint(0, kernel[0] // 2), rng.randint(0, kernel[1] // 2)
    size = draw_size(rng, kernel, padding if dilation == 1 else 0, dilation)
    return {
        "shape": (rng.randint(1, 3), draw_channels(rng), *size),
        "kernel": kernel,
        "stride": draw_pair(rng, 1, 4),
        "padding": padding,
        "ceil_mode": rng.choice([False, True]),
    }


@kernel(
    inputs=lambda shape: [Input(*shape, grad=True)],
    suites={
        "quick": [pool((2, 16, 24, 24), 3, 2, 1, False)],
        "nightly": [
            pool((8, 96, 55, 55), 1, 1, 0, False),
            pool((8, 64, 56, 56), 2, 2, 0, False),
            pool((8, 64, 112, 112), 3, 2, 1, False),
            pool((8, 96, 55, 55), 4, 3, 1, True),
        ],
    },
    dtypes=DTYPES,
    sampler=lambda rng: {"dilation": (d := rng.choice([1, 1, 1, 2]))} | draw_pool(rng, 5, d),
)
def max_pool2d(
    x: Tensor, *, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool, dilation: int = 1
) -> Tensor:
    patches = windows(x, kernel, stride, padding, dilation, ceil_mode, fill=-math.inf)
    return patches.flatten(-2).max(-1).values


def stock_max(
    x: Tensor, *, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool, dilation: int = 1
) -> Tensor:
    return F.max_pool2d(x, kernel, stride, padding, dilation, ceil_mode)


def undilated(dtype: torch.dtype, dilation: int = 1) -> bool | str:
    return onednn_takes(dtype) if dilation == 1 else "oneDNN tensors take no dilation"


native(max_pool2d, stock_max)
onednn(max_pool2d, stock_max, supports=undilated)
channels_last(max_pool2d, stock_max)
cuda(max_pool2d, stock_max)


@kernel(
    inputs=lambda shape: [Input(*shape, grad=True)],
    suites={
        "quick": [pool((2, 16, 24, 24), 3, 2, 1, False) | {"count_padding": False}],
        "nightly": [
            pool((8, 64, 56, 56), 1, 2, 0, False) | {"count_padding": True},
            pool((8, 64, 56, 56), 2, 2, 0, False) | {"count_padding": True},
            pool((8, 192, 28, 28), 3, 1, 1, False) | {"count_padding": True},
            pool((8, 192, 28, 28), 3, 2, 1, True) | {"count_padding": False},
            pool((8, 512, 14, 14), 5, 3, 1, True) | {"count_padding": True},
            pool((8, 2048, 7, 7), 7, 1, 0, False) | {"count_padding": False},
        ],
    },
    dtypes=DTYPES,
    sampler=lambda rng: draw_pool(rng, 7) | {"count_padding": rng.choice([False, True])},
)
def avg_pool2d(
    x: Tensor, *, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool, count_padding: bool
) -> Tensor:
    def totals(image: Tensor, fill: float) -> Tensor:
        return windows(image, kernel, stride, padding, 1, ceil_mode, fill, overhang=0).sum((-2, -1))

    return totals(x, 0) / totals(torch.ones(1, 1, *x.shape[2:]), count_padding)


def stock_avg(
    x: Tensor, *, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool, count_padding: bool
) -> Tensor:
    return F.avg_pool2d(x, kernel, stride, padding, ceil_mode, count_padding)


native(avg_pool2d, stock_avg)
onednn(avg_pool2d, stock_avg, known=defects.AVG_POOL_ONEDNN)
channels_last(avg_pool2d, stock_avg)
cuda(avg_pool2d, stock_avg)
