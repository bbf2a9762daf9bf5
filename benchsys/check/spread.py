"""How far rounding, or a tie broken another way, may move each element of the oracle's results."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from benchsys.check.clean_run import largest
from benchsys.check.noise import Look, Noise
from benchsys.check.oracle import evaluate
from benchsys.check.precision import Precision
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64
from benchsys.spec.sampling import derive_seed

_JITTER = 2.0**-34  # far below any rounding, and float64 still tells its steps apart
_JUMP = 2.0**-14  # a change this large from so small a jitter is a discontinuity


@dataclass(frozen=True)
class Spread:
    sigma: Tensors
    """For the results that rounding reaches; the others must be exact."""
    work: int
    caveat: str = ""


def spread(
    problem: Problem,
    probe: Probe,
    precision: Precision,
    amplitudes: Sequence[float],
    observed: Any = None,
    look: Look = Look.FIRST,
) -> Spread:
    """The root mean square change of each element over one noisy run per amplitude."""
    seed = derive_seed(probe.seed, look.name)
    unbiased = probe.kind == "integers" and not any(i.positive or i.range for i in problem.inputs)
    noise = Noise(precision, seed, look, unbiased)

    def by_operator(amplitude: float) -> Tensors:
        noise.start(amplitude)
        return evaluate(problem, probe, noise, observed).results

    def as_a_whole(amplitude: float) -> Tensors:
        noise.start(amplitude)
        inputs = [noise.rounded(x) if x.is_floating_point() else x for x in probe.inputs]
        plain = Float64()
        results = evaluate(problem, replace(probe, inputs=inputs), plain, observed).results
        noise.work += plain.work
        results = {name: y.clone() for name, y in results.items()}
        for y in filter(torch.is_floating_point, results.values()):
            noise.blur(y, inputs)
        return results

    try:
        centre = by_operator(0.0)
        origins = {name: noise.origins[y] for name, y in centre.items()}
        outputs = [name for name in centre if name not in problem.differentiated]
        if all(origins[name].derived or not centre[name].is_floating_point() for name in outputs):
            centre = {name: y for name, y in centre.items() if origins[name].noisy}
            return Spread(_rms(centre, by_operator, amplitudes), noise.work)
        why = "an output cannot be traced to the inputs, as when the oracle leaves torch"
    except Exception as error:  # it ran cleanly, so a decomposition or the noise is at fault
        why = f"following it operator by operator raised {type(error).__name__}"
    caveat = f"rounding is modelled for the oracle as a whole, which allows larger errors: {why}"
    return Spread(_rms(as_a_whole(0.0), as_a_whole, amplitudes), noise.work, caveat)


def _rms(centre: Tensors, run: Callable[[float], Tensors], amplitudes: Sequence[float]) -> Tensors:
    totals = {name: torch.zeros(y.shape, dtype=torch.float64) for name, y in centre.items()}
    for amplitude in amplitudes if centre else ():
        results = run(amplitude)
        for name, total in totals.items():
            change = results[name].double() - centre[name].double()
            total.addcmul_(change, change, value=1 / (amplitude**2 * len(amplitudes)))
    for name, total in totals.items():  # noise that leaves the domain: the element is not judged
        total.sqrt_().nan_to_num_(math.inf, math.inf).masked_fill_(~centre[name].isfinite(), 0.0)
    return totals


def ties(
    problem: Problem, probe: Probe, expected: Tensors, pairs: int, observed: Any = None
) -> Tensors:
    """Masks of the gradient and index elements that are not unique, because inputs tie.

    The inputs are nudged in order, in reverse and at random: kernels prefer the first of equal
    values or the last, or share among them.
    """
    indices = [name for name, y in expected.items() if y.dtype is torch.int64]
    masks = {
        name: torch.zeros(expected[name].shape, dtype=torch.bool)
        for name in expected
        if name in problem.differentiated or name in indices
    }
    generator = torch.Generator().manual_seed(probe.seed)
    for pair in range(pairs if masks else 0):
        nudges = [_nudge(x, generator if pair else None) for x in probe.inputs]
        for sign in (1, -1):
            inputs = [
                x if nudge is None else x.double() + sign * nudge
                for x, nudge in zip(probe.inputs, nudges, strict=True)
            ]
            results = evaluate(problem, replace(probe, inputs=inputs), Float64(), observed).results
            for name, mask in masks.items():
                if results[name].shape == mask.shape:
                    jump = _JUMP * max(largest(expected[name].double()), _JUMP**0.5)
                    mask |= ~((results[name] - expected[name]).abs() <= min(jump, 0.5))
    return {name: mask for name, mask in masks.items() if mask.any()}


def _nudge(x: Tensor, generator: torch.Generator | None) -> Tensor | None:
    if not x.is_floating_point():
        return None
    if generator is None:
        pattern = torch.linspace(1, 2, x.numel(), dtype=torch.float64).view(x.shape)
    else:
        pattern = torch.randn(x.shape, dtype=torch.float64, generator=generator)
    return pattern * (_JITTER * (largest(x) or 1.0))
