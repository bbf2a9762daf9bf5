"""Where NaN and infinity are put, for a job that promises to handle them."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Generator, Tensor

from benchsys.check.problem import Problem

_MOST_GROUPS = 3


def free_inputs(problem: Problem) -> list[int]:
    """The positions of the inputs that may hold such values."""
    return [
        position
        for position, item in enumerate(problem.inputs)
        if problem.dtype_of(item).is_floating_point and all(item.shape)
        if problem.dtype_of(item).itemsize > 1 and position not in problem.fixed
        if not item.mask and item.range is None and item.indices is None
    ]


def groups(problem: Problem) -> list[list[int]]:
    """Inputs of one shape often meet element by element, so they get them in the same places."""
    by_shape: dict[tuple[int, ...], list[int]] = {}
    for position in free_inputs(problem):
        by_shape.setdefault(problem.inputs[position].shape, []).append(position)
    found = list(by_shape.values())
    rest = [position for group in found[_MOST_GROUPS - 1 :] for position in group]
    return [*found[: _MOST_GROUPS - 1], rest] if rest else found


def allowed(problem: Problem, position: int) -> list[float]:
    positive = problem.inputs[position].positive
    return [value for value in problem.nonfinite_values if not (positive and value < 0)]


def put_spots(problem: Problem, inputs: Sequence[Tensor], generator: Generator) -> None:
    """One of each value in every input, so that most of the result stays finite."""
    for position in free_inputs(problem):
        flat = inputs[position].view(-1)
        values = allowed(problem, position)[: len(flat)]
        part = len(flat) // max(len(values), 1)
        for index, value in enumerate(values):
            flat[index * part + int(torch.randint(part, (), generator=generator))] = value


def put_blocks(problem: Problem, inputs: Sequence[Tensor], group: Sequence[int]) -> None:
    """Whole rows, their halves and their ends, in all inputs of the group and in each alone."""
    for member, position in enumerate(group):
        x, values = inputs[position], allowed(problem, position)
        rows = x.view(-1, x.shape[-1] if x.dim() > 1 else 1)
        half = rows.shape[1] // 2
        parts = [slice(None), slice(half), slice(half, None), slice(1), slice(-1, None)]
        shared = parts if half else parts[:1]
        period = len(shared) + len(group) + 1  # the last row of a period stays finite
        for turn, value in enumerate(values):
            for row, part in [*enumerate(shared), (len(shared) + member, slice(None))]:
                rows[turn * period + row :: len(values) * period, part] = value


def with_gradients(problem: Problem) -> Problem:
    """Its gradients are zero for the elements that the results do not depend on."""
    free = free_inputs(problem)
    inputs = tuple(item.with_grad(i in free) for i, item in enumerate(problem.inputs))
    return replace(problem, inputs=inputs)
