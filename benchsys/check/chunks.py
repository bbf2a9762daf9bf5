"""Checking a problem too large for a float64 copy, a few rows at a time."""

import math
from dataclasses import replace

import torch

from benchsys.check import probes
from benchsys.check.oracle import evaluate
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem
from benchsys.check.promotion import Float64

WHOLE_LIMIT = 1 << 25
"""Input elements up to which the oracle runs in one piece."""
_CHUNK = 1 << 21


def elements(problem: Problem) -> int:
    return sum(math.prod(item.shape) for item in problem.inputs)


def rows_of(problem: Problem) -> int:
    """The first dimension of the largest input."""
    return (*max((item.shape for item in problem.inputs), key=math.prod), 1)[0]


def _split(problem: Problem) -> list[bool]:
    """Which inputs are cut into rows: those that resemble the largest."""
    widest = max((item.shape for item in problem.inputs), key=math.prod)
    return [i.shape[:1] == widest[:1] and len(i.shape) == len(widest) for i in problem.inputs]


def part(problem: Problem, probe: Probe, rows: slice) -> Probe:
    inputs = [x[rows] if cut else x for x, cut in zip(probe.inputs, _split(problem), strict=True)]
    return replace(
        probe, inputs=inputs, cotangents={n: g[rows] for n, g in probe.cotangents.items()}
    )


def sample(problem: Problem, rows: int) -> Probe:
    """A normal probe with only this many rows."""
    inputs = tuple(
        item.resized(rows, *item.shape[1:]) if cut else item
        for item, cut in zip(problem.inputs, _split(problem), strict=True)
    )
    return probes.draw(replace(problem, inputs=inputs), "normal")


def chunk_rows(problem: Problem) -> int:
    """Rows per chunk, if the problem is large and the oracle treats rows apart; otherwise 0."""
    if elements(problem) <= WHOLE_LIMIT or problem.observes or rows_of(problem) < 4:
        return 0
    for item, cut in zip(problem.inputs, _split(problem), strict=True):
        if item.update or (item.grad and not cut):  # its gradient sums over all rows
            return 0
    rows = max(1, _CHUNK * rows_of(problem) // elements(problem))
    try:
        probe = sample(problem, 2 * rows)
        whole, *halves = (
            evaluate(problem, part(problem, probe, piece), Float64(), backward=False).results
            for piece in (slice(None), slice(rows), slice(rows, None))
        )
        for name, y in whole.items():
            torch.testing.assert_close(torch.cat([h[name] for h in halves]), y, equal_nan=True)
    except Exception:  # any failure on a part says that the oracle needs the whole
        return 0
    return rows if all(len(y) == 2 * rows for y in whole.values()) else 0
