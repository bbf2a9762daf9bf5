"""What the oracle says about one probe: the expected results, and the error that each may have."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch

from benchsys.check.choices import CHOICE
from benchsys.check.clean_run import CleanRun, largest
from benchsys.check.grids import farthest
from benchsys.check.noise import Look
from benchsys.check.oracle import evaluate
from benchsys.check.precision import SIGMAS, Precision, roundoff, underflow_floor
from benchsys.check.probes import Probe
from benchsys.check.problem import GRADIENT, Problem, Tensors
from benchsys.check.promotion import NeedsCpuError
from benchsys.check.ranges import out_of_range
from benchsys.check.spread import WITHIN, spread
from benchsys.check.structure import relative_noise
from benchsys.check.tape import Recorder, Tape
from benchsys.check.ties import ties
from benchsys.devices.cpu import CPU

RUNS = 8
_FEW_ELEMENTS = 2000  # among so few, half the runs seldom leave one for the second look
_SECOND_LOOK_WORK = 2_000_000_000
_EXACT_INTEGERS = 2.0**20  # leaves partial sums sixteen times the room, below float32's 2^24


@dataclass(frozen=True)
class Reference:
    expected: Tensors
    differentiable: tuple[str, ...]
    sigma: Tensors
    """For the results that rounding reaches; the others must be exact."""
    integral: bool
    """Whether all arithmetic is on whole numbers that the dtype holds exactly."""
    peak: float
    """The largest intermediate value of the forward pass that a kernel must hold in the dtype."""
    work: int
    caveat: str = ""
    """Why its σ is coarser than usual."""
    tape: Tape | None = None
    """The clean run, if it is worth replaying, until the error scale is known."""
    replayable: bool = False
    backward_peak: float = 0.0
    upcasts: bool = False
    """Whether the oracle asks for float32."""
    noise: dict[str, float] = field(default_factory=dict)
    """For each result that has elements, σ as a share of its true values."""


@dataclass(frozen=True)
class SecondLook:
    """The costlier evidence, gathered only once an element is off."""

    ties: Tensors
    sigma: Tensors
    worst: Tensors
    """σ under the worst-case model."""
    caveat: str = ""
    out_of_range: Tensors = field(default_factory=dict)


def clean_run(problem: Problem, probe: Probe, observed: Any = None) -> Reference:
    """A reference that has no error scale yet."""
    integers = probe.kind == "integers" and problem.dtype.itemsize >= 4
    run = CleanRun(
        integers,
        record=problem.device is CPU
        and not (problem.tolerance or problem.rounds or probe.followed),
    )
    evaluation = evaluate(problem, probe, run, observed)
    if run.loops and problem.device is not CPU:
        raise NeedsCpuError("it loops over small tensors, which is quicker there")
    tape = run.finish(evaluation.results)
    if tape and not tape.pays:
        tape = None
    small = max(run.peaks.values(), default=0.0) <= _EXACT_INTEGERS
    return Reference(
        expected=evaluation.results,
        differentiable=evaluation.differentiable,
        sigma={},
        integral=run.integral
        and small
        and not (problem.tolerance or problem.rounds or probe.followed),
        peak=run.peak(problem.dtype, backward=False),
        backward_peak=run.peak(problem.dtype, backward=True),
        upcasts=run.upcasts,
        work=run.work,
        tape=tape,
        replayable=tape is not None,
    )


def _tape(problem: Problem, probe: Probe, reference: Reference, observed: Any) -> Tape | None:
    """References are stored without their tapes, which are large and quick to record again."""
    if reference.tape or not reference.replayable or problem.device is not CPU:
        return reference.tape
    recorder = Recorder()
    return recorder.finish(evaluate(problem, probe, recorder, observed).results)


def with_error_scale(
    problem: Problem, probe: Probe, clean: Reference, tf32: bool = False, observed: Any = None
) -> Reference:
    if problem.tolerance:
        rtol, atol = problem.tolerance
        floats = {n: y for n, y in clean.expected.items() if y.is_floating_point()}
        sigma = {n: (atol + rtol * y.abs().nan_to_num(0, 0, 0)) / SIGMAS for n, y in floats.items()}
        return replace(clean, sigma=sigma, noise=_noise(clean.expected, sigma))
    runs = RUNS if sum(y.numel() for y in clean.expected.values()) > _FEW_ELEMENTS else RUNS // 2
    precision, tape = Precision(problem.dtype, tf32), _tape(problem, probe, clean, observed)
    found = spread(problem, probe, precision, [1.0] * runs, observed, tape=tape)
    dtypes = problem.result_dtypes(clean.expected)
    for name, scale in found.sigma.items():
        if dtypes[name].is_floating_point and dtypes[name].itemsize > 1:
            y, u = clean.expected[name], roundoff(dtypes[name])
            # So few runs can underestimate by chance, but never below the last rounding. And an
            # element this far below the largest has no digits that anything could depend on.
            negligible = largest(y) * u * roundoff(torch.float32) + underflow_floor(dtypes[name])
            least = y.abs().nan_to_num_(0.0, 0.0, 0.0).mul_(u).add_(negligible)
            if name in probe.state.written:  # what the oracle leaves alone must stay as it is
                least.masked_fill_((scale == 0) & (y == probe.inputs[probe.state.written[name]]), 0)
            scale.clamp_min_(least)
    work, noise = clean.work + found.work, _noise(clean.expected, found.sigma)
    return replace(clean, sigma=found.sigma, work=work, caveat=found.caveat, tape=None, noise=noise)


def _noise(expected: Tensors, sigma: Tensors) -> dict[str, float]:
    """A gradient that is exactly zero says that its input is not used, and hides nothing."""
    return {
        name: 0.0 if unused else relative_noise(y, sigma.get(name))
        for name, y in expected.items()
        for unused in [name.startswith(GRADIENT) and name not in sigma]
        if y.numel() and not name.startswith(CHOICE)
    }


def short_look(problem: Problem, probe: Probe, reference: Reference, tf32: bool) -> Tensors:
    """σ from a few more runs, which is all that most elements just outside it need."""
    if problem.tolerance or problem.observes:
        return reference.sigma
    precision, tape = Precision(problem.dtype, tf32), _tape(problem, probe, reference, None)
    more = spread(problem, probe, precision, [1.0, 2.0] * (RUNS // 2), None, Look.SECOND, tape)
    if more.caveat:
        return reference.sigma
    return {name: s.maximum(more.sigma.get(name, s)) for name, s in reference.sigma.items()}


def second_look(
    problem: Problem, probe: Probe, reference: Reference, tf32: bool, observed: Any = None
) -> SecondLook:
    batches = max(1, min(4, _SECOND_LOOK_WORK // max(reference.work, 1)))
    tied = ties(problem, probe, reference.expected, 3 * batches, observed)
    if problem.tolerance:
        return SecondLook(tied, reference.sigma, {})
    precision, tape = Precision(problem.dtype, tf32), _tape(problem, probe, reference, observed)
    # Stronger noise, scaled back, finds the rare run in which a comparison goes the other way.
    more = spread(
        problem, probe, precision, [1.0, 2.0] * (RUNS * batches // 2), observed, Look.SECOND, tape
    )
    worst = spread(problem, probe, precision, [1.0] * RUNS, observed, Look.WORST, tape)
    sigma = {n: first.maximum(more.sigma.get(n, first)) for n, first in reference.sigma.items()}
    for name, change in farthest(problem, probe, reference.expected, batches, observed).items():
        if name in sigma:
            sigma[name] = sigma[name].maximum(change.div_(WITHIN))
    limits = {n: s.maximum(worst.sigma.get(n, s)) for n, s in sigma.items()}
    lost = out_of_range(problem, probe, reference.expected, sigma, observed)
    return SecondLook(tied, sigma, limits, more.caveat or worst.caveat, lost)
