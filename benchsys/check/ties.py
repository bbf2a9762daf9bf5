"""Finding the elements that have no single right value, because inputs or scores are equal."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check.choices import NEARLY_EQUAL, Choice, indices_in, with_ties_broken
from benchsys.check.clean_run import largest
from benchsys.check.float8 import roundable
from benchsys.check.oracle import evaluate
from benchsys.check.probes import REPEATING, Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64

_JITTER = 2.0**-34  # far below any rounding, and float64 still tells its steps apart
_JUMP = 2.0**-14  # a change this large from so small a jitter is a discontinuity
_MOST_TURNS = 64


def ties(
    problem: Problem, probe: Probe, expected: Tensors, pairs: int, observed: Any = None
) -> Tensors:
    """Masks of those elements. Where there are too many ties to find them all, it is the whole."""
    followed = {choice.name for choice in probe.followed.values()}
    nudged = [
        name
        for name, y in expected.items()
        if name in problem.differentiated or (y.dtype is torch.int64 and name not in followed)
    ]
    runs = _nudged_runs(problem, probe, pairs if nudged else 0, observed)
    masks = _jumps({name: expected[name] for name in nudged}, runs)
    if probe.kind in REPEATING:
        masks = {name: torch.ones_like(mask) for name, mask in masks.items()}
    first = _TieBreaking(-1.0)
    results = evaluate(problem, probe, first, observed).results
    if first.turns:
        turns = min(first.turns, _MOST_TURNS)
        others = (evaluate(problem, probe, _TieBreaking(i / turns), observed) for i in range(turns))
        runs = (run.results for run in others)
        for found in _jumps(expected, iter([results])), _jumps(expected, runs):
            for name, mask in found.items():
                unsure = first.turns > turns and probe.kind in REPEATING
                masks[name] = mask | masks.get(name, mask) | unsure
    return masks


def _jumps(expected: Tensors, runs: Iterator[Tensors]) -> Tensors:
    masks = {name: torch.zeros(y.shape, dtype=torch.bool) for name, y in expected.items()}
    for results in runs:
        for name, mask in masks.items():
            y, other = expected[name].double(), results[name].double()
            if other.shape == mask.shape:
                jump = min(_JUMP * max(largest(y), _JUMP**0.5), 0.5)
                alike = ((other - y).abs() <= jump) | (other == y) | (other.isnan() & y.isnan())
                mask |= ~alike
    return {name: mask for name, mask in masks.items() if mask.any()}


def _nudged_runs(problem: Problem, probe: Probe, pairs: int, observed: Any) -> Iterator[Tensors]:
    """The inputs are nudged in order, in reverse and at random: kernels prefer the first of equal
    values or the last, or share among them."""
    generator = torch.Generator().manual_seed(probe.seed)
    for pair in range(pairs):
        nudges = [_nudge(x, generator if pair else None) for x in probe.inputs]
        for sign in (1, -1):
            inputs = [
                x if nudge is None else x.double() + sign * nudge
                for x, nudge in zip(probe.inputs, nudges, strict=True)
            ]
            try:
                found = evaluate(problem, replace(probe, inputs=inputs), Float64(), observed)
            except Exception:  # the nudge left the oracle's domain, and shows no tie
                continue
            yield found.results


def _nudge(x: Tensor, generator: torch.Generator | None) -> Tensor | None:
    if not roundable(x):
        return None
    if generator is None:
        pattern = torch.linspace(1, 2, x.numel(), dtype=torch.float64).view(x.shape)
    else:
        pattern = torch.randn(x.shape, dtype=torch.float64, generator=generator)
    return pattern * (_JITTER * (largest(x) or 1.0))


class _TieBreaking(Float64):
    """For the choices that no output shows, such as the experts that a layer sends a token to."""

    def __init__(self, turn: float) -> None:
        super().__init__()
        self._turn = turn
        self.turns = 0
        """How many runs it takes to choose each of the equal scores once; 0 if there are none."""

    def chosen(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any], usual: Any) -> Any:
        choice = Choice.of(func, args, kwargs, indices_in(usual))
        if (taken_over := super().chosen(func, args, kwargs, usual)) is not usual or choice.stable:
            return taken_over
        scores = choice.scores.double()
        best = scores.gather(-1, choice.in_rows(indices_in(usual))).contiguous()
        ordered = scores.sort().values.contiguous()
        reach = best.abs().nan_to_num_(0.0, 0.0, 0.0) * _JITTER + NEARLY_EQUAL
        above = torch.searchsorted(ordered, best + reach, right=True)
        equal = above - torch.searchsorted(ordered, best - reach)
        if not (equal > 1).any():
            return usual
        # Of two, each comes first in order or in reverse. Of more, each must be the start once.
        self.turns = max(self.turns, scores.shape[-1] if (equal > 2).any() else 1)
        return with_ties_broken(choice, usual, lambda x: func(x, *args[1:], **kwargs), self._turn)
