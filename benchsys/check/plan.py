"""Deciding which probes a problem gets, within a work budget that a seed reproduces."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import torch

from benchsys.check import probes
from benchsys.check.clean_run import CleanRun, largest
from benchsys.check.oracle import evaluate
from benchsys.check.precision import SIGMAS
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem
from benchsys.check.reference import RUNS, Reference, clean_run, with_error_scale
from benchsys.errors import UsageError

WORK_BUDGET = 1_500_000_000
"""Elements that the oracle may touch for one problem: a few seconds of one core."""
MIN_PROBES = 2
_BRIEF_BUDGET, _MIN_BRIEF_PROBES = 2_000_000, 3
_SCALES = [4.0**-step for step in range(9)]
UPDATED = "updated"
ILL_CONDITIONED = "offset input not tried: rounding would leave no correct digit"

Run = Callable[[Problem, Probe], Reference]


@dataclass
class ProbePlan:
    kinds: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    differentiable: tuple[str, ...] | None = None
    """The outputs that gradients flow from; None leaves it to the implementation."""
    flops: int = 0
    screened: list[str] = field(default_factory=list)
    """The kinds that have no stored reference, since σ for every element would cost too much."""
    layouts: bool = True
    """Whether transposed and strided inputs are tried."""
    signature: str = ""
    """That of the problem, if its references are all stored."""


def wanted_kinds(problem: Problem) -> list[str]:
    kinds: tuple[str, ...] = probes.KINDS
    if problem.observes:
        kinds = probes.WITHOUT_ZEROS
    elif problem.tolerance:
        kinds = probes.UNIT_SCALE
    return [*kinds, "nonfinite"] if problem.nonfinite else list(kinds)


def forward_flops(problem: Problem, probe: Probe) -> int:
    run = CleanRun()
    evaluate(problem, probe, run, backward=False)
    return run.flops


def planned_references(
    problem: Problem, plan: ProbePlan, screens: bool = False
) -> Iterator[tuple[Probe, Reference]]:
    """Each affordable probe with its reference. Fills in `plan` on the way.

    With `screens`, what is not affordable is left to the caller, in `plan.screened`.
    """
    probe, normal = normal_probe(problem)
    if screens and normal.work * RUNS > WORK_BUDGET:
        plan.screened = wanted_kinds(problem)
        return
    normal = with_error_scale(problem, probe, normal)
    plan.kinds, plan.differentiable = ["normal"], normal.differentiable
    plan.flops = forward_flops(problem, probe)
    note_scale(plan, probe)
    yield probe, normal
    if any(item.update for item in problem.inputs):
        yield from _after_update(problem, probe, normal, plan)
    others = wanted_kinds(problem)[1:]
    dropped = _unaffordable(problem, others, normal.work)
    if screens and dropped:
        plan.screened = others
        return
    for kind in (kind for kind in others if kind not in dropped):
        if found := fitted_probe(problem, kind, normal, plan):
            probe, reference = found[0], with_error_scale(problem, *found)
            if kind == "offset" and ill_conditioned(reference):
                plan.notes.append(ILL_CONDITIONED)
                continue
            plan.kinds.append(kind)
            note_scale(plan, probe)
            yield probe, reference
    if dropped:
        note_dropped(plan, dropped)


def note_dropped(plan: ProbePlan, kinds: list[str]) -> None:
    plan.notes.append(f"not tried, to stay within the work budget: {', '.join(kinds)} input")


def _unaffordable(problem: Problem, others: list[str], work: int) -> list[str]:
    """The kinds to leave out, if each takes as much work as the normal one."""
    optional = [kind for kind in others if kind != "nonfinite"]
    if problem.only:
        return [kind for kind in optional if kind != problem.only]
    if problem.brief:
        random.Random(problem.seed).shuffle(optional)
        return optional[max(_MIN_BRIEF_PROBES, _BRIEF_BUDGET // max(work, 1)) - 1 :]
    return optional[max(MIN_PROBES, WORK_BUDGET // max(work, 1)) - 1 :]


def normal_probe(problem: Problem, run: Run = clean_run) -> tuple[Probe, Reference]:
    state = torch.get_rng_state()
    for scale in _SCALES:
        probe = probes.draw(problem, "normal", scale)
        clean = run(problem, probe)
        if not torch.equal(state, torch.get_rng_state()):
            raise UsageError(
                "the oracle draws random numbers; for a random operator, take `observed` instead"
            )
        if not _overflows(problem, clean):
            break
    else:
        raise UsageError(f"the oracle's result overflows {problem.dtype}, however small its input")
    outputs = [y for name, y in clean.expected.items() if name not in problem.differentiated]
    if any(y.numel() and y.isnan().all() for y in outputs):
        raise UsageError(
            "the oracle returns only NaN; restrict its inputs, as in Input(..., positive=True)"
        )
    return probe, clean


def fitted_probe(
    problem: Problem, kind: str, normal: Reference, plan: ProbePlan, run: Run = clean_run
) -> tuple[Probe, Reference] | None:
    """A probe of this kind, scaled down until the dtype holds its true results."""
    limit = torch.finfo(problem.dtype).max / 2
    scalable = kind not in (*probes.REPEATING, "tiny", "nonfinite")
    for scale in _SCALES if scalable else [1.0]:
        probe = probes.draw(problem, kind, scale)
        try:
            clean = run(problem, probe)
        except Exception as error:  # a singular matrix, say: the oracle did take normal input
            plan.notes.append(f"{kind} input not tried: the oracle raised {type(error).__name__}")
            return None
        undefined = kind != "nonfinite" and _nonfinite(clean) and not _nonfinite(normal)
        # An intermediate that overflows on normal input too is a mask, such as -1e9.
        if not (undefined or _overflows(problem, clean) or normal.peak <= limit < clean.peak):
            return probe, clean
    plan.notes.append(f"{kind} input not tried: its true result is undefined or overflows")
    return None


def _after_update(
    problem: Problem, probe: Probe, normal: Reference, plan: ProbePlan
) -> Iterator[tuple[Probe, Reference]]:
    inputs = list(probe.inputs)
    for name, position in problem.differentiated.items():
        if problem.inputs[position].update:
            inputs[position] = (inputs[position] + normal.expected[name]).to(inputs[position].dtype)
    updated = replace(probe, kind=UPDATED, inputs=inputs, backward=False, cotangents={})
    clean = clean_run(problem, updated)
    if _nonfinite(clean) or _overflows(problem, clean):
        plan.notes.append("the forward pass after an update was not tried: it overflows")
    else:
        plan.kinds.append(UPDATED)
        yield updated, with_error_scale(problem, updated, clean)


def note_scale(plan: ProbePlan, probe: Probe) -> None:
    if probe.scale != 1:
        plan.notes.append(f"{probe.kind} input scaled by 1/{1 / probe.scale:.0f} to fit the dtype")


def _overflows(problem: Problem, clean: Reference) -> bool:
    dtypes = problem.result_dtypes(clean.expected)
    return any(
        dtypes[name].is_floating_point and largest(y) > torch.finfo(dtypes[name]).max / 2
        for name, y in clean.expected.items()
    )


def ill_conditioned(reference: Reference) -> bool:
    """Whether the problem is so ill-conditioned that a sound kernel may even raise."""
    output, y = next(iter(reference.expected.items()))
    sigma = reference.sigma.get(output)
    return sigma is not None and y.numel() > 0 and SIGMAS * sigma.median().item() > largest(y) > 0


def _nonfinite(clean: Reference) -> bool:
    return not all(y.isfinite().all() for y in clean.expected.values())
