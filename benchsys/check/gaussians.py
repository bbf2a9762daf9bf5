"""The random numbers behind simulated rounding."""

import functools
import math
import random

import torch
from torch import Tensor


class Gaussians:
    """Standard normal noise, cut from one pool because drawing it would be most of the cost.

    It is drawn on the host, so that σ is the same on every device.
    """

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self._offsets = random.Random(seed)
        self._pool = torch.empty(0, dtype=torch.float64)
        self._copies: dict[torch.device, Tensor] = {}

    def like(self, tensor: Tensor) -> Tensor:
        count = tensor.numel()
        spare = max(count // 8, 1 << 13)
        if self._pool.numel() < count + spare:
            self._pool = torch.randn(count + 2 * spare, generator=self._generator).double()
            self._copies.clear()
        if (pool := self._copies.get(tensor.device)) is None:
            pool = self._copies[tensor.device] = self._pool.to(tensor.device)
        start = self._offsets.randrange(pool.numel() - count)
        return pool.as_strided(tensor.shape, _strides(tensor.shape), start)


@functools.lru_cache(maxsize=1024)
def _strides(shape: torch.Size) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
