"""The defects and imprecisions of stock torch that the built-in jobs meet; see docs/defects.md."""

import math

import torch

from benchsys import Known

from ._windows import Pair, pair

HALF = (torch.bfloat16, torch.float16)


def _has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def _misses_the_image(
    size: Pair, kernel: Pair, stride: Pair, padding: Pair, dilation: Pair = 1
) -> bool:
    """Whether every window lies wholly in the padding to the left or the right."""
    width, k, s, p, d = (pair(value)[1] for value in (size, kernel, stride, padding, dilation))
    starts = range(-p, width + p - d * (k - 1), s)
    return not any(0 <= start + tap * d < width for start in starts for tap in range(k))


def _is_narrow(size: Pair, kernel: Pair, dilation: Pair = 1) -> bool:
    return _has_avx512() and pair(size)[1] <= pair(dilation)[1] * (pair(kernel)[1] - 1)


def _overhangs(shape: tuple[int, ...], kernel: Pair, stride: Pair, padding: Pair) -> bool:
    sides = zip(shape[2:], *map(pair, (kernel, stride, padding)), strict=True)
    return any((size + 2 * p - k) % s for size, k, s, p in sides)


_BATCH_IN_HALF = "ATen sums a convolution's weight gradient over the batch in half precision"
CONV_NATIVE = [
    Known(_BATCH_IN_HALF, lambda dtype, batch: dtype in HALF and batch >= 256),
    Known(_BATCH_IN_HALF, lambda dtype, batch: dtype in HALF and batch >= 16, imprecise=True),
]
_UNWRITTEN_GRADIENT = Known(
    "oneDNN leaves part of a bfloat16 weight gradient unwritten on a narrow image",
    lambda dtype, size, kernel, dilation=1: (
        dtype is torch.bfloat16 and _is_narrow(size, kernel, dilation)
    ),
)

CONV_ONEDNN = [_UNWRITTEN_GRADIENT]
CONV_CHANNELS_LAST = [
    Known(
        "oneDNN crashes on channels_last when every window lies in the padding", _misses_the_image
    ),
    _UNWRITTEN_GRADIENT,
    Known("oneDNN miscomputes a channels_last image that is narrower than the kernel", _is_narrow),
    *CONV_NATIVE,
]
CONV_CUDA = Known("cuDNN may choose FFT or Winograd convolution", imprecise=True)
CONCAT_CHANNELS_LAST = Known(
    "oneDNN miscomputes a channels_last image that is narrower than the kernel",
    lambda shape, widths: _is_narrow(shape[2:], 5 if len(widths) > 2 else 3),
)
AVG_POOL_ONEDNN = Known(
    "oneDNN's average pooling counts what overhangs the padding in ceil mode",
    lambda shape, kernel, stride, padding, ceil_mode, count_padding: (
        ceil_mode and count_padding and _overhangs(shape, kernel, stride, padding)
    ),
)
BATCH_NORM_ONEDNN = Known(
    "oneDNN's batch norm reads bfloat16 parameters as float32",
    lambda dtype: dtype is torch.bfloat16,
)
BATCH_NORM_CHANNELS_LAST = Known(
    "ATen's channels_last batch norm sums each channel in order, and loses digits on a long one",
    lambda shape: math.prod(shape) // shape[1] > 10_000,
    imprecise=True,
)
BATCH_NORM_NATIVE = Known(
    "ATen's half-precision batch norm loses digits in the gradient of a long transposed input",
    lambda dtype, shape: dtype in HALF and math.prod(shape) // shape[1] > 10_000,
    imprecise=True,
)
_ROWS_IN_HALF = "ATen sums layer norm's parameter gradients in half precision"
LAYER_NORM_NATIVE = [
    Known(_ROWS_IN_HALF, lambda dtype, rows: dtype in HALF and rows >= 256),
    Known(_ROWS_IN_HALF, lambda dtype: dtype in HALF, imprecise=True),
]
RELU_ONEDNN = Known("oneDNN's ReLU turns NaN into 0", lambda nan=False: nan)
ATTENTION_NATIVE = Known(
    "flash attention's backward pass recomputes its scores, and rounds them another way",
    lambda dtype: dtype is torch.float32,
    imprecise=True,
)
ADAMW_FUSED = Known("ATen's fused AdamW ignores the strides of its tensors")
