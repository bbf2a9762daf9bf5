"""What the oracle says about one probe: the expected results, and the error that each may have."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from benchsys.check.clean_run import CleanRun, largest
from benchsys.check.noise import Look
from benchsys.check.oracle import evaluate
from benchsys.check.precision import SIGMAS, Precision, roundoff, underflow_floor
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import NeedsCpuError
from benchsys.check.spread import spread, ties
from benchsys.check.tape import Recorder, Tape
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
    """The largest intermediate value that a kernel must hold in the dtype."""
    work: int
    caveat: str = ""
    """Why its σ is coarser than usual."""
    tape: Tape | None = None
    """The clean run, if it is worth replaying, until the error scale is known."""
    replayable: bool = False


@dataclass(frozen=True)
class SecondLook:
    """The costlier evidence, gathered only once an element is off."""

    ties: Tensors
    sigma: Tensors
    worst: dict[str, float]
    """Each tensor's largest σ under the worst-case model."""
    caveat: str = ""


def clean_run(problem: Problem, probe: Probe, observed: Any = None) -> Reference:
    """A reference that has no error scale yet."""
    integers = probe.kind == "integers" and problem.dtype.itemsize >= 4
    run = CleanRun(integers, record=problem.device is CPU and not problem.tolerance)
    evaluation = evaluate(problem, probe, run, observed)
    if run.loops and problem.device is not CPU:
        raise NeedsCpuError("it loops over small tensors, which is quicker there")
    tape = run.finish(evaluation.results)
    if tape and not tape.pays:
        tape = None
    return Reference(
        expected=evaluation.results,
        differentiable=evaluation.differentiable,
        sigma={},
        integral=run.integral and run.peak <= _EXACT_INTEGERS and not problem.tolerance,
        peak=0.0 if run.upcasts and problem.dtype is torch.float16 else run.peak,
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
        return replace(clean, sigma=sigma)
    runs = RUNS if sum(y.numel() for y in clean.expected.values()) > _FEW_ELEMENTS else RUNS // 2
    precision, tape = Precision(problem.dtype, tf32), _tape(problem, probe, clean, observed)
    found = spread(problem, probe, precision, [1.0] * runs, observed, tape=tape)
    dtypes = problem.result_dtypes(clean.expected)
    for name, scale in found.sigma.items():
        if dtypes[name].is_floating_point:
            y, u = clean.expected[name], roundoff(dtypes[name])
            # So few runs can underestimate by chance, but never below the last rounding. And an
            # element this far below the largest has no digits that anything could depend on.
            negligible = largest(y) * u * roundoff(torch.float32) + underflow_floor(dtypes[name])
            scale.clamp_min_(y.abs().nan_to_num_(0.0, 0.0, 0.0).mul_(u).add_(negligible))
    work = clean.work + found.work
    return replace(clean, sigma=found.sigma, work=work, caveat=found.caveat, tape=None)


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
    limits = {n: max(largest(s), largest(worst.sigma.get(n, s))) for n, s in sigma.items()}
    return SecondLook(tied, sigma, limits, more.caveat or worst.caveat)
