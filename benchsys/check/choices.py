"""The operators that choose among scores, and making them choose as an implementation did."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload

CHOICE = "choice of "
NEARLY_EQUAL = 2.0**-21
"""A softmax or a sigmoid in float32, which a kernel may choose by, makes such scores equal."""
_ATEN = torch.ops.aten
CHOOSING = frozenset(
    {_ATEN.topk.default, _ATEN.sort.default, _ATEN.sort.stable, _ATEN.kthvalue.default}
    | {_ATEN.argmax.default, _ATEN.argmin.default, _ATEN.max.dim, _ATEN.min.dim, _ATEN.median.dim}
)


class Choice(NamedTuple):
    """One call of such an operator, with the choices of each row along the last dimension."""

    scores: Tensor
    dim: int
    shape: torch.Size
    """That of the indices, as the operator returns them."""
    several: bool
    ordered: bool
    stable: bool

    @staticmethod
    def of(func: OpOverload, args: list[Any], kwargs: dict[str, Any], indices: Tensor) -> "Choice":
        given = {a.name: a.default_value for a in func._schema.arguments}
        given |= dict(zip(given, args, strict=False)) | kwargs
        scores, dim = torch.atleast_1d(args[0]), given["dim"]
        if dim is None:
            scores, dim = scores.flatten(), 0
        several = func.overloadpacket in (_ATEN.topk, _ATEN.sort)
        options = bool(given.get("sorted", True)), bool(given.get("stable"))
        return Choice(scores.movedim(dim, -1), dim, indices.shape, several, *options)

    def in_rows(self, indices: Tensor) -> Tensor:
        if self.several:
            return indices.reshape(indices.shape or 1).movedim(self.dim, -1)
        return indices.reshape(*self.scores.shape[:-1], 1)

    def as_returned(self, rows: Tensor) -> Tensor:
        return (rows.movedim(-1, self.dim) if self.several else rows).reshape(self.shape).clone()

    def results(self, indices: Tensor, usual: Any) -> Any:
        """What the operator, which returned `usual`, would return for these indices in rows."""
        if isinstance(usual, Tensor):
            return self.as_returned(indices)
        return self.as_returned(self.scores.gather(-1, indices)), self.as_returned(indices)


def indices_in(result: Any) -> Tensor:
    indices: Tensor = result if isinstance(result, Tensor) else result[1]
    return indices


@dataclass
class Followed:
    """The indices that an implementation returned, for one call of the oracle to take over."""

    name: str
    """Of the output that holds them."""
    indices: Tensor
    """In rows, with −1 where the output does not show the choice."""
    best: Tensor | None = None
    """The oracle's own choice, kept from its first run so that noise does not change it."""

    def take_over(self, choice: Choice, usual: Any) -> tuple[Any, Tensor]:
        """The operator's results, and by how much each chosen score misses the best one."""
        if self.best is None:
            self.best = choice.in_rows(indices_in(usual)).cpu()
        device, shown = choice.scores.device, self.indices >= 0
        taken = _completed(self.indices, self.best, choice.scores.shape[-1]).to(device)
        best, chosen = (choice.scores.gather(-1, i).double() for i in (self.best.to(device), taken))
        if not choice.ordered:
            best, chosen = best.sort().values, chosen.sort().values
        alike = torch.isclose(best, chosen, 0.0, NEARLY_EQUAL, equal_nan=True) | ~shown.to(device)
        return choice.results(taken, usual), choice.as_returned(
            (best - chosen).masked_fill(alike, 0)
        )


def _completed(shown: Tensor, best: Tensor, candidates: int) -> Tensor:
    """The places that are not shown get the best of the remaining candidates, in order."""
    hidden = shown < 0
    if not hidden.any():
        return shown
    used = torch.zeros(*shown.shape[:-1], candidates + 1, dtype=torch.uint8)
    used.scatter_(-1, shown.masked_fill(hidden, candidates), 1)
    remaining = best.gather(-1, used.gather(-1, best).argsort(stable=True))
    return torch.where(hidden, remaining.gather(-1, (hidden.cumsum(-1) - 1).clamp_min(0)), shown)


def with_ties_broken(
    choice: Choice, usual: Any, choose: Callable[[Tensor], Any], turn: float
) -> Any:
    """The results if equal scores are ranked by position, starting `turn` of the way round.

    A negative `turn` ranks them in reverse. `choose` calls the operator on other scores.
    """
    count, scores = choice.scores.shape[-1], choice.scores.double()
    rank = (torch.arange(count, device=scores.device) - round(turn * count)) % count
    rank = rank.double() / count * (-1 if turn < 0 else 1)
    nudged = scores + rank * (scores.abs().nan_to_num(0, 0, 0) * 2.0**-36 + NEARLY_EQUAL)
    indices = choice.in_rows(indices_in(choose(nudged.movedim(-1, choice.dim))))
    return choice.results(indices, usual)
