"""Operators that only move values, and so must be exact."""

import math
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys import Input, kernel

from ._backends import DTYPES, cuda, native
from ._ramp import draw_shape, one_input


@kernel(
    inputs=one_input,
    suites={"quick": {"shape": ["ramp"]}, "nightly": {"shape": ["ramp", (32, 3, 224, 224)]}},
    dtypes=DTYPES,
    sampler=draw_shape,
    nonfinite=True,
)
def mirror(x: Tensor) -> Tensor:
    return x.index_select(-1, torch.arange(x.shape[-1] - 1, -1, -1))


native(mirror, lambda x: x.flip(-1))
cuda(mirror, lambda x: x.flip(-1))


@kernel(
    inputs=one_input,
    suites={"quick": {"shape": [(256, 1024)]}, "nightly": {"shape": ["ramp", (4096, 4096)]}},
    dtypes=DTYPES,
    sampler=draw_shape,
    nonfinite=True,
)
def transfer(x: Tensor) -> Tensor:
    return x


native(transfer, torch.clone, backward=False)


@transfer.impl(
    "cuda",
    device="cuda",
    backward=False,
    setup=lambda x: (x, torch.empty(x.shape, dtype=x.dtype, pin_memory=True)),
)
def round_trip(x: Tensor, host: Tensor) -> Tensor:
    """Once in each direction, through pinned memory."""
    return host.copy_(x, non_blocking=True).to(x.device, non_blocking=True)


def patches(
    image: tuple[int, int, int], size: int, stride: int, margin: int, padded: bool = False
) -> dict[str, Any]:
    return dict(locals())


def draw_patches(rng: Random) -> dict[str, Any]:
    size, margin = rng.randint(1, 5), rng.randint(0, 2)
    rows, columns = (max(size - 2 * margin, 1) + rng.randint(0, 8) for _ in range(2))
    image = rows, columns, rng.randint(1, 5)
    return patches(image, size, rng.randint(1, 4), margin, rng.choice([False, True]))


def count_patches(length: int, size: int, stride: int, margin: int) -> int:
    return math.ceil((length + 2 * margin - size) / stride) + 1


@kernel(
    inputs=lambda image: [Input(image[0], image[1] * image[2], grad=True)],
    suites={
        "quick": [patches((32, 32, 3), 5, 2, 1, padded=True)],
        "nightly": [
            patches((224, 224, 3), 11, 4, 0),
            patches((224, 224, 3), 11, 4, 0, padded=True),
            patches((13, 13, 256), 3, 1, 1),
            patches((13, 13, 192), 3, 1, 1),
        ],
    },
    dtypes=DTYPES,
    sampler=draw_patches,
)
def im2col(
    x: Tensor, *, image: tuple[int, int, int], size: int, stride: int, margin: int, padded: bool
) -> Tensor:
    """A row per patch of an image with interleaved channels; zero outside the image."""
    down, across = (
        stride * torch.arange(count_patches(n, size, stride, margin))[:, None]
        + torch.arange(size)
        - margin
        for n in image[:2]
    )
    i, j = down[:, None, :, None], across[None, :, None, :]
    inside = (i >= 0) & (i < image[0]) & (j >= 0) & (j < image[1])
    pixels = x.reshape(image)[i.clamp(0, image[0] - 1), j.clamp(0, image[1] - 1)]
    rows = torch.where(inside[..., None], pixels, 0.0).flatten(2).flatten(0, 1)
    return torch.cat([rows, rows.new_zeros(len(rows), -rows.shape[1] % 4 * padded)], 1)


def stock_im2col(
    x: Tensor, *, image: tuple[int, int, int], size: int, stride: int, margin: int, padded: bool
) -> Tensor:
    below, right = (
        (count_patches(n, size, stride, margin) - 1) * stride + size - n - margin for n in image[:2]
    )
    planes = F.pad(x.reshape(image).permute(2, 0, 1), (margin, right, margin, below))
    columns = F.unfold(planes[None], size, stride=stride).reshape(image[2], size * size, -1)
    rows = columns.permute(2, 1, 0).flatten(1)
    return F.pad(rows, (0, -rows.shape[1] % 4)) if padded else rows


native(im2col, stock_im2col)
cuda(im2col, stock_im2col)
