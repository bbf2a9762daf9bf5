"""The rounding noise of sums, matrix products, convolutions and averages.

Each is linear in every argument, so the operator itself, applied to |x|, x² and [x ≠ 0], gives
every output element's total magnitude, its sum of squares and its number of terms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check import operators
from benchsys.check.operators import Rule
from benchsys.check.promotion import inexact, map_inexact, tensors_in


@dataclass(frozen=True)
class Terms:
    """What the terms of each element of one output amount to."""

    magnitude: Tensor
    length: Tensor
    """The root of the sum of their squares."""
    count: Tensor
    repeats: float
    """The share of terms that equal their neighbour."""

    def noise(self, y: Tensor, u: float, a: float, *, worst: bool, unbiased: bool) -> Tensor:
        """The standard deviation of the error in y.

        u: the terms and the result are each rounded once. a: so is every partial sum.
        `unbiased` says that the terms' signs are independent, so partial sums stay small.
        """
        size = y.abs() + self.length
        partial = size / 2 if unbiased and not worst else self.magnitude
        noise = u * size + a * self.count.sqrt() * partial
        # Equal terms round the same way, so their errors add up instead of cancelling. Summed in
        # order they reach a·n·|y|/2 at most, which this puts at 6σ.
        noise += a * self.repeats**0.5 / 12 * self.count * y.abs()
        if worst:  # an accumulator in the dtype itself; and every rounding in one direction
            noise += u * self.count.sqrt() * self.length + a / 3 * self.count * self.magnitude
        return noise.nan_to_num_(0.0, 0.0, 0.0)


def terms_of(func: OpOverload, rule: Rule, args: list[Any], kwargs: dict[str, Any]) -> list[Terms]:
    """One entry per inexact output. The arguments are left as they are."""
    options = {k: abs(v) if k in ("alpha", "beta") else v for k, v in kwargs.items() if k != "out"}
    functional = func.overloadpacket if "out" in kwargs else func

    def applied(change: Callable[[Tensor], Tensor]) -> list[Tensor]:
        changed = map_inexact(lambda x: change(x.abs()).to(x.dtype), args)
        return [t.abs() for t in tensors_in(functional(*changed, **options)) if inexact(t)]

    magnitudes, squares = applied(lambda x: x), applied(torch.square)
    if rule is Rule.AVERAGE:
        size = operators.window(func, args, magnitudes[0])
        squares, counts = [squares[0] / size], [torch.tensor(size, dtype=torch.float64)]
    else:
        counts = applied(torch.sign)
    repeats = min(map(_repeats, filter(inexact, tensors_in(args))), default=0.0)
    return [
        Terms(magnitude, square.sqrt_(), count, repeats)
        for magnitude, square, count in zip(magnitudes, squares, counts, strict=True)
    ]


def _repeats(x: Tensor) -> float:
    """Whole numbers do not count, since they add up exactly."""
    flat = x.flatten()[: 1 << 16].abs()
    equal = (flat[1:] == flat[:-1]) & (flat[1:] != flat[1:].round())
    return equal.sum().item() / max(flat.count_nonzero().item(), 1)
