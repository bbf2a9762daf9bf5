"""The references of a point that is too large to simulate the σ of every element."""

import functools
from dataclasses import replace

from benchsys.check import plan as planning
from benchsys.check import probes
from benchsys.check.averages import for_pieces
from benchsys.check.axes import find_axis, whole
from benchsys.check.fitting import fitted_probes, is_promised, normal_probe
from benchsys.check.heap import reused_heap
from benchsys.check.judge import Judge, malformed
from benchsys.check.needs import needs_of
from benchsys.check.outputs import digest_of
from benchsys.check.pieces import Axis, Parts
from benchsys.check.plan import ProbePlan
from benchsys.check.probes import Probe
from benchsys.check.problem import GRADIENT, Problem, Tensors
from benchsys.check.reference import (
    RUNS,
    Reference,
    SecondLook,
    clean_run,
    second_look,
    with_error_scale,
)
from benchsys.check.references import Cache, ObservingReferences, Prefixed, References, cached
from benchsys.check.screening import Screening
from benchsys.check.survey import KEPT_BYTES, Survey, survey_of, with_cotangents
from benchsys.check.verdict import Verdict, worst_of
from benchsys.devices.cpu import CPU
from benchsys.spec.case import fingerprint
from benchsys.spec.result import Status

SMALL_LIMIT = 1 << 16
"""Input elements up to which an oracle's cost lies in its operators, which screening cannot cut."""
STORED_LIMIT = 1 << 22
"""Input elements up to which whole references are stored, if the work budget allows."""
LAYOUT_LIMIT = 1 << 25
"""Input elements up to which other layouts are tried: they can take twenty times as long."""
_BUDGETS_WITHOUT_AXIS = 64
_FEW_SLICES = 8


def references_for(problem: Problem, cache: Cache) -> References:
    if problem.rounds:
        cache = Prefixed(cache, f"{fingerprint(repr(problem.rounds))[:16]}-")
    if problem.observes:
        return ObservingReferences(problem, cache)
    if problem.elements <= SMALL_LIMIT or any(item.update for item in problem.inputs):
        return References(problem, cache)
    return LargeReferences(problem, cache)


class LargeReferences(References):
    """The kinds of input that the work budget does not cover are screened, and none is dropped."""

    def __init__(self, problem: Problem, cache: Cache) -> None:
        super().__init__(problem, cache)
        self._judged_normal = False

    @functools.cached_property
    def _axis(self) -> Axis | None:
        problem = self.problem
        return cached(self._cache, "axis", lambda: _axis_of(problem))

    @property
    def in_pieces(self) -> bool:
        """Whether the oracle will never need a float64 copy of the whole problem."""
        return self.problem.elements > STORED_LIMIT and self._axis is not None

    def _make_plan(self) -> ProbePlan:
        problem, plan = self.problem, ProbePlan(signature=self.problem.signature)
        if problem.elements > STORED_LIMIT:
            plan.screened = planning.wanted_kinds(problem)
        else:
            screens = not (problem.brief or problem.only)
            for pair in planning.planned_references(problem, plan, screens):
                self._cache[pair[0].name] = pair
        if plan.screened:
            plan.signature = ""  # telling whether they suit another oracle would be all the work
            axis = self._axis
            with reused_heap(problem.owns_process):
                self._plan_screened(plan, axis or whole(problem, probes.draw(problem, "normal")))
        return plan

    def _plan_screened(self, plan: ProbePlan, axis: Axis) -> None:
        problem, wanted = for_pieces(self.problem, axis), plan.screened
        surveys: dict[str, Survey] = {}
        self._cache["pieces"] = axis

        def run(problem: Problem, probe: Probe) -> Reference:
            surveys[probe.name] = survey_of(problem, probe, axis)
            return surveys[probe.name].extremes

        def accept(probe: Probe) -> None:
            plan.kinds.append(probe.name)
            plan.screened.append(probe.name)
            planning.note_scale(plan, probe)
            self._cache[f"{probe.name}-survey"] = replace(
                surveys.pop(probe.name), exact=exact, noise=noise
            )

        plan.screened = []
        if "normal" in wanted:
            probe, normal = normal_probe(problem, run)
            plan.differentiable, plan.needs = normal.differentiable, needs_of(problem, probe, axis)
            scaled = _of_first_slices(problem, probe, axis)
            shapes = surveys["normal"].shapes
            plan.output_shapes = [tuple(shapes[name]) for name in normal.differentiable]
            plan.broadcasts = False
        else:
            probe, scaled = self._pair("normal")
            normal = clean_run(problem, probe)
        exact = frozenset(scaled.expected.keys() - scaled.sigma.keys())
        noise = scaled.noise
        if "normal" in wanted:
            accept(probe)
        del probe, scaled
        others = [kind for kind in wanted if kind != "normal"]
        dropped = [] if axis.inputs else _unaffordable(others, normal.work)
        for kind in others:
            if kind in dropped or (problem.only and kind != problem.only.removesuffix(":forward")):
                continue
            for found in fitted_probes(problem, kind, normal, plan.notes, run):
                if kind == "offset" and planning.ill_conditioned(
                    _of_first_slices(problem, found[0], axis)
                ):
                    plan.notes.append(planning.ILL_CONDITIONED)
                else:
                    accept(found[0])
                del found
        if dropped:
            planning.note_dropped(plan, dropped)
        if axis.results and axis.step < axis.length:
            which = "" if "normal" in wanted else "on all but normal input, "
            plan.notes.append(
                f"{which}every element was compared, but σ was simulated only for the slices with "
                f"the largest errors (about {axis.step:,} of {axis.length:,})"
            )
        if problem.elements > LAYOUT_LIMIT:
            plan.layouts = False
            plan.notes.append("not tried at this size: other layouts, frozen inputs, other orders")
        elif not plan.broadcasts:
            plan.notes.append("not tried at this size: broadcast input")

    def probe(self, kind: str) -> Probe:
        if f"{kind}-survey" not in self._cache:
            return super().probe(kind)
        survey: Survey = self._cache[f"{kind}-survey"]
        return with_cotangents(probes.draw(self.problem, kind, survey.scale), survey)

    def reference(self, probe: Probe, got: Tensors, tf32: bool) -> Reference:
        """That of the whole probe. For a screened kind it is the last resort."""
        if probe.name not in self.plan.screened:
            return super().reference(probe, got, tf32)
        key = f"{probe.name}-whole-{tf32}"
        if key in self._cache:
            stored: Reference = self._cache[key]
            return stored
        part = self._uncut(probe)
        reference = with_error_scale(self.problem, part, clean_run(self.problem, part), tf32)
        if sum(y.nbytes for y in reference.expected.values()) <= KEPT_BYTES:
            self._cache[key] = reference
        return reference

    def second_look(self, probe: Probe, got: Tensors, tf32: bool) -> SecondLook:
        if probe.name not in self.plan.screened:
            return super().second_look(probe, got, tf32)
        return second_look(self.problem, self._uncut(probe), self.reference(probe, got, tf32), tf32)

    def _uncut(self, probe: Probe) -> Probe:
        return Parts(probe, Axis(1, {}, {}, read_only=self._cache["pieces"].read_only))[range(1)]

    def judge(
        self, probe: Probe, got: Tensors, tf32: bool, briefly: bool = False, failed: bool = False
    ) -> Verdict:
        if probe.name not in self.plan.screened:
            return super().judge(probe, got, tf32)
        survey: Survey = self._cache[f"{probe.name}-survey"]
        if message := malformed(survey.shapes, survey.dtypes, got):
            return Verdict(Status.WRONG, message)
        if failed or probe.kind != "normal":
            # Of the kinds, those two best tell a dropped term from rounding.
            last_resort = not failed or probe.kind in probes.REPEATING
            return self._screened(probe, survey, got, tf32, briefly, last_resort)
        # Normal input comes back in other layouts and after timing, mostly with the same results.
        keys = [f"passed-{fingerprint(tf32, name, digest_of(y))}" for name, y in got.items()]
        if all(key in self._cache for key in keys) and (briefly or self._judged_normal):
            return Verdict()
        verdict, self._judged_normal = self._screened(probe, survey, got, tf32, briefly), True
        for key in keys if verdict.status is Status.PASS and not briefly else ():
            self._cache[key] = True
        return verdict

    def _screened(
        self,
        probe: Probe,
        survey: Survey,
        got: Tensors,
        tf32: bool,
        briefly: bool,
        last_resort: bool = True,
    ) -> Verdict:
        asked = replace(probe, backward=any(name.startswith(GRADIENT) for name in got))
        axis = self._cache["pieces"]
        screening = Screening(for_pieces(self.problem, axis), asked, axis, survey, got, tf32)
        verdict, undecided = screening.run(briefly)
        del screening
        if verdict.status is Status.WRONG or not (undecided and last_resort):
            return verdict
        reference = self.reference(probe, got, tf32)
        whole = self._uncut(probe)
        look = functools.partial(second_look, self.problem, whole, reference, tf32)
        rest = Judge(self.problem, whole, reference, look, tf32).verdict(got)
        return worst_of([rest, replace(verdict, errors={}, leans={}, sensitivity={})])


def _axis_of(problem: Problem) -> Axis | None:
    """On the CPU, where an error on a part can only be the oracle's own."""
    with reused_heap(problem.owns_process):
        return find_axis(replace(problem, device=CPU), probes.draw(problem, "normal"))


def _unaffordable(others: list[str], work: int) -> list[str]:
    """The kinds to leave out if the oracle must run whole, with `work` for each run."""
    count = _BUDGETS_WITHOUT_AXIS * planning.WORK_BUDGET // max(work * RUNS, 1)
    return [kind for kind in others if not is_promised(kind)][max(planning.MIN_PROBES, count) - 1 :]


def _of_first_slices(problem: Problem, probe: Probe, axis: Axis) -> Reference:
    part = Parts(probe, axis)[range(min(axis.step, _FEW_SLICES))]
    return with_error_scale(problem, part, clean_run(problem, part))
