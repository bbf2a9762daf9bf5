"""An example Triton kernel, in a file of its own so that only GPU nodes need to import Triton."""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit  # type: ignore[untyped-decorator]
def _softmax_row(source, target, width, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    """One program a row: a first sweep keeps a running maximum and sum, a second writes."""
    start = tl.program_id(0).to(tl.int64) * width
    peaks = tl.full([BLOCK], -3.0e38, tl.float32)  # finite, so that empty lanes give no NaN
    totals = tl.zeros([BLOCK], tl.float32)
    for first in range(0, width, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        x = tl.load(source + start + columns, mask=columns < width, other=float("-inf"))
        higher = tl.maximum(peaks, x.to(tl.float32))
        totals = totals * tl.exp(peaks - higher) + tl.exp(x.to(tl.float32) - higher)
        peaks = higher
    peak = tl.max(peaks, 0)
    total = tl.sum(totals * tl.exp(peaks - peak), 0)
    for first in range(0, width, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        x = tl.load(source + start + columns, mask=columns < width, other=0.0)
        shares = tl.exp(x.to(tl.float32) - peak) / total
        tl.store(target + start + columns, shares.to(target.dtype.element_ty), mask=columns < width)


def softmax_by_rows(x: Tensor) -> Tensor:
    y, width = torch.empty_like(x), x.shape[-1]
    block = min(triton.next_power_of_2(width), 2048)
    _softmax_row[(x.numel() // width,)](x, y, width, BLOCK=block)
    return y
