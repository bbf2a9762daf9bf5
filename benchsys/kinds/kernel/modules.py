"""A module job's reference, and the copy of it that each implementation gets."""

import copy
import functools
from dataclasses import replace

import torch
from torch import nn

from benchsys.check.candidate import Candidate
from benchsys.check.modules import (
    Built,
    ModuleOracle,
    as_input,
    places,
    varied,
    weights_of,
    with_weights,
)
from benchsys.check.problem import Problem
from benchsys.check.state import same_values
from benchsys.errors import UsageError
from benchsys.kinds.kernel.module_job import Module
from benchsys.spec.arguments import tensor_names
from benchsys.spec.binding import bind, evaluate, parameters, positional_names


def with_module(job: Module, problem: Problem) -> Problem:
    """`problem` has the declared inputs. The module's parameters and buffers follow them."""
    net, trained = _built(job, problem), bool(evaluate(job.backward, problem.values))
    weights = dict(net.named_parameters()) | dict(net.named_buffers())
    inputs = tuple(as_input(x, trained and x.requires_grad) for x in weights.values())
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
        for place in weights_of(net).values():
            if place.hides_faults:
                place.tensor.detach().copy_(varied(place.tensor))
    if not any(parameter.name == "dtype" for parameter in parameters(job.oracle)):
        net.to(problem.dtype)
    training = evaluate(job.training, problem.values)
    return net if training is None else net.train(bool(training))


def with_copy(candidate: Candidate, oracle: ModuleOracle) -> Candidate:
    """The candidate's function takes a copy of the module, and returns what to call."""
    return with_weights(candidate, oracle, functools.partial(_from_a_copy, candidate, oracle))


def _from_a_copy(candidate: Candidate, oracle: ModuleOracle) -> Built:
    net = candidate.device.put_module(copy.deepcopy(oracle.net))
    found = places(net)
    with torch.enable_grad():
        call = bind(candidate.function, candidate.values, 1)(net)
    if not callable(call):
        raise UsageError(f"it must return something to call, not a {type(call).__name__}")
    found |= places(net)  # it may have replaced layers, in this module or in a new one
    if isinstance(call, nn.Module):
        found |= places(getattr(call, "_orig_mod", call))
    own = {}
    for name, theirs in weights_of(oracle.net).items():
        x, y = found[name].tensor, theirs.tensor
        if same_values(x.cpu(), y) if theirs.is_buffer else x.shape == y.shape:  # or it is folded
            own[name] = found[name]
    return call, own
