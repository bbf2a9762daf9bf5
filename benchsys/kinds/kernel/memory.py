"""Skipping a point that the node's memory cannot hold, before any of it is allocated."""

import math

from benchsys.check.large import LargeReferences
from benchsys.check.problem import Problem
from benchsys.check.references import References
from benchsys.errors import SkipError
from benchsys.spec.quantities import with_unit

_ORACLE_BYTES_PER_ELEMENT = 100  # a dozen float64 tensors the size of the inputs
_COPIES_PER_PROCESS = 5  # the probe, its copy, the output, the cotangent and the gradient


def require_for_implementations(problem: Problem, processes: int, available: int) -> None:
    size = sum(math.prod(i.shape) * problem.dtype_of(i).itemsize for i in problem.inputs)
    _require(size * _COPIES_PER_PROCESS * max(processes, 2), available)


def require_for_oracle(references: References, available: int) -> None:
    if not (isinstance(references, LargeReferences) and references.in_pieces):
        _require(for_whole_oracle(references.problem), available)


def for_whole_oracle(problem: Problem) -> int:
    return problem.elements * _ORACLE_BYTES_PER_ELEMENT


def _require(needed: int, available: int) -> None:
    if needed > available:
        raise SkipError(
            f"needs about {with_unit(needed, 'B')} of memory; {with_unit(available, 'B')} are free"
        )
