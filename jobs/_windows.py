"""Sliding windows, for the oracles and the samplers of convolution and pooling."""

from random import Random

import torch.nn.functional as F
from torch import Tensor

Pair = int | tuple[int, int]


def pair(value: Pair) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else value


def windows(
    x: Tensor,
    kernel: Pair,
    stride: Pair,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    fill: float = 0.0,
    overhang: float | None = None,
) -> Tensor:
    """(N, C, H, W) to (N, C, rows, columns, kernel rows, kernel columns).

    The padding holds `fill`; so does what hangs over it in ceil mode, unless `overhang` is given.
    """
    x = F.pad(x, [pair(padding)[1]] * 2 + [pair(padding)[0]] * 2, value=fill)
    for axis, k, s, p, d in zip(
        (2, 3), *map(pair, (kernel, stride, padding, dilation)), strict=True
    ):
        size, span = x.shape[axis], d * (k - 1) + 1
        count = (size - span + (s - 1) * ceil_mode) // s + 1
        if ceil_mode and (count - 1) * s >= size - p:  # no window starts beyond the image
            count -= 1
        if (extra := (count - 1) * s + span - size) > 0:
            sides = [0, 0] * (x.dim() - 1 - axis) + [0, extra]
            x = F.pad(x, sides, value=fill if overhang is None else overhang)
        x = x.unfold(axis, span, s)[..., ::d]
    return x


def draw_pair(rng: Random, low: int, high: int) -> tuple[int, int]:
    return rng.randint(low, high), rng.randint(low, high)


def draw_channels(rng: Random) -> int:
    """Around the vector widths, where kernels change their path."""
    return rng.choice([1, 1, 2, 3, 8, 16, 16, 17])


def draw_size(rng: Random, kernel: Pair, padding: Pair, dilation: Pair = 1) -> tuple[int, int]:
    """An image that holds at least one window, and often no more."""
    height, width = (
        max(d * (k - 1) + 1 - 2 * p, 1) + rng.choice([0, 0, 1, 1, 2, 3, 5, 8])
        for k, p, d in zip(*map(pair, (kernel, padding, dilation)), strict=True)
    )
    return height, width
