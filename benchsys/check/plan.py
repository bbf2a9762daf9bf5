"""Deciding which probes a problem gets, within a work budget that a seed reproduces."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from benchsys.check import nonfinite, probes
from benchsys.check.clean_run import largest
from benchsys.check.fitting import fitted_probes, is_promised, normal_probe, overflows, undefined
from benchsys.check.needs import Needs, needs_of
from benchsys.check.power import Power, Sensitivity, lost_updates
from benchsys.check.precision import SIGMAS
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem
from benchsys.check.reference import RUNS, Reference, clean_run, with_error_scale
from benchsys.check.structure import least_gain
from benchsys.check.unused import unused_nonfinite

WORK_BUDGET = 1_500_000_000
"""Elements that the oracle may touch for one problem: a few seconds of one core."""
MIN_PROBES = 2
_BRIEF_BUDGET, _MIN_BRIEF_PROBES = 2_000_000, 3
UPDATED = "updated"
ILL_CONDITIONED = "offset input not tried: rounding would leave no correct digit"


@dataclass
class ProbePlan:
    kinds: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    differentiable: tuple[str, ...] | None = None
    """The outputs that gradients flow from; None leaves it to the implementation."""
    output_shapes: list[tuple[int, ...]] = field(default_factory=list)
    """Of those outputs."""
    needs: Needs = field(default_factory=Needs)
    screened: list[str] = field(default_factory=list)
    """The kinds that have no stored reference, since σ for every element would cost too much."""
    layouts: bool = True
    """Whether other layouts and other orders of calls are tried."""
    broadcasts: bool = True
    """Whether broadcast inputs are, which may need a reference of their own."""
    blind: tuple[str, ...] = ()
    """What no input could show, whatever the implementation's errors are."""
    signature: str = ""
    """That of the problem, if its references are all stored."""


def wanted_kinds(problem: Problem) -> list[str]:
    kinds: tuple[str, ...] = probes.KINDS
    if problem.observes:
        kinds = probes.WITHOUT_ZEROS
    elif problem.tolerance:
        kinds = probes.UNIT_SCALE
    if problem.given:
        kinds = (kinds[0], probes.GIVEN, *kinds[1:])
    if not problem.nonfinite:
        return list(kinds)
    blocks = range(0 if problem.observes else len(nonfinite.groups(problem)))
    return [*kinds, "nonfinite", *(f"nonfinite:{group}" for group in blocks)]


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
    plan.output_shapes = [tuple(normal.expected[name].shape) for name in normal.differentiable]
    plan.needs = needs_of(problem, probe)
    note_scale(plan, probe)
    yield probe, normal
    if any(item.update for item in problem.inputs):
        yield from _after_update(problem, probe, normal, plan)
    others = wanted_kinds(problem)[1:]
    dropped = _unaffordable(problem, others, normal.work)
    if screens and dropped:
        plan.screened = others
        return
    power, lost = Power(problem), lost_updates(problem, probe, normal)
    power.add("normal", _sensitivity(problem, normal))

    def accepted(probe: Probe, reference: Reference) -> tuple[Probe, Reference]:
        plan.kinds.append(probe.name)
        note_scale(plan, probe)
        power.add(probe.kind, _sensitivity(problem, reference))
        return probe, reference

    for kind in (kind for kind in others if kind not in dropped):
        for fitted, clean in fitted_probes(problem, kind, normal, plan.notes):
            reference = with_error_scale(problem, fitted, clean)
            if kind == "offset" and ill_conditioned(reference):
                plan.notes.append(ILL_CONDITIONED)
                continue
            if kind == "large" and lost:  # normalising normal values changes them little too
                lost = {n: lost[n] for n in lost_updates(problem, fitted, reference) if n in lost}
            yield accepted(fitted, reference)
    if problem.nonfinite and (found := unused_nonfinite(problem, probe, normal)):
        yield accepted(*found)
    plan.blind = tuple(lost.values()) if "large" in plan.kinds else ()
    # A blind result first gets the kinds that were left out, as far as they cost little.
    cheap = dropped if problem.brief else []
    for kind in () if problem.only or problem.tolerance else (*cheap, *probes.RESCALED):
        before = power.by_result()
        if not (blind := power.blind()):
            break
        for fitted, clean in fitted_probes(problem, kind, normal, []):
            reference = with_error_scale(problem, fitted, clean)
            if any(reference.noise.get(n, math.inf) < 2 * before[n] for n in blind):
                dropped = [other for other in dropped if other != kind]
                yield accepted(fitted, reference)
    if dropped:
        note_dropped(plan, dropped)


def _sensitivity(problem: Problem, reference: Reference) -> dict[str, Sensitivity]:
    dtypes = problem.result_dtypes(reference.expected)
    return {n: Sensitivity(s, least_gain(problem, dtypes[n])) for n, s in reference.noise.items()}


def note_dropped(plan: ProbePlan, kinds: list[str]) -> None:
    plan.notes.append(f"not tried, to stay within the work budget: {', '.join(kinds)} input")


def _unaffordable(problem: Problem, others: list[str], work: int) -> list[str]:
    """The kinds to leave out, if each takes as much work as the normal one."""
    optional = [kind for kind in others if not is_promised(kind)]
    if problem.only:
        return [kind for kind in optional if kind != problem.only.partition(":")[0]]
    if problem.brief:
        random.Random(problem.seed).shuffle(optional)
        return optional[max(_MIN_BRIEF_PROBES, _BRIEF_BUDGET // max(work, 1)) - 1 :]
    return optional[max(MIN_PROBES, WORK_BUDGET // max(work, 1)) - 1 :]


def _after_update(
    problem: Problem, probe: Probe, normal: Reference, plan: ProbePlan
) -> Iterator[tuple[Probe, Reference]]:
    inputs = list(probe.inputs)
    for name, position in problem.differentiated.items():
        if problem.inputs[position].update:
            inputs[position] = (inputs[position] + normal.expected[name]).to(inputs[position].dtype)
    updated = replace(probe, kind=UPDATED, inputs=inputs, backward=False, cotangents={})
    clean = clean_run(problem, updated)
    if undefined(clean) or overflows(problem.result_dtypes(clean.expected), clean):
        plan.notes.append("the forward pass after an update was not tried: it overflows")
    else:
        plan.kinds.append(UPDATED)
        yield updated, with_error_scale(problem, updated, clean)


def note_scale(plan: ProbePlan, probe: Probe) -> None:
    if probe.scale != 1:
        plan.notes.append(f"{probe.kind} input scaled by 1/{1 / probe.scale:.0f} to fit the dtype")


def ill_conditioned(reference: Reference) -> bool:
    """Whether the problem is so ill-conditioned that a sound kernel may even raise."""
    output, y = next(iter(reference.expected.items()))
    sigma = reference.sigma.get(output)
    return sigma is not None and y.numel() > 0 and SIGMAS * sigma.median().item() > largest(y) > 0
