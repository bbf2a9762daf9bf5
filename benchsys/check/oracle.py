"""One run of the oracle, forward and backward, in float64."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchsys.check.dtypes import mark
from benchsys.check.float8 import HOLDERS, held, on_grid
from benchsys.check.outputs import comparable, named
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64, NeedsCpuError, map_inexact, widen
from benchsys.check.rewrites import Rewrites
from benchsys.devices.cpu import CPU
from benchsys.errors import UsageError
from benchsys.spec.arguments import filled
from benchsys.spec.binding import bind
from benchsys.spec.tracebacks import explain


@dataclass(frozen=True)
class Evaluation:
    results: Tensors
    differentiable: tuple[str, ...]
    """The outputs that gradients flow from."""
    computed: Tensors
    """The results as the mode saw them, before they were copied to the host."""


def evaluate(
    problem: Problem, probe: Probe, mode: Float64, observed: Any = None, backward: bool = True
) -> Evaluation:
    """Raises `NeedsCpuError` for whatever goes wrong on another device."""
    if problem.device is CPU:
        return _evaluate(problem, probe, mode, observed, backward)
    try:
        found = _evaluate(problem, probe, mode, observed, backward)
    except Exception as error:  # if it is the oracle's own fault, the CPU will show that
        raise NeedsCpuError(explain(error).partition("\n")[0]) from error
    if mode.draws:
        raise NeedsCpuError("it draws random numbers")
    return found


def _evaluate(
    problem: Problem, probe: Probe, mode: Float64, observed: Any, backward: bool
) -> Evaluation:
    backward, device = backward and probe.backward, problem.device
    leaves = [widen(device.put(tensor)).detach() for tensor in probe.inputs]
    for position in problem.differentiated.values() if backward else ():
        leaves[position].requires_grad_()
    shared = probe.read_only and not problem.rounds
    inputs = leaves if shared else [leaf.clone() for leaf in leaves]
    mode.begin(probe.followed)
    for tensor, item in zip(inputs, problem.inputs, strict=True):
        mark(tensor, problem.dtype_of(item))
        mode.admit(tensor)
    for position, declared in problem.rounds:
        mode.round_input(inputs[position], declared, probe.steps[position])
    values = {**problem.values, "device": device.name}
    if problem.observes:
        values["observed"] = map_inexact(device.put, observed)
    args = filled(problem.arguments, inputs)
    oracle = bind(problem.oracle, values, len(args))
    with device.for_oracle(), sdpa_kernel(SDPBackend.MATH), Rewrites(problem.dtype, mode), mode:
        outputs = {name: _tensor(value) for name, value in named(oracle(*args)).items()}
        outputs = _in_float8(problem, outputs)
    if not (probe.read_only or problem.observes):
        probe.state.learn(problem, leaves, inputs, outputs)
    sources = {name: output for name, output in outputs.items() if output.requires_grad}
    written = {name: inputs[position] for name, position in probe.state.written.items()}
    sources = sources or {name: x for name, x in written.items() if x.requires_grad}
    if not (outputs := outputs | written):
        raise UsageError("the oracle returned nothing, and wrote to none of its inputs")
    outputs |= mode.shortfalls
    if backward:
        outputs |= _gradients(problem, probe, mode, leaves, outputs, sources)
    computed = {name: value.detach() for name, value in outputs.items()}
    results = {name: held(widen(y).cpu()) for name, y in computed.items()}
    return Evaluation(results, tuple(sources), computed)


def _in_float8(problem: Problem, outputs: Tensors) -> Tensors:
    """Outputs that the job declares as float8 are rounded to it, and then judged as choices."""
    declared = problem.result_dtypes(outputs) if problem.out_dtypes and outputs else {}
    for name, y in outputs.items():
        if y.dtype in HOLDERS:
            outputs[name] = y.detach()
        elif declared.get(name) in HOLDERS:
            outputs[name] = on_grid(y, declared[name])
    return outputs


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
    drawn = (probe.cotangent(name, y.shape, dtypes[name]) for name, y in sources.items())
    cotangents = [widen(problem.device.put(tensor)) for tensor in drawn]
    for name, tensor in zip(sources, cotangents, strict=True):
        mark(tensor, dtypes[name])
        mode.admit(tensor)
    mode.backward = True
    wanted = [leaves[position] for position in problem.differentiated.values()]
    with mode:
        found = torch.autograd.grad(
            list(sources.values()), wanted, cotangents, materialize_grads=True
        )
    return dict(zip(problem.differentiated, found, strict=True))
