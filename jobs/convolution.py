"""Convolution: plain, grouped, and several branches joined along the channels."""

from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys import Input, kernel

from . import _defects as defects
from ._backends import DTYPES, channels_last, cuda, first_to_onednn, native, onednn
from ._windows import Pair, draw_channels, draw_pair, draw_size, pair, windows


def layer(
    batch: int, channels: Pair, size: int, kernel: int, stride: int = 1, padding: int = 0
) -> dict[str, Any]:
    return dict(locals())


LAYERS = [
    layer(22, (1, 11), 94, 1),
    layer(23, (2, 12), 190, 2, 2),
    layer(24, (3, 13), 98, 3),
    layer(24, (4, 14), 292, 4, 3),
    layer(25, (5, 15), 393, 5, 4),
    layer(1024, (1, 1), 1, 1),  # all that its weight gradient sums over is the batch
    layer(4, (3, 96), 227, 11, 4),  # AlexNet
    layer(4, (96, 256), 27, 5, 1, 2),
    layer(4, (256, 384), 13, 3, 1, 1),
    layer(4, (3, 64), 224, 7, 2, 3),  # ResNet
    layer(4, (64, 64), 56, 3, 1, 1),
    layer(4, (256, 64), 56, 1),
    layer(4, (256, 512), 14, 3, 2, 1),
]


def conv_inputs(
    batch: int, channels: Pair, size: Pair, kernel: Pair, bias: bool = True, groups: int = 1
) -> list[Input]:
    """`channels` are a group's, in and out. A grouped layer's parameters get updated."""
    inward, outward = pair(channels)
    return [
        Input(batch, groups * inward, *pair(size), grad=True),
        Input(groups * outward, inward, *pair(kernel), grad=True, update=groups > 1),
        Input(groups * outward, grad=True, update=groups > 1),
    ][: 2 + bias]


def draw_conv(rng: Random) -> dict[str, Any]:
    """Kernels have code of their own for a row's edges, so most draws give them nothing else."""
    style = rng.choice(["roomy", "narrower than the kernel", "mostly padding"])
    kernel, padding, stride = draw_pair(rng, 1, 5), draw_pair(rng, 0, 3), draw_pair(rng, 1, 4)
    dilation: Pair = draw_pair(rng, 1, 3) if rng.randrange(2) else 1
    if style == "narrower than the kernel":
        kernel, dilation = (kernel[0], rng.randint(2, 5)), 1
        padding = padding[0], kernel[1] // 2
    elif style == "mostly padding":
        kernel, dilation = (kernel[0], 1), rng.randint(2, 3)
        padding, stride = (padding[0], rng.randint(1, 3)), (stride[0], rng.randint(2, 4))
    height, width = draw_size(rng, kernel, padding, dilation)
    if style != "roomy":
        width = rng.randint(1, kernel[1] - 1) if kernel[1] > 1 else rng.choice([1, 1, 2])
    return {
        "batch": rng.choice([1, 2, 2, 2, 3, 16]),
        "channels": (draw_channels(rng), draw_channels(rng)),
        "size": (height, width),
        "kernel": kernel,
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "bias": rng.randrange(4) > 0,
    }


def convolve(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
) -> Tensor:
    patches = windows(x, (w.shape[2], w.shape[3]), stride, padding, dilation)
    y = torch.einsum("nchwij,ocij->nohw", patches, w)
    return y if b is None else y + b[:, None, None]


def stock_conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    return F.conv2d(x, w, b, stride, padding, dilation, groups)


def image_to_onednn(x: Tensor, *parameters: Tensor) -> tuple[Tensor, ...]:
    """torch takes a oneDNN image in float32 only, and gives oneDNN a dense bfloat16 one itself."""
    return first_to_onednn(x, *parameters) if x.dtype is torch.float32 else (x, *parameters)


conv2d = kernel(
    name="conv2d",
    inputs=conv_inputs,
    suites={"quick": [layer(2, (8, 16), 20, 3, 1, 1)], "nightly": LAYERS},
    dtypes=DTYPES,
    sampler=draw_conv,
)(convolve)
native(conv2d, stock_conv, known=defects.CONV_NATIVE)
onednn(conv2d, stock_conv, setup=image_to_onednn, known=defects.CONV_ONEDNN)
channels_last(conv2d, stock_conv, expects="onednn", known=defects.CONV_CHANNELS_LAST)
cuda(conv2d, stock_conv, known=defects.CONV_CUDA)


@kernel(
    inputs=conv_inputs,
    suites={
        "quick": [layer(2, (4, 4), 16, 3, 1, 1) | {"groups": 2}],
        "nightly": [
            layer(8, (16, 16), 28, kernel, 1, 1) | {"groups": groups}
            for groups, kernel in [(2, 3), (3, 5), (4, 3), (5, 5)]
        ],
    },
    dtypes=DTYPES,
    sampler=lambda rng: draw_conv(rng) | {"groups": rng.randint(2, 5)},
)
def grouped_conv2d(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    stride: Pair,
    padding: Pair,
    dilation: Pair = 1,
    groups: int,
) -> Tensor:
    parts = zip(x.chunk(groups, 1), w.chunk(groups), strict=True)
    y = torch.cat(
        [convolve(*p, stride=stride, padding=padding, dilation=dilation) for p in parts], 1
    )
    return y if b is None else y + b[:, None, None]


def image_channels_last(x: Tensor, *parameters: Tensor) -> tuple[Tensor, ...]:
    """The weights keep their layout: a converted copy would miss their update."""
    return x.clone(memory_format=torch.channels_last), *(p.contiguous() for p in parameters)


native(grouped_conv2d, stock_conv, known=defects.CONV_NATIVE)
onednn(grouped_conv2d, stock_conv, setup=image_to_onednn, known=defects.CONV_ONEDNN)
channels_last(
    grouped_conv2d,
    stock_conv,
    setup=image_channels_last,
    expects="onednn",
    known=defects.CONV_CHANNELS_LAST,
)
cuda(grouped_conv2d, stock_conv, known=defects.CONV_CUDA)


@kernel(
    inputs=lambda shape, widths: [
        Input(*shape, grad=True),
        *(
            Input(w, shape[1], k, k, grad=True)
            for w, k in zip(widths, (1, 3, 5, 1, 3), strict=False)
        ),
    ],
    suites={
        "quick": [{"shape": (2, 8, 12, 12), "widths": (4, 8)}],
        "nightly": {"shape": [(4, 64, 28, 28)], "widths": [(64, 96), (64, 96, 16, 32, 24)]},
    },
    dtypes=DTYPES,
    sampler=lambda rng: {
        "shape": (rng.randint(1, 3), draw_channels(rng), *draw_pair(rng, 1, 7)),
        "widths": tuple(draw_channels(rng) for _ in range(rng.randint(2, 5))),
    },
)
def concat(x: Tensor, *weights: Tensor) -> Tensor:
    y = x.new_zeros(len(x), sum(map(len, weights)), *x.shape[2:])
    start = 0
    for w in weights:
        y[:, start : (start := start + len(w))] = convolve(x, w, padding=w.shape[2] // 2)
    return y


def stock_concat(x: Tensor, *weights: Tensor) -> Tensor:
    return torch.cat([F.conv2d(x, w, padding=w.shape[2] // 2) for w in weights], 1)


native(concat, stock_concat)
channels_last(concat, stock_concat, expects="onednn", known=defects.CONCAT_CHANNELS_LAST)
cuda(concat, stock_concat, known=defects.CONV_CUDA)
