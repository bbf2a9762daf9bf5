"""What is wrong with an implementation's steps, in words that name the likely cause."""

import statistics
from collections.abc import Iterator

from benchsys.kinds.training.records import Evidence, Gaps, Noise, Record, some
from benchsys.kinds.training.tolerances import Tolerance

_BACKWARD = (
    "the loss agrees, so look for a detached branch, an untied weight, a wrong backward pass, or "
    "a checkpoint that draws new random numbers"
)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share < 10 else f"{100 * share:,.0f}%"


def negligible(record: Record) -> set[str]:
    """Gradients that are zero but for rounding, as that of a bias before a norm is."""
    draws = record.noise[Noise.SINGLE]
    return {
        name
        for name in draws[0].gradients
        if all(draw.gradients[name].error >= 0.5 * draw.gradients[name].size for draw in draws)
    }


def in_steps(
    found: Evidence, record: Record, tolerance: Tolerance, least: float = 0.0
) -> list[str]:
    """A message for each step that is off. Relative errors under `least` do not count."""
    ignored = negligible(record)
    return _each(found, tolerance, ignored, least) or _in_gains(found, tolerance, ignored, least)


def persist(found: Evidence, record: Record, tolerance: Tolerance) -> bool:
    """Whether every step is off that could be, which no rare flip explains."""
    needed = len(found.steps) - any(gaps.stale for gaps in found.steps)
    return len(_each(found, tolerance, negligible(record), 0.0)) >= max(needed, 3)


def _each(found: Evidence, tolerance: Tolerance, ignored: set[str], least: float) -> list[str]:
    return [
        f"step {gaps.step + 1}: {fault}"
        for gaps in found.steps
        if (fault := next(_in_step(gaps, found, tolerance, ignored, least), ""))
    ]


def _in_step(
    gaps: Gaps, found: Evidence, tolerance: Tolerance, ignored: set[str], least: float
) -> Iterator[str]:
    """The most telling first: under clipping, one wrong gradient scales all the others."""
    whole, gradients = gaps.whole, gaps.gradients
    allowed = {n: max(tolerance.gradient(gaps, n), least * g.size) for n, g in gradients.items()}
    off = [name for name, gap in gradients.items() if gap.error > allowed[name]]
    away = abs(gaps.loss - gaps.expected_loss)
    other_loss = away > max(tolerance.loss(gaps), least * abs(gaps.expected_loss))
    losses = f"the loss is {gaps.loss:.6g} where the reference has {gaps.expected_loss:.6g}"
    mode = found.in_evaluation_mode and f"{found.in_evaluation_mode} is in evaluation mode"

    if absent := [n for n, gap in gradients.items() if gap.absent and n not in ignored]:
        cause = "is it frozen, or behind a detach()?"
        if whole.absent:
            cause = "is backward() missing, or does the step train another model than run.model?"
        yield f"{some(absent)} got no gradient: {cause}"
    if extra := [name for name in off if not gradients[name].size and not gaps.step]:
        yield f"{some(extra)} got a gradient, and gets none in the reference: is it frozen there?"
    if off and gaps.stale:
        yield f"the gradient of {some(off)} still holds the last step's: is zero_grad() missing?"
    turned = [name for name in off if gradients[name].across > allowed[name]]
    scaled = abs(whole.gain) > max(tolerance.whole_gain(gaps), least)
    gains = [gap.gain for name, gap in gradients.items() if gap.size and name not in ignored]
    factor = 1 + (statistics.median(gains) if gains else 0.0)
    apart = [
        name
        for name, gap in gradients.items()
        if max(abs(1 + gap.gain - factor) * gap.size, gap.across)
        > max(allowed[name], 1e-3 * gap.size) * max(factor, 1)
    ]
    if scaled and not apart:
        example = [name for name, gap in gradients.items() if gap.size][-1]
        yield (
            f"every gradient, such as that of {example}, is {factor:.4g} times the "
            f"reference's: {_scale_cause(gaps)}"
        )
    if names := [name for name in turned if name in apart] or [n for n in off if n in apart] or off:
        gap, names = gradients[names[-1]], names[::-1]  # the last is nearest to the loss
        size = f"off by {percent(gap.error / gap.size)}" if gap.size else "not zero"
        cause = mode or (f"{losses}, so check the forward pass" if other_loss else _BACKWARD)
        yield f"the gradient of {some(names)} is {size}: {cause}"
    if other_loss:
        yield f"{losses}: {mode or 'does the step return the mean loss of the whole batch?'}"
    if not found.repeats_forward:
        buffers = gaps.buffers.items()
        if names := [
            n for n, gap in buffers if gap.error > max(tolerance.buffer(gaps, n), least * gap.size)
        ]:
            cause = mode or "is it updated once a step, and with the same momentum?"
            yield f"the buffer {some(names)} differs from the reference's: {cause}"


def _scale_cause(gaps: Gaps) -> str:
    if gaps.clipped:
        return "are they clipped to another norm, or before they are unscaled?"
    return "is the loss scale wrong, or are micro-batches summed without dividing?"


def _in_gains(found: Evidence, tolerance: Tolerance, ignored: set[str], least: float) -> list[str]:
    """A small factor on one gradient stands out of the noise only over all steps."""
    for name in reversed(found.steps[0].gradients if found.steps else {}):
        steps = [gaps for gaps in found.steps if gaps.gradients[name].size]
        gain, limit = tolerance.gain(steps, name)
        if name not in ignored and abs(gain) > max(limit, least):
            message = (
                f"the gradient of {name} is {1 + gain:.4g} times the reference's on average: "
                "is a factor wrong in the loss or in a backward pass?"
            )
            return [message] * len(steps)
    return []


def same_random_numbers(found: Evidence, record: Record) -> bool:
    """Whether its losses are far closer to the reference's than other seeds would leave them."""
    own = [abs(gaps.loss - gaps.expected_loss) for gaps in found.steps]
    usual = statistics.fmean(abs(g.loss - g.expected_loss) for g in record.noise[Noise.SEED])
    return len(own) > 2 and max(own) < 0.02 * usual


def in_randomness(found: Evidence, record: Record) -> str:
    """Whatever the masks, two seeds must turn the gradient about as far as the reference's."""
    steps = {gaps.step for gaps in found.reseeded}
    if not steps:
        return ""
    own = [gaps.whole.angle for gaps in found.reseeded]
    usual = [gaps.whole.angle for gaps in record.noise[Noise.SEED] if gaps.step in steps]
    rounding = max(gaps.whole.angle for gaps in record.noise[Noise.HALF]) * (found.bits < 32)
    if max(own) < 0.6 * min(usual) or min(own) > 1.6 * max(usual) + rounding:
        cause = "is dropout off, or at another rate?"
        if found.in_evaluation_mode:
            cause = f"{found.in_evaluation_mode} is in evaluation mode"
        return (
            f"another seed changes its gradients by {percent(statistics.fmean(own))}, and the "
            f"reference's by {percent(statistics.fmean(usual))}: {cause}"
        )
    return ""


def gradient_error(found: Evidence) -> float:
    wholes = [gaps.whole for gaps in found.steps]
    return max((whole.error / whole.size for whole in wholes if whole.size), default=0.0)


def failing_gradient(found: Evidence, record: Record, tolerance: Tolerance) -> dict[str, float]:
    """The metric of a wrong result: the error of its worst gradient, if any is off."""
    ignored = negligible(record)
    errors = [
        gap.error / gap.size
        for gaps in found.steps
        for name, gap in gaps.gradients.items()
        if gap.size and name not in ignored and gap.error > tolerance.gradient(gaps, name)
    ]
    return {"gradient_error": max(errors)} if errors else {}
