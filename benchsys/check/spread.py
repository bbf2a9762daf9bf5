"""How far rounding may move each element of the oracle's results."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from benchsys.check.clean_run import largest
from benchsys.check.float8 import roundable
from benchsys.check.noise import Look, Noise
from benchsys.check.oracle import evaluate
from benchsys.check.origins import Origin
from benchsys.check.precision import SIGMAS, Precision
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64, NeedsCpuError, inexact
from benchsys.check.replay import Replay
from benchsys.check.tape import NotReplayableError, Tape
from benchsys.devices.cpu import CPU
from benchsys.spec.sampling import derive_seed

_log = logging.getLogger(__name__)

_SAME = 2.0**-20  # float64 in another order stays far closer than this, even if it cancels
WITHIN = SIGMAS / 1.1
"""Any change that a run has shown is allowed, so it lies within this many σ."""

_MANY_ELEMENTS = 32  # fewer may all follow from one choice

_Run = tuple[float, float, Tensors]
"""The results of one noisy run, after its amplitude and its weight in the mean square."""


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
        inputs = [noise.rounded(x) if roundable(x) else x for x in probe.inputs]
        for position, declared in problem.rounds:
            noise.round_input(inputs[position], declared, probe.steps[position])
        plain = Float64()
        results = evaluate(problem, replace(probe, inputs=inputs), plain, observed).results
        noise.work += plain.work
        results = {name: y.clone() for name, y in results.items()}
        for y in filter(inexact, results.values()):
            noise.blur(y, inputs, precision.u)
        return results

    try:
        centre = evaluate(problem, probe, noise, observed)
        origins = {name: noise.origins[y] for name, y in centre.computed.items()}
        noisy = _noisy(problem, centre.results, origins)
        if noisy is not None:
            return Spread(
                _rms(noisy, _each(by_operator, amplitudes), look is Look.SECOND), noise.work
            )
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
                    results = {name: y[lane] for name, y in batch.items()}
                    yield amplitude, _weight(amplitude, amplitudes), results

    return Spread(_rms(noisy, runs(), replay.look is Look.SECOND), replay.work)


def _each(run: Callable[[float], Tensors], amplitudes: Sequence[float]) -> Iterator[_Run]:
    return ((size, _weight(size, amplitudes), run(size)) for size in amplitudes)


def _weight(amplitude: float, amplitudes: Sequence[float]) -> float:
    return 1 / (amplitude**2 * len(amplitudes))


def _rms(centre: Tensors, runs: Iterable[_Run], jumps: bool = False) -> Tensors:
    """With `jumps` it is raised where needed, for a choice that went another way in few runs."""
    totals = {name: torch.zeros(y.shape, dtype=torch.float64) for name, y in centre.items()}
    farthest = {name: torch.zeros_like(total) for name, total in totals.items() if jumps}
    infinite = {name: mask for name, y in centre.items() if (mask := ~y.isfinite()).any()}
    for amplitude, weight, results in runs if centre else ():
        for name, total in totals.items():
            change = results[name].double() - centre[name].double()
            if name in infinite:  # only a run in which it is finite says that it need not be
                change.masked_fill_(infinite[name] & ~results[name].isfinite(), 0.0)
            if amplitude > 1 and diverged(change, centre[name]):
                continue
            total.addcmul_(change, change, value=weight)
            if jumps:
                torch.maximum(farthest[name], change.abs_(), out=farthest[name])
    for name, change in farthest.items():
        totals[name].clamp_min_(change.div_(WITHIN).square_())
    # Noise that leaves the domain: the element is not judged.
    return {name: total.sqrt_().nan_to_num_(math.inf, math.inf) for name, total in totals.items()}


def diverged(change: Tensor, y: Tensor) -> bool:
    """Whether a run has lost most of a result, as exaggerated noise can make an iteration do."""
    lost = ~(change.abs() <= y.double().abs() / 4)
    return y.numel() >= _MANY_ELEMENTS and bool(lost.sum() > y.numel() / 2)
