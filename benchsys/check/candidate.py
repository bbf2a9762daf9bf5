"""Calling an implementation, forward and backward."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from benchsys.check.guards import BrokenRuleError, NoGradientError
from benchsys.check.outputs import comparable, named
from benchsys.check.state import State
from benchsys.devices.cpu import CPU
from benchsys.devices.device import Device
from benchsys.spec.arguments import Template, filled
from benchsys.spec.binding import Function, bind

Cotangents = Callable[[str, torch.Size, torch.dtype], Tensor]


class _NoLeaf(torch.autograd.Function):
    """The same memory as an earlier layer's output, since autograd forbids writing to a leaf."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.data

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient


no_leaf: Callable[[Tensor], Tensor] = _NoLeaf.apply


@dataclass(frozen=True)
class Candidate:
    """An implementation. The options are those of `Kernel.impl`, as they are at one point."""

    function: Function
    device: Device = CPU
    values: Mapping[str, Any] = field(default_factory=dict)
    """What its functions may ask for by name."""
    setup: Function | None = None
    backward: bool = True
    contiguous: bool = False
    reuses_output: bool = False
    in_place: bool | tuple[str, ...] = False
    overwrites_gradient: bool = False
    tf32: bool = False
    arguments: Template | None = None
    adopt: Callable[[Sequence[Tensor]], list[Tensor]] = list
    """Puts a module's own parameters and buffers in the place of the inputs that stand for them."""

    def writable(self, tensors: Sequence[Tensor], state: State) -> list[Tensor]:
        """The tensors to pass, if the oracle writes to this state."""
        return [
            no_leaf(x) if x.requires_grad and (self.in_place or state.written) else x
            for x in tensors
        ]

    def prepare(self, tensors: Sequence[Tensor]) -> "functools.partial[Any]":
        """Run the untimed setup. The result calls the implementation, on its `args`."""
        args: Sequence[Any] = tensors
        if self.in_place:
            args = [no_leaf(x) if x.requires_grad and x.is_leaf else x for x in tensors]
        args = filled(self.arguments, args)
        if self.setup is not None:
            prepared = bind(self.setup, self.values, len(args))(*args)
            if prepared is not None:
                args = prepared if isinstance(prepared, tuple | list) else [prepared]
        return functools.partial(bind(self.function, self.values, len(args)), *args)

    def outputs(self, returned: Any) -> dict[str, Tensor]:
        outputs = named(returned)
        for name, value in outputs.items():
            if not isinstance(value, Tensor):
                raise BrokenRuleError(f"{name} is a {type(value).__name__}, not a tensor")
        return {name: comparable(value) for name, value in outputs.items()}


def differentiable(outputs: Mapping[str, Tensor], names: Sequence[str] | None) -> list[str]:
    """The outputs to send gradients into: the oracle's, or else all that take one."""
    found = [name for name, y in outputs.items() if y.requires_grad and name in (names or outputs)]
    if not found:
        raise NoGradientError("its output has no gradient (backward=False declares that)")
    return found


def cotangent_for(name: str, output: Tensor, cotangents: Cotangents) -> Tensor:
    """In the output's own layout, as the next layer's gradient would be."""
    values = cotangents(name, output.shape, output.dtype)
    return values.to_mkldnn() if output.is_mkldnn else torch.empty_like(output).copy_(values)
