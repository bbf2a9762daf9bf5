"""Telling a fault in the logic from careless rounding, when their errors are of the same size.

Rounding errors change with the slightest change of the input. Those of a wrong formula do not.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from benchsys.check.float8 import roundable
from benchsys.check.oracle import evaluate
from benchsys.check.precision import SIGMAS
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64
from benchsys.check.reference import Reference
from benchsys.spec.inputs import Input

_DRAWS = 5  # an error that many elements share has the same sign by chance half the time
_CHANGE = 0.15  # more than the spacing of a 16-bit accumulator that holds a few hundred terms
_FEWEST_ELEMENTS, _AGREEING = 8, 0.8
_SMALLEST = 2.0**-10
"""As a share of the true values. A smaller error that repeats is that of a fast approximation."""


def repeating_result(
    problem: Problem,
    probe: Probe,
    reference: Reference,
    got: Tensors,
    call: Callable[[Probe], Tensors],
) -> str:
    """The name of a result whose errors keep their signs on nearby inputs, if there is one."""
    errors = {}
    for name in reference.sigma.keys() & got.keys():
        y = reference.expected[name].double()
        error = got[name].double() - y
        off = (error.abs() > SIGMAS / 2 * reference.sigma[name]) & error.isfinite()
        if off.sum() >= _FEWEST_ELEMENTS and error[off].norm() > _SMALLEST * y[off].norm():
            errors[name] = off, error[off]
    generator = torch.Generator().manual_seed(probe.seed)
    for _ in range(_DRAWS if errors else 0):
        inputs = [
            x if position in problem.fixed else _nearby(problem.inputs[position], x, generator)
            for position, x in enumerate(probe.inputs)
        ]
        cotangents = {name: _nearby(Input(), g, generator) for name, g in probe.cotangents.items()}
        nearby = replace(probe, inputs=inputs, cotangents=cotangents)
        expected, found = evaluate(problem, nearby, Float64()).results, call(nearby)
        errors = {
            name: (off, first)
            for name, (off, first) in errors.items()
            if found[name].shape == expected[name].shape == off.shape
            for again in [(found[name].double() - expected[name].double())[off]]
            if (again / first > 0.25).double().mean() >= _AGREEING
        }
        if not errors:
            break
    return min(errors, default="")


def _nearby(item: Input, x: Tensor, generator: torch.Generator) -> Tensor:
    """Each value is a little smaller, so that none overflows or changes its sign."""
    if not roundable(x) or item.mask or item.indices:
        return x
    nearby = (x * (1 - _CHANGE * torch.rand(x.shape, generator=generator))).to(x.dtype)
    return nearby.clamp_(*x.aminmax()) if item.range and x.numel() else nearby
