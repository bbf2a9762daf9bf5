"""Noticing that an oracle acts on a statistic of a whole axis, such as a norm or a maximum.

Comparing results cannot show that: a clip or a guard may do nothing on a few slices, or on one
kind of input. So this follows the operators of two forward runs, on more and on fewer slices. A
tensor whose shape differs between them is cut. One that is made from a cut tensor, but has the same
shape in both, is a statistic.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check.operators import facts
from benchsys.check.oracle import evaluate
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem
from benchsys.check.promotion import Float64, tensors_in

_THRESHOLDS = frozenset(
    "clamp clamp_max clamp_min maximum minimum fmax fmin hardtanh relu threshold "
    "eq ne ge gt le lt isinf isnan where".split()
)
_MEAN = 1  # among ATen's reductions


class _Operation(NamedTuple):
    name: str
    view: bool
    operands: list[Tensor]
    results: list[Tensor]
    """Empty if Python got the values instead."""
    numbers: Sequence[int] = ()
    """Its arguments that are whole numbers."""


class _Operations(Float64):
    def __init__(self) -> None:
        super().__init__()
        self.seen: list[_Operation] = []

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result, known = super().__torch_dispatch__(func, types, args, kwargs), facts(func)
        if not known.name.startswith("new_"):  # which take only the dtype of their operand
            operands = tensors_in([*args, *(kwargs or {}).values()])
            numbers = [item for item in args if type(item) is int]
            results = tensors_in(result)
            self.seen.append(_Operation(known.name, known.view, operands, results, numbers))
        return result

    def read(self, tensors: list[Tensor]) -> None:
        self.seen.append(_Operation("read", False, tensors, []))


def acts_on_a_statistic(problem: Problem, whole: Probe, more: Probe, fewer: Probe) -> bool:
    first, second = (_operations(problem, part) for part in (more, fewer))
    return _statistic_is_used(first, second) or _may_ignore_labels(first, whole)


def _statistic_is_used(first: list[_Operation], second: list[_Operation]) -> bool:
    """Whether one is a divisor, meets a threshold, is read by Python or enters a cut tensor."""
    loops = len(first) != len(second)  # over the slices, so that a view is one slice
    statistics: set[int] = set()
    for one, other in zip(first, second, strict=False):
        if one.name != other.name:
            break
        if any(id(x) in statistics for x in one.operands):
            divides = one.name == "div" and id(one.operands[-1]) in statistics and one.operands[1:]
            if divides or one.name in _THRESHOLDS or not one.results:
                return True
            if _cut(one.results, other.results):
                return True
            statistics.update(map(id, one.results))
        elif _cut(one.operands, other.operands) and not (loops and one.view):
            if not (one.results or loops):
                return True
            pairs = zip(one.results, other.results, strict=False)
            statistics.update(id(y) for y, shorter in pairs if y.shape == shorter.shape)
    return False


def _may_ignore_labels(operations: list[_Operation], whole: Probe) -> bool:
    """torch's mean loss divides, in one operator, by the count of labels that are not ignored."""
    for loss in (o for o in operations if o.name.startswith("nll_loss")):
        reduction, ignored = loss.numbers
        written = any(ignored in o.numbers for o in operations if o.name != loss.name)
        given = any((x == ignored).any() for x in whole.inputs if x.dtype is torch.int64)
        if reduction == _MEAN and (ignored >= 0 or written or given):
            return True
    return False


def _operations(problem: Problem, part: Probe) -> list[_Operation]:
    mode = _Operations()
    evaluate(problem, part, mode, backward=False)
    return mode.seen


def _cut(more: list[Tensor], fewer: list[Tensor]) -> bool:
    return [x.shape for x in more] != [x.shape for x in fewer]
