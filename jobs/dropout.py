"""Dropout. Its oracles read the mask from the output; statistics judge the mask itself."""

import math
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys import Input, kernel

from ._backends import DTYPES, cuda, native

FALSE_ALARM = 1e-9


def require_share(what: str, hits: Tensor, chance: float) -> None:
    """A two-sided binomial test, by Chernoff's bound on the tail."""
    share = hits.sum().item() / hits.numel()
    sides = ((share, chance), (1 - share, 1 - chance))
    divergence = sum(seen * math.log(seen / expected) for seen, expected in sides if seen)
    if 2 * math.exp(-hits.numel() * divergence) < FALSE_ALARM:
        raise AssertionError(f"{share:.2%} of {hits.numel():,} {what}; expected {chance:.2%}")


def fair_masks(outputs: Tensor, *, p: float, training: bool = True) -> None:
    if training:
        kept = (outputs != 0).flatten(1)
        pairs, alike = len(kept) // 2 * 2, p**2 + (1 - p) ** 2
        require_share("elements are kept", kept, 1 - p)
        require_share(
            "mask elements repeat in the next call", kept[:pairs:2] == kept[1:pairs:2], alike
        )
        require_share("mask elements equal their neighbour", kept[:, :-1:2] == kept[:, 1::2], alike)


def draw_dropout(rng: Random) -> dict[str, Any]:
    return {"shape": (rng.randint(1, 8), rng.randint(64, 200)), "p": rng.randint(1, 9) / 10}


OPTIONS: dict[str, Any] = {
    "inputs": lambda shape: [Input(*shape, grad=True)],
    "suites": {
        "quick": [{"shape": (64, 256), "p": 0.5}],
        "nightly": {"shape": [(128, 4096)], "p": [0.1, 0.5]},
    },
    "dtypes": DTYPES,
    "statistics": fair_masks,
}


@kernel(**OPTIONS, sampler=draw_dropout)
def dropout(x: Tensor, *, p: float, observed: Tensor) -> Tensor:
    return torch.where(observed != 0, x / (1 - p), 0.0)


native(dropout, F.dropout)
dropout.impl("in_place", in_place=True)(lambda x, p: F.dropout(x, p, inplace=True))
cuda(dropout, F.dropout)


@kernel(
    **OPTIONS
    | {"suites": OPTIONS["suites"] | {"quick": [{"shape": (64, 256), "p": 0.5, "training": True}]}},
    grid={"training": [True, False]},
    sampler=lambda rng: draw_dropout(rng) | {"training": rng.choice([True, False])},
)
def classic_dropout(x: Tensor, *, p: float, training: bool, observed: Tensor) -> Tensor:
    """The older form, which scales at inference instead."""
    return torch.where(observed != 0, x, 0.0) if training else x * (1 - p)


def stock_classic(x: Tensor, *, p: float, training: bool) -> Tensor:
    return x * (torch.empty_like(x).bernoulli_(1 - p) if training else 1 - p)


native(classic_dropout, stock_classic)
cuda(classic_dropout, stock_classic)
