"""How far rounding, or a tie broken another way, may move each element of the oracle's results."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from benchsys.check.clean_run import largest
from benchsys.check.noise import Look, Noise
from benchsys.check.oracle import evaluate
from benchsys.check.origins import Origin
from benchsys.check.precision import Precision
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64, NeedsCpuError
from benchsys.check.replay import Replay
from benchsys.check.tape import NotReplayableError, Tape
from benchsys.devices.cpu import CPU
from benchsys.spec.sampling import derive_seed

_log = logging.getLogger(__name__)

_SAME = 2.0**-20  # float64 in another order stays far closer than this, even if it cancels
_JITTER = 2.0**-34  # far below any rounding, and float64 still tells its steps apart
_JUMP = 2.0**-14  # a change this large from so small a jitter is a discontinuity

_Run = tuple[float, Tensors]
"""The results of one noisy run, after their weight in the mean square."""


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
    tape: Tape | None = None,
) -> Spread:
    """The root mean square change of each element over one noisy run per amplitude.

    Given the tape of a run on this probe, it replays that if it can, and the oracle does not run.
    """
    seed = derive_seed(probe.seed, look.name)
    unbiased = probe.kind == "integers" and not any(i.positive or i.range for i in problem.inputs)
    if tape is not None:
        try:
            return _replayed(
                problem, tape, Replay(tape, precision, seed, look, unbiased), amplitudes
            )
        except Exception as error:  # the real runs below give the same σ, only more slowly
            _log.debug("the oracle is not replayed on %s input: %r", probe.kind, error)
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
        centre = evaluate(problem, probe, noise, observed)
        origins = {name: noise.origins[y] for name, y in centre.computed.items()}
        noisy = _noisy(problem, centre.results, origins)
        if noisy is not None:
            return Spread(_rms(noisy, _each(by_operator, amplitudes)), noise.work)
        why = "an output cannot be traced to the inputs, as when the oracle leaves torch"
    except Exception as error:  # it ran cleanly, so a decomposition or the noise is at fault
        why = f"following it operator by operator raised {type(error).__name__}"
    if problem.device is not CPU:
        raise NeedsCpuError(why)
    caveat = f"rounding is modelled for the oracle as a whole, which allows larger errors: {why}"
    return Spread(_rms(as_a_whole(0.0), _each(as_a_whole, amplitudes)), noise.work, caveat)


def _noisy(problem: Problem, centre: Tensors, origins: dict[str, Origin]) -> Tensors | None:
    """The results that rounding reaches; None if an output cannot be traced to the inputs."""
    outputs = [name for name in centre if name not in problem.differentiated]
    if all(origins[name].derived or not centre[name].is_floating_point() for name in outputs):
        return {name: y for name, y in centre.items() if origins[name].noisy}
    return None


def _replayed(problem: Problem, tape: Tape, replay: Replay, amplitudes: Sequence[float]) -> Spread:
    centre, origins = replay.noiseless()
    for name, y in tape.expected.items():
        ours, theirs = centre[name].double(), y.double()
        if not torch.allclose(ours, theirs, 0.0, _SAME * largest(theirs), equal_nan=True):
            raise NotReplayableError(f"its tape gives another {name}")
    if (noisy := _noisy(problem, centre, origins)) is None:
        raise NotReplayableError("an output cannot be traced to the inputs")

    def runs() -> Iterator[_Run]:
        for amplitude, count in Counter(amplitudes).items():
            for start in range(0, count, replay.most_runs):
                lanes = min(replay.most_runs, count - start)
                batch = replay.noisy(amplitude, lanes)
                for lane in range(lanes):
                    yield _weight(amplitude, amplitudes), {n: y[lane] for n, y in batch.items()}

    return Spread(_rms(noisy, runs()), replay.work)


def _each(run: Callable[[float], Tensors], amplitudes: Sequence[float]) -> Iterator[_Run]:
    return ((_weight(amplitude, amplitudes), run(amplitude)) for amplitude in amplitudes)


def _weight(amplitude: float, amplitudes: Sequence[float]) -> float:
    return 1 / (amplitude**2 * len(amplitudes))


def _rms(centre: Tensors, runs: Iterable[_Run]) -> Tensors:
    totals = {name: torch.zeros(y.shape, dtype=torch.float64) for name, y in centre.items()}
    for weight, results in runs if centre else ():
        for name, total in totals.items():
            change = results[name].double() - centre[name].double()
            total.addcmul_(change, change, value=weight)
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
