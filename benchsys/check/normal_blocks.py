"""Normal values for a large tensor, at little more than the cost of copying them."""

import math
from collections.abc import Iterator

import torch
from torch import Generator, Tensor

_BLOCK = 65_521  # a prime, so that no row or tile lines up with the blocks
_OFFSETS = 1 << 17


def normal_blocks(
    count: int, dtype: torch.dtype, generator: Generator
) -> Iterator[tuple[int, Tensor]]:
    """Consecutive blocks, each with its start. One block's memory serves for the next.

    A block is the difference of two windows, at random offsets into two pools of normal values.
    There is no period: two blocks are equal with a chance of 2⁻³⁴.
    """
    pools = torch.randn(2, _OFFSETS + _BLOCK, dtype=dtype, generator=generator)
    first, second = pools.sub_(pools.mean(1, keepdim=True)).mul_(math.sqrt(0.5))
    starts, block = range(0, count, _BLOCK), torch.empty(_BLOCK, dtype=dtype)
    offsets = torch.randint(_OFFSETS, (len(starts), 2), generator=generator).tolist()
    for start, (i, j) in zip(starts, offsets, strict=True):
        torch.sub(first[i : i + _BLOCK], second[j : j + _BLOCK], out=block)
        yield start, block[: count - start]
