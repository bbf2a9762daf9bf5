"""From the evidence on an implementation to its result."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from benchsys.kinds.training import faults
from benchsys.kinds.training.job import FIRST_STEPS
from benchsys.kinds.training.records import Course, Evidence, Record, some
from benchsys.kinds.training.tolerances import Tolerance
from benchsys.spec.case import Case
from benchsys.spec.result import Result, Status

_BLIND = 0.1  # as for kernels
_UNSEEN_ROUNDING = 2.0**-6
"""An error that a kernel may owe to half precision inside it, where no tensor shows the type."""
_TWICE = (
    "a batch norm's statistics are updated more than once a step: checkpointing repeats the "
    "forward pass, so keep such layers outside it"
)
_WITHOUT_DROPOUT = (
    "it draws other random numbers than the reference, so gradients were compared with dropout "
    "off, and dropout only by its rates and by how much it moves them"
)


class Run(NamedTuple):
    """An implementation beside the reference, both with dropout or both without."""

    found: Evidence
    record: Record
    dropout: bool
    seeds: bool = False
    """Whether the two draw other random numbers, which then count as noise."""

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(self.record, min(self.found.bits, self.record.bits), self.seeds)

    def verdict(self) -> tuple[Status, str]:
        """On its gradients, losses and buffers."""
        found, record, tolerance = self.found, self.record, self.tolerance
        strict = faults.in_steps(found, record, tolerance)
        if min(found.bits, record.bits) < 32:
            return (Status.WRONG, strict[0]) if strict else (Status.PASS, "")
        # One step alone may owe its error to a ReLU or a maximum that rounding has flipped.
        needed = min(2, len(found.steps))
        if strict and (
            faults.in_steps(found, record, Tolerance(record, 16, self.seeds))
            or len(faults.in_steps(found, record, tolerance, _UNSEEN_ROUNDING)) >= needed
        ):
            return Status.WRONG, strict[0]
        if strict and len(strict) >= needed:
            return (
                Status.IMPRECISE,
                f"{strict[0]} (as small as rounding in half precision)",
            )
        return Status.PASS, ""


def of_reference(case: Case, record: Course) -> Result:
    last = record.losses[-max(len(record.losses) // 4, 1) :]
    metrics = {
        "first_loss": record.losses[0],
        "loss": statistics.fmean(last),
        "samples_per_second": case.params["batch_size"],
        "peak_memory_bytes": record.peak_bytes,
    }
    return Result(case, Status.PASS, "", metrics, ran=record.ran, fallback=record.fallback)


def judged(
    case: Case,
    plain: Run,
    without_dropout: Callable[[], Run],
    closer: Callable[[bool], Record],
    disturbed: Callable[[], Sequence[Sequence[float]]],
) -> Result:
    """The functions run further children, and are called only if the verdict needs them."""

    def confirmed(run: Run) -> Run:
        """A few draws of noise may have missed what rounding did to this step."""
        if found.fault or not run.verdict()[0].failed:
            return run
        sure = faults.persist(run.found, run.record, run.tolerance)
        return run if sure else run._replace(record=closer(run.dropout))

    found, record, run, unlike = plain.found, plain.record, plain, ""
    other_numbers = record.random and not faults.same_random_numbers(found, record)
    if record.random and (unlike := faults.in_randomness(found, record)) and found.random:
        unlike = faults.in_randomness(found, closer(True))
    if other_numbers and not (unlike or found.fault) and plain.verdict()[0].failed:
        run = without_dropout()
        if run.verdict()[0].failed:  # some randomness may have no rate to set
            if run.record.random and not faults.same_random_numbers(run.found, run.record):
                run = run._replace(seeds=True)
            elif run.found.random and not run.record.random:
                run = plain._replace(seeds=True)
    status, message = (Status.WRONG, unlike) if unlike else (run := confirmed(run)).verdict()
    if (fault := found.fault or run.found.fault) and (other_numbers or status is not Status.WRONG):
        status, message = Status.WRONG, fault
    other_rate = found.other_rate if run.seeds or not run.dropout else ""  # else the masks agreed
    if status is not Status.WRONG and other_rate and found.surely_other_rate:
        status, message = Status.WRONG, other_rate
    if status is not Status.WRONG and (strays := _in_curve(plain, disturbed)):
        status, message = Status.IMPRECISE if found.narrow_weights else Status.WRONG, strays
    if status is Status.PASS and (doubt := found.doubt or _TWICE * found.repeats_forward):
        status, message = Status.IMPRECISE, doubt

    result = replace(of_reference(case, found), status=status, message=message)
    if found.fault:
        return replace(result, metrics={})
    result = replace(result, tried=tuple(_tried(run)))
    if status is Status.WRONG:
        failing = faults.failing_gradient(run.found, run.record, run.tolerance)
        return replace(result, metrics=result.metrics | failing)
    errors = {
        "gradient_error": faults.gradient_error(run.found),
        "update_error": found.update_error,
    }
    result = replace(result, metrics=result.metrics | errors)
    powers = _powers(run, found)
    caveats = () if run.dropout else (_WITHOUT_DROPOUT,)
    blind = (*found.blind, *_blind(run, powers))
    if other_rate:
        blind += (f"dropout: a missing or added one may pass, because {other_rate}",)
    power = {what: max(by_name.values(), default=1.0) for what, by_name in powers.items()}
    return replace(result, power=power, blind=blind, caveats=caveats, notes=(*caveats, *blind))


def _in_curve(run: Run, disturbed: Callable[[], Sequence[Sequence[float]]]) -> str:
    """Over the steps that it took on its own. Training is chaotic, so this is the coarse check."""
    expected, free = run.record.losses, slice(FIRST_STEPS, -1)

    def distance(losses: Sequence[float]) -> float:
        pairs = zip(losses[free], expected[free], strict=True)
        away = statistics.fmean([abs(a - b) for a, b in pairs] or [0.0])
        return math.inf if math.isnan(away) else away

    if len(run.found.losses) < len(expected):
        return ""
    allowed = 0.05 * (max(expected) - min(expected)) + 2.0**-7 * max(map(abs, expected))
    if (away := distance(run.found.losses)) <= allowed:
        return ""
    if away <= allowed + (16 if run.found.bits == 8 else 5) * max(map(distance, disturbed())):
        return ""
    cause = "does something change after the first steps?"
    if run.found.narrow_weights:
        cause = "its weights or its optimizer's state may be too narrow for such small updates"
    return (
        f"its loss curve leaves the reference's: step {len(expected) - 1} gives "
        f"{run.found.losses[-2]:.4g} where the reference has {expected[-2]:.4g}; {cause}"
    )


def _powers(run: Run, plain: Evidence) -> dict[str, dict[str, float]]:
    """By parameter, the smallest factor on its gradient or its update that would have shown."""
    tolerance, ignored, gradients = run.tolerance, faults.negligible(run.record), {}
    for name in run.found.steps[0].gradients:
        steps = [gaps for gaps in run.found.steps if gaps.gradients[name].size]
        if steps and name not in ignored:
            limits = [tolerance.gradient(gaps, name) / gaps.gradients[name].size for gaps in steps]
            _, over_all = tolerance.gain(steps, name)
            gradients[name] = min(sorted(limits)[:2][-1], over_all, 1.0)
    updates = {name: power for name, power in plain.update_power.items() if name not in ignored}
    return {"gradients": gradients, "updates": updates}


def _blind(run: Run, powers: dict[str, dict[str, float]]) -> Iterator[str]:
    noise = "random numbers that differ from the reference's" if run.seeds else "rounding"
    causes = {
        "gradients": f"{noise} can move them that far",
        "updates": "they are that small beside the rounding of the weights or the state",
    }
    for what, by_name in powers.items():
        names = sorted((n for n in by_name if by_name[n] > _BLIND), key=lambda n: -by_name[n])
        if names:
            worst = faults.percent(by_name[names[0]])
            missed = f"an error of up to {worst} would pass"
            yield f"{what} of {some(names)}: {missed}, because {causes[what]}"


def _tried(run: Run) -> Iterator[str]:
    steps = ", ".join(str(gaps.step + 1) for gaps in run.found.steps)
    yield f"from the reference's state, steps {steps}"
    yield f"the updates and losses of {len(run.found.losses)} steps"
    if run.found.reseeded:
        yield "other seeds"
