"""For each family of operators, which elements of its operands a part of its result needs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check.liveness import Mask, View, both

Step = Callable[[Mask], None]
"""Given the live elements of an operator's result, it marks those of the operands."""

_MASKING = -1e4  # what is added to a score to remove it is at most this


def on_host(value: Any) -> Any:
    """A copy, since the oracle may go on to change its indices."""
    if isinstance(value, list | tuple):
        return [on_host(item) for item in value]
    return value.detach().to("cpu", copy=True) if isinstance(value, Tensor) else value


def nonzero(x: Tensor) -> Mask:
    return True if (mask := (x != 0).cpu()).all() else mask


def gather(
    func: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], operands: list[View]
) -> Step:
    """The operator only moves its first operand's elements, so it can move their positions."""
    source, *indices = operands

    def back(live: Mask) -> None:
        for view in indices:
            view.need()
        if source.whole and not any(source.stride):
            source.need()
        elif source.buffer.live is not True:
            taken = func(source.within(source.buffer.positions), *args, **kwargs)
            source.buffer.elements()[taken if isinstance(live, bool) else taken[live]] = True

    return back


def scatter(name: str, where: Sequence[Any], accumulates: bool, operands: list[View]) -> Step:
    """In place. What it does not overwrite stays as live as it was."""
    target, *others = operands

    def back(live: Mask) -> None:
        for view in others:
            view.need()
        if target.buffer.live is False or accumulates or 0 in target.stride:
            return
        own = target.within(target.buffer.elements())
        if "index_put" in name:
            torch.ops.aten.index_put_(own, where[0], own.new_zeros(()))
        elif name in ("index_copy", "index_fill"):
            own.index_fill_(where[0], where[1], False)
        elif name == "scatter":
            own.scatter_(where[0], where[1], False)

    return back


def unmasked(
    name: str, args: Sequence[Any], xs: list[Tensor], operands: list[View], y: Tensor
) -> dict[int, Mask]:
    """By the position of an element-wise operator's operand, where it has any effect."""
    if name == "where" and len(xs) == 3:
        return {1: (chosen := on_host(xs[0]).bool()), 2: ~chosen}
    if name == "masked_fill":
        return {0: ~xs[1].cpu()}
    if name in ("tril", "triu"):
        ones = torch.ones(y.shape[-2:], dtype=torch.bool, device="cpu")
        return {0: getattr(ones, name)(*args[1:])}
    if name not in ("add", "mul") or len(xs) != 2 or y.is_complex():
        return {}
    for own in (0, 1):
        other, multiplied = xs[1 - own], operands[own].buffer.multiplied
        if other is y:  # it has been overwritten
            continue
        if name == "mul" and (multiplied or other.numel() < y.numel()):
            if (kept := nonzero(other)) is not True:
                return {own: kept}
        elif multiplied and other.is_floating_point() and other.min() <= _MASKING:
            return {own: (other > _MASKING).cpu()}
    return {}


def pointwise(operands: list[View], masks: Mapping[int, Mask]) -> Step:
    def back(live: Mask) -> None:
        for position, view in enumerate(operands):
            view.need(both(live, masks.get(position, True)))

    return back


def along(dims: Sequence[int], operand: View) -> Step:
    """A reduction, a scan or a softmax."""
    rank = len(operand.shape)

    def back(live: Mask) -> None:
        if isinstance(live, Tensor):
            for dim in sorted(dim % rank for dim in dims) if live.dim() < rank else ():
                live = live.unsqueeze(dim)
            live = live.any(list(dims), keepdim=True)
        operand.need(live)

    return back


def cat(dim: int, operands: list[View]) -> Step:
    filled = [view for view in operands if 0 not in view.shape]

    def back(live: Mask) -> None:
        sizes = [view.shape[dim] for view in filled]
        parts = [live] * len(filled) if isinstance(live, bool) else live.split(sizes, dim)
        for view, part in zip(filled, parts, strict=True):
            view.need(part)

    return back


def product(live: Mask, left: View, a: Mask, right: View) -> None:
    """`a` tells where the left matrix is not zero, as attention's weights are for masked keys."""
    rows, columns = _any(live, -1), _any(live, -2)
    left.need(rows)
    terms = _any(both(a, rows), -2) if isinstance(a, Tensor) else True
    right.need(both(columns, terms.mT if isinstance(terms, Tensor) else terms))


def _any(mask: Mask, dim: int) -> Mask:
    return mask if isinstance(mask, bool) else mask.any(dim, keepdim=True)
