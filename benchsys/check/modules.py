"""A module as an oracle, whose weights are inputs, and implementations that have their own."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from benchsys.check.candidate import Candidate
from benchsys.check.problem import Problem
from benchsys.spec.binding import Function
from benchsys.spec.inputs import Input

_SPREAD = 0.2
_GROUP = 32
_STATISTICS = ("running_mean", "running_var")


class Place(NamedTuple):
    """A parameter or a buffer, with the module that holds it and its name there."""

    owner: nn.Module
    attribute: str
    tensor: Tensor

    @property
    def is_buffer(self) -> bool:
        return self.attribute in self.owner._buffers

    @property
    def hides_faults(self) -> bool:
        """A weight of all ones, or a bias of zeros, would hide a kernel that ignores it."""
        x, learnt = self.tensor, not self.is_buffer or self.attribute.endswith(_STATISTICS)
        wide = x.is_floating_point() and x.itemsize > 1
        return bool(learnt and wide and x.numel() and x.min() == x.max())


Built = tuple[Function, dict[str, Place]]
"""What to call, and its own tensor for each of the oracle's weights that it has."""


def places(net: nn.Module) -> dict[str, Place]:
    found = {}
    for prefix, owner in net.named_modules():
        tensors: Mapping[str, Tensor | None] = dict(owner._parameters.items())
        for attribute, x in (*tensors.items(), *owner._buffers.items()):
            if x is not None:
                found[f"{prefix}.{attribute}".lstrip(".")] = Place(owner, attribute, x)
    return found


def weights_of(net: nn.Module) -> dict[str, Place]:
    """Parameters and then buffers. A tied one has only its first name."""
    found = places(net)
    return {name: found[name] for name, _ in (*net.named_parameters(), *net.named_buffers())}


def varied(constant: Tensor) -> Tensor:
    """Values near it, from torch's own generator."""
    noise = _SPREAD * torch.randn(constant.shape)
    return constant.detach().cpu() * noise.exp() if constant.any() else noise


def as_input(weight: Tensor, trained: bool) -> Input:
    return Input(*weight.shape, values=weight.detach(), dtype=weight.dtype, grad=trained)


@torch.no_grad()
def with_uneven_weights(problem: Problem, oracle: "ModuleOracle") -> Problem:
    """For the weights that are rounded. As initialised, all their scales would be alike."""
    net, inputs = copy.deepcopy(oracle.net), list(problem.inputs)
    first, generator = len(inputs) - len(oracle.names), torch.Generator().manual_seed(problem.seed)
    weights = dict(net.named_parameters()) | dict(net.named_buffers())
    for position, _ in problem.rounds:
        if position >= first and (x := weights[oracle.names[position - first]]).dim() > 1:
            rows = torch.rand((len(x), *[1] * (x.dim() - 1)), generator=generator)
            groups = torch.rand(x.shape[-1] // _GROUP + 1, generator=generator)
            x.mul_((2 * rows + groups.repeat_interleave(_GROUP)[: x.shape[-1]] * 2 - 2).exp2())
            inputs[position] = inputs[position].replaced(values=x.detach())
    changed = ModuleOracle(net, oracle.arguments, oracle.names)
    return replace(problem, oracle=changed, inputs=tuple(inputs))


class ModuleOracle:
    """It takes the module's arguments, and then its weights."""

    def __init__(self, net: nn.Module, arguments: int, names: list[str]) -> None:
        self.net, self.arguments, self.names = net, arguments, names

    def __call__(self, *args: Any) -> Any:
        given = dict(zip(self.names, args[self.arguments :], strict=True))
        used = dict(given)
        result = torch.func.functional_call(self.net, used, tuple(args[: self.arguments]))
        for name, x in given.items():
            if used[name] is not x:  # the module has assigned to a buffer
                x.copy_(used[name].detach())
        return result


def with_weights(
    candidate: Candidate, oracle: ModuleOracle, build: Callable[[], Built]
) -> Candidate:
    """`build` is called once, outside any timed call."""
    under_test = _WithWeights(oracle, build)
    return replace(candidate, function=under_test, setup=under_test.build, adopt=under_test.adopt)


class _WithWeights:
    def __init__(self, oracle: ModuleOracle, build: Callable[[], Built]) -> None:
        self._oracle, self._built = oracle, functools.cache(build)

    @functools.cached_property
    def _buffers(self) -> dict[str, Place]:
        theirs = dict(self._oracle.net.named_buffers())
        return {name: place for name, place in self._built()[1].items() if name in theirs}

    def build(self, *args: Any) -> None:
        self._buffers  # noqa: B018  (it is computed, outside the timed call)

    def adopt(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        own = {name: place.tensor for name, place in self._built()[1].items()}
        count = len(tensors) - len(self._oracle.names)
        adopted = list(tensors[:count])
        for name, x in zip(self._oracle.names, tensors[count:], strict=True):
            if name in self._buffers:
                own[name].data.copy_(x)
            elif name in own and torch.is_grad_enabled() and own[name].is_floating_point():
                own[name].requires_grad_(x.requires_grad)
            adopted.append(own.get(name, x) if name in self._buffers or x.requires_grad else x)
        return adopted

    def __call__(self, *args: Any) -> Any:
        result = self._built()[0](*args[: self._oracle.arguments])
        for owner, attribute, tensor in self._buffers.values():
            if (assigned := owner._buffers.get(attribute)) is not tensor and assigned is not None:
                owner._buffers[attribute] = tensor
                tensor.data.copy_(assigned.detach())
        return result
