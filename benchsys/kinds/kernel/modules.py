"""A module as an oracle, and a copy of it as an implementation. Their weights are inputs."""

import copy
import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from benchsys.check.candidate import Candidate
from benchsys.check.problem import Problem
from benchsys.check.state import same_values
from benchsys.errors import UsageError
from benchsys.kinds.kernel.module_job import Module
from benchsys.spec.arguments import tensor_names
from benchsys.spec.binding import bind, evaluate, parameters, positional_names
from benchsys.spec.inputs import Input

_SPREAD = 0.2
_GROUP = 32
_STATISTICS = ("running_mean", "running_var")


def with_module(job: Module, problem: Problem) -> Problem:
    """`problem` has the declared inputs. The module's parameters and buffers follow them."""
    net, trained = _built(job, problem), bool(evaluate(job.backward, problem.values))
    weights = dict(net.named_parameters()) | dict(net.named_buffers())
    inputs = tuple(
        Input(*x.shape, values=x.detach(), dtype=x.dtype, grad=trained and x.requires_grad)
        for x in weights.values()
    )
    declared = problem.inputs if trained else tuple(i.with_grad(False) for i in problem.inputs)
    template = problem.arguments or (...,) * len(declared)
    own = tensor_names(template, positional_names(net))
    return replace(
        problem,
        oracle=ModuleOracle(net, len(template), list(weights)),
        inputs=declared + inputs,
        arguments=template + (...,) * len(inputs),
        given_names=(*own, *(f"self.{name}" if name in own else name for name in weights)),
    )


def _built(job: Module, problem: Problem) -> nn.Module:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(problem.seed)
        net = bind(job.oracle, {**problem.values, "device": "cpu"})()
        if not isinstance(net, nn.Module):
            raise UsageError(f"{job.name} must return an nn.Module, not a {type(net).__name__}")
        net = copy.deepcopy(net)  # it may be a global, which other cases use
        _vary_constants(net)
    if not any(parameter.name == "dtype" for parameter in parameters(job.oracle)):
        net.to(problem.dtype)
    training = evaluate(job.training, problem.values)
    return net if training is None else net.train(bool(training))


@torch.no_grad()
def _vary_constants(net: nn.Module) -> None:
    """A weight of all ones, or a bias of zeros, would hide a kernel that ignores it."""
    statistics = [x for name, x in net.named_buffers() if name.endswith(_STATISTICS)]
    for x in [*net.parameters(), *statistics]:
        if x.is_floating_point() and x.itemsize > 1 and x.numel() and x.min() == x.max():
            noise = _SPREAD * torch.randn(x.shape)
            x.copy_(x * noise.exp() if x.any() else noise)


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


def with_copy(candidate: Candidate, oracle: ModuleOracle) -> Candidate:
    """The candidate's function takes a copy of the module, and returns what to call."""
    under_test = _Copy(candidate, oracle)
    return replace(candidate, function=under_test, setup=under_test.build, adopt=under_test.adopt)


class _Copy:
    def __init__(self, candidate: Candidate, oracle: ModuleOracle) -> None:
        self._candidate, self._oracle = candidate, oracle
        self._buffers: dict[str, tuple[nn.Module, str, Tensor]] = {}

    @functools.cached_property
    def _built(self) -> tuple[Any, dict[str, Tensor]]:
        """What to call, and its own tensor for each of the oracle's weights."""
        candidate, oracle = self._candidate, self._oracle
        net = candidate.device.put_module(copy.deepcopy(oracle.net))
        places = _places(net)
        with torch.enable_grad():
            call = bind(candidate.function, candidate.values, 1)(net)
        if not callable(call):
            raise UsageError(f"it must return something to call, not a {type(call).__name__}")
        places |= _places(net)  # it may have replaced layers, in this module or in a new one
        if isinstance(call, nn.Module):
            places |= _places(getattr(call, "_orig_mod", call))
        own, theirs = {}, dict(oracle.net.named_buffers())
        for name, x in (dict(oracle.net.named_parameters()) | theirs).items():
            tensor = places[name][2]
            if name not in theirs and tensor.shape == x.shape:
                own[name] = tensor
            elif name in theirs and same_values(tensor.cpu(), x):  # or it has folded it
                own[name], self._buffers[name] = tensor, places[name]
        return call, own

    def build(self, *args: Any) -> None:
        self._built  # noqa: B018  (it is computed, outside the timed call)

    def adopt(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        own, count = self._built[1], len(tensors) - len(self._oracle.names)
        adopted = list(tensors[:count])
        for name, x in zip(self._oracle.names, tensors[count:], strict=True):
            if name in self._buffers:
                own[name].data.copy_(x)
            elif name in own and torch.is_grad_enabled() and own[name].is_floating_point():
                own[name].requires_grad_(x.requires_grad)
            adopted.append(own.get(name, x) if name in self._buffers or x.requires_grad else x)
        return adopted

    def __call__(self, *args: Any) -> Any:
        result = self._built[0](*args[: self._oracle.arguments])
        for owner, attribute, tensor in self._buffers.values():
            if (assigned := owner._buffers.get(attribute)) is not tensor and assigned is not None:
                owner._buffers[attribute] = tensor
                tensor.data.copy_(assigned.detach())
        return result


def _places(net: nn.Module) -> dict[str, tuple[nn.Module, str, Tensor]]:
    """Each parameter and buffer, with the module that holds it and its name there."""
    found = {}
    for prefix, owner in net.named_modules():
        tensors: Mapping[str, Tensor | None] = owner._parameters | owner._buffers
        for attribute, x in tensors.items():
            if x is not None:
                found[f"{prefix}.{attribute}".lstrip(".")] = owner, attribute, x
    return found
