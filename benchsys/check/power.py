"""What a check could have seen: the smallest relative error that would have failed it."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import torch

from benchsys.check.float8 import roundable
from benchsys.check.precision import SIGMAS
from benchsys.check.probes import Probe
from benchsys.check.problem import GRADIENT, Problem
from benchsys.check.reference import Reference
from benchsys.check.structure import percentage, smallest_gain

BLIND = 0.1
"""A check that would pass a larger relative error than this is blind."""
_ZERO_IN_THEORY = 1e6
_MOSTLY_BIAS = ("sparse", "zeros", "tiny", "uneven", "small", "minute")
"""On these a layer may give just its bias, which says nothing of the weights that it rounds."""


class Sensitivity(NamedTuple):
    """Of one result on one input."""

    noise: float
    """σ as a share of the true values. It is 0 if they must be exact, and infinite if all are 0."""
    least_gain: float | None = None
    """None where errors are not judged together."""
    gain: float = 0.0
    """What the implementation showed. A fault of the other sign has to make up for it first."""


class Power:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._seen: dict[str, list[Sensitivity]] = defaultdict(list)

    def add(self, kind: str, results: Mapping[str, Sensitivity]) -> None:
        if self._problem.rounds and kind in _MOSTLY_BIAS:
            return
        for name, sensitivity in results.items():
            self._seen[name].append(sensitivity)

    def by_result(self) -> dict[str, float]:
        return {name: min(self._of(name), 1.0) for name in self._seen}

    def _of(self, name: str) -> float:
        seen = self._seen[name]
        if name.startswith(GRADIENT) and min(s.noise for s in seen) > _ZERO_IN_THEORY:
            return 0.0  # as that of a bias before a norm is: zeros are right, and all else fails
        return smallest_gain([(s.noise, s.gain) for s in seen], seen[0].least_gain)

    def blind(self) -> dict[str, str]:
        """A sentence for each result in which a large error would pass."""
        return {
            name: f"{name}: {self._cause(name, power)}"
            for name, power in self.by_result().items()
            if power > BLIND
        }

    def _cause(self, name: str, power: float) -> str:
        noise = min(seen.noise for seen in self._seen[name])
        if math.isinf(noise):
            return (
                "a kernel that gives only zeros would pass, because every input tried gives zeros"
            )
        missed = f"an error of {percentage(power)}" + (" or more" if power == 1 else "")
        if self._problem.tolerance:
            return f"{missed} would pass, because the pinned tolerance allows it"
        if noise > 1:
            return f"{missed} would pass, because its true values are smaller than their rounding"
        formats = dict.fromkeys(declared.name for _, declared in self._problem.rounds)
        dtype = " and ".join(formats) or str(self._problem.dtype).removeprefix("torch.")
        return (
            f"{missed} would pass, because rounding to {dtype} can move it by "
            f"{percentage(noise)} even on the best input"
        )


def lost_updates(problem: Problem, probe: Probe, reference: Reference) -> dict[str, str]:
    """A sentence for each result that is an input with a change too small to survive rounding."""
    found = {}
    for name, sigma in reference.sigma.items():
        y = reference.expected[name]
        if y.dtype is not torch.float64 or problem.rounds:
            continue
        for input_name, x in zip(problem.names, probe.inputs, strict=True):
            if name.startswith(GRADIENT) or x.shape != y.shape or not roundable(x):
                continue
            change = (y - x).abs_()
            changed, lost = (change > 0).sum(), ((change > 0) & (change < SIGMAS / 2 * sigma)).sum()
            if lost > 0.75 * changed:
                dtype = str(problem.dtype).removeprefix("torch.")
                found[name] = (
                    f"{name}: a fault in the update of {input_name} may pass, because "
                    f"the update is below rounding in {dtype}"
                )
    return found
