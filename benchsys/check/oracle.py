"""One run of the oracle, forward and backward, in float64."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchsys.check.outputs import comparable, named
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64, widen
from benchsys.check.rewrites import Rewrites
from benchsys.errors import UsageError
from benchsys.spec.binding import bind


@dataclass(frozen=True)
class Evaluation:
    results: Tensors
    differentiable: tuple[str, ...]
    """The outputs that gradients flow from."""


def evaluate(
    problem: Problem, probe: Probe, mode: Float64, observed: Any = None, backward: bool = True
) -> Evaluation:
    backward = backward and probe.backward
    leaves = [widen(tensor).detach() for tensor in probe.inputs]
    for position in problem.differentiated.values() if backward else ():
        leaves[position].requires_grad_()
    inputs = leaves if probe.read_only else [leaf.clone() for leaf in leaves]
    for tensor in inputs:
        mode.admit(tensor)
    values = {**problem.values, "device": "cpu", "observed": observed}
    if not problem.observes:
        del values["observed"]
    oracle = bind(problem.oracle, values, len(inputs))
    with sdpa_kernel(SDPBackend.MATH), Rewrites(problem.dtype, mode), mode:
        outputs = {name: _tensor(value) for name, value in named(oracle(*inputs)).items()}
    if not outputs:
        raise UsageError("the oracle returned nothing")
    sources = {name: output for name, output in outputs.items() if output.requires_grad}
    if backward:
        outputs |= _gradients(problem, probe, mode, leaves, outputs, sources)
    return Evaluation({name: value.detach() for name, value in outputs.items()}, tuple(sources))


def _tensor(value: Any) -> Tensor:
    dtype = torch.float64 if isinstance(value, float) else None
    return comparable(value if isinstance(value, Tensor) else torch.as_tensor(value, dtype=dtype))


def _gradients(
    problem: Problem,
    probe: Probe,
    mode: Float64,
    leaves: list[Tensor],
    outputs: Tensors,
    sources: Tensors,
) -> Tensors:
    if not sources:
        raise UsageError("an input has grad=True, but no output of the oracle has a gradient")
    dtypes = problem.result_dtypes(outputs)
    cotangents = [widen(probe.cotangent(n, y.shape, dtypes[n])) for n, y in sources.items()]
    for tensor in cotangents:
        mode.admit(tensor)
    wanted = [leaves[position] for position in problem.differentiated.values()]
    with mode:
        found = torch.autograd.grad(
            list(sources.values()), wanted, cotangents, materialize_grads=True
        )
    return dict(zip(problem.differentiated, found, strict=True))
