"""Operators and their noise on a batch: every tensor has one more dimension, in front."""

import functools
from typing import Any, cast

from torch import Tensor
from torch._C import _functorch
from torch._ops import OpOverload

from benchsys.check.operators import facts
from benchsys.check.promotion import tensors_in

_ELEMENTWISE = ("_to_copy", "copy", "zero")  # besides those that torch tags as pointwise


def broadcasts(func: OpOverload) -> bool:
    """Whether the operator takes a batch as it is, once its operands have the same rank."""
    return facts(func).pointwise or facts(func).name in _ELEMENTWISE


def aligned(tensors: list[Tensor]) -> list[Tensor]:
    """With equal ranks, so that broadcasting pairs one batch dimension with the other."""
    rank = max(map(Tensor.dim, tensors))
    return [
        x if x.dim() == rank else x.view(x.shape[0], *[1] * (rank - x.dim()), *x.shape[1:])
        for x in tensors
    ]


@functools.cache
def batched(func: OpOverload, shared: tuple[int, ...]) -> OpOverload:
    """`shared` has the positions of the operands that are the same throughout the batch."""
    return func if broadcasts(func) else cast(OpOverload, _Mapped(func, shared))


class _Mapped:
    """An operator under vmap, which passes for the operator itself so that its rule applies.

    It takes the steps of `torch.vmap` without the checks, which cost many times the operator.
    """

    def __init__(self, func: OpOverload, shared: tuple[int, ...]) -> None:
        self.unbatched, self._shared = func, shared

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unbatched, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tensors = tensors_in(args)
        size = tensors[0].shape[0]
        level = _functorch._vmap_increment_nesting(size, "error")
        try:
            operands = [
                x[0] if position in self._shared else _functorch._add_batch_dim(x, 0, level)
                for position, x in enumerate(tensors)
            ]
            result = self.unbatched(*replaced(args, operands), **kwargs)
            if facts(self.unbatched).mutable:
                return args[0]
            outputs = [_functorch._remove_batch_dim(y, level, size, 0) for y in tensors_in(result)]
        finally:
            _functorch._vmap_decrement_nesting()
        outputs = [y.contiguous() for y in outputs]  # a shared result has only been expanded
        return outputs[0] if isinstance(result, Tensor) else outputs


def unbatched(func: OpOverload) -> OpOverload:
    return getattr(func, "unbatched", func)


def replaced(args: Any, tensors: list[Tensor]) -> list[Any]:
    """An operator's arguments with these tensors in place of its own."""
    take = iter(tensors).__next__

    def swap(item: Any) -> Any:
        if isinstance(item, list):
            return list(map(swap, item))
        return take() if isinstance(item, Tensor) else item

    return list(map(swap, args))
