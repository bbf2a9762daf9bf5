"""Running an implementation's backward pass."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Gradients = Sequence[Tensor | None]


def backward_pass(outputs: Sequence[Tensor], leaves: Sequence[Tensor]) -> Callable[..., Gradients]:
    """It takes the incoming gradients and `retain_graph`, and gives None for an unused leaf."""
    if not _reenters(outputs):
        return functools.partial(torch.autograd.grad, outputs, leaves, allow_unused=True)

    def accumulate(incoming: Sequence[Tensor], retain_graph: bool = False) -> Gradients:
        for leaf in leaves:
            leaf.retain_grad()
            leaf.grad = None
        torch.autograd.backward(outputs, incoming, retain_graph=retain_graph)
        return [leaf.grad for leaf in leaves]

    return accumulate


def _reenters(outputs: Sequence[Tensor]) -> bool:
    """Whether the graph has a reentrant checkpoint, which refuses `torch.autograd.grad`."""
    waiting, seen = [y.grad_fn for y in outputs], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            if node.name() == "CheckpointFunctionBackward":
                return True
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return False
