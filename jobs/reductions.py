"""Sums along some dimensions."""

import torch
from torch import Tensor

from benchsys import kernel

from ._backends import DTYPES, compiled, cuda, native
from ._ramp import draw_shape, one_input


@kernel(
    inputs=one_input,
    suites={
        "quick": {"shape": [(256, 128)]},
        "nightly": {"shape": ["ramp", (2048, 1024), (100_000, 16)]},
    },
    dtypes=DTYPES,
    sampler=lambda rng: draw_shape(rng, least=2),
)
def sum_rows(x: Tensor) -> Tensor:
    """One value a column. Every dimension but the last counts rows."""
    rows = x.flatten(0, -2)
    return torch.ones(len(rows)) @ rows


def stock_sum_rows(x: Tensor) -> Tensor:
    return x.sum(tuple(range(x.dim() - 1)))


native(sum_rows, stock_sum_rows)
compiled(sum_rows, stock_sum_rows)
cuda(sum_rows, stock_sum_rows)


@kernel(
    inputs=one_input,
    suites={
        "quick": [{"shape": (8, 16, 16, 16), "dim": 1}],
        "nightly": {"shape": ["ramp", (32, 64, 28, 28)], "dim": [0, 1, 2]},
    },
    dtypes=DTYPES,
    sampler=lambda rng: (p := draw_shape(rng, least=2)) | {"dim": rng.randrange(len(p["shape"]))},
)
def sum_except_dim(x: Tensor, *, dim: int) -> Tensor:
    kept = x.movedim(dim, 0).flatten(1)
    return kept @ torch.ones(kept.shape[1])


def stock_sum_except_dim(x: Tensor, *, dim: int) -> Tensor:
    return x.sum([other for other in range(x.dim()) if other != dim])


native(sum_except_dim, stock_sum_except_dim)
cuda(sum_except_dim, stock_sum_except_dim)
