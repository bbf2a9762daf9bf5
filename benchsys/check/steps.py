"""The calls that make up a check."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from benchsys.check import layouts, probes
from benchsys.check.candidate import Candidate
from benchsys.check.plan import UPDATED, ProbePlan
from benchsys.check.problem import Problem

FROZEN = "frozen "
AS_GIVEN = "as given"
_MOST_SUBSETS = 12
_HOWS = {
    AS_GIVEN: "with its own strides and aliases",
    "refilled": "written into the buffers of an earlier call",
    "inference": "without gradients",
    "interleaved": "with another forward pass before its backward pass",
    "twice": "in a second backward pass",
}
_VARIANTS = {
    probes.FORWARD: ", without gradients",
    probes.UNUSED: ", in the elements that the result does not depend on",
}


@dataclass(frozen=True)
class Step:
    kind: str
    """The name of the probe whose values it uses."""
    how: str = "contiguous"
    """A layout of fresh buffers, "updated", a key of `_HOWS`, or `FROZEN` and names of inputs."""

    def __str__(self) -> str:
        kind, _, variant = self.kind.partition(":")
        values = f"{kind} input" + _VARIANTS.get(variant, "")
        if variant.isdecimal():
            values += f", in rows and blocks (group {int(variant) + 1})"
        if self.how == "updated":
            return "a second forward pass, after adding the gradients in place"
        if self.frozen:
            return f"{values}, with {', '.join(self.frozen)} frozen"
        how = (_HOWS | layouts.DESCRIPTIONS).get(self.how, self.how)
        return values if self.how == "contiguous" else f"{values}, {how}"

    @property
    def frozen(self) -> list[str]:
        """The inputs that take no gradient in this call."""
        return self.how.removeprefix(FROZEN).split(",") if self.how.startswith(FROZEN) else []

    @property
    def may_be_refused(self) -> bool:
        """Whether an exception is an honest answer."""
        return self.how in ("interleaved", "twice", "far")

    @property
    def may_recompile(self) -> bool:
        """The other steps would take torch.compile past its limit, at seconds for each."""
        return self.how in (
            "contiguous",
            "refilled",
            "updated",
            "inference",
            "transposed",
            "strided",
            AS_GIVEN,
        )


REPEATED = Step("normal", "repeated")


def steps_of(problem: Problem, plan: ProbePlan, candidate: Candidate) -> list[Step]:
    first, *others = plan.kinds
    steps = [Step(first)]
    refill = next((kind for kind in others if kind not in (UPDATED, probes.GIVEN)), first)
    if UPDATED in others:
        others.remove(UPDATED)
        steps.append(Step(UPDATED, "updated"))
    if plan.layouts:
        steps += [*map(Step, others), Step(refill, "refilled")]
    else:  # a call is costly, so one serves both a kind of input and the guard
        steps += [*map(Step, others[:-1]), Step((first, *others)[-1], "refilled")]
    trained = [problem.names[i] for i in problem.differentiated.values() if candidate.backward]
    hows = _layouts(problem, plan, candidate, bool(trained)) if plan.layouts else []
    if trained:  # often another code path, and the timed one
        hows.append("inference")
    if trained and plan.layouts:
        hows += [FROZEN + ",".join(names) for names in _frozen_subsets(trained)]
        hows += [] if candidate.reuses_output else ["interleaved", "twice"]
    steps += [Step(first, how) for how in hows]
    if probes.GIVEN in others and _laid_out_otherwise(problem.given):
        steps.append(Step(probes.GIVEN, AS_GIVEN))
    return [*steps, REPEATED] if problem.statistics else steps


def _laid_out_otherwise(tensors: Sequence[Tensor]) -> bool:
    aliased = len(set(map(id, tensors))) < len(tensors)
    return aliased or any(x.storage_offset() or not x.is_contiguous() for x in tensors)


def _layouts(problem: Problem, plan: ProbePlan, candidate: Candidate, trained: bool) -> list[str]:
    if candidate.contiguous:
        return []
    shapes = [item.shape for item in problem.inputs] + plan.output_shapes * trained
    found = layouts.distinct(shapes)
    if not candidate.device.reserves and "far" in found:
        found.remove("far")
    return [*found, probes.BROADCAST] if plan.broadcasts else found


def _frozen_subsets(names: list[str]) -> list[tuple[str, ...]]:
    """Each input frozen alone, and each trained alone."""
    subsets = [
        subset
        for name in names
        for subset in ((name,), tuple(other for other in names if other != name))
    ]
    return list(dict.fromkeys(subsets))[:_MOST_SUBSETS] if len(names) > 1 else []
