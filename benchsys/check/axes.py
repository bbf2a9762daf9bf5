"""Finding an axis along which an oracle can be run in pieces, by trying it."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch._ops import OpOverload

from benchsys.check.averages import for_pieces
from benchsys.check.clean_run import largest
from benchsys.check.global_statistics import acts_on_a_statistic
from benchsys.check.operators import name_of
from benchsys.check.oracle import evaluate
from benchsys.check.pieces import Axis, Parts, Slices
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64, widen
from benchsys.check.state import same_values

PIECE_WORK = 1 << 21
"""Elements that the oracle touches in one piece: they should stay in the processor's cache."""
SHARED_WORK_FACTOR = 2.0
"""A piece also does at least this many times the work that every piece repeats."""
_TRIAL_WORK, _POSITIONAL_TRIAL_WORK = 1 << 24, 1 << 28
_FEW_SLICES = 5
_SHORT_AXIS = 32  # its slices may be costly, as attention heads are
_MOST_PER_LENGTH = 24
_SUM_PENALTY = 8  # the σ of a sum may need every piece, and that of a slice needs only itself
_AGREEMENT = 2.0**-40  # float64 sums in another order differ by less


@dataclass(frozen=True)
class _Trial:
    """What the oracle did on some slices."""

    results: Tensors
    work: int
    positional: bool


class _PositionWatch(Float64):
    """Notices the operators by which an oracle can tell where a slice lies."""

    def __init__(self) -> None:
        super().__init__()
        self.positional = False

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        self.positional |= name_of(func) in ("arange", "slice", "tril", "triu")
        return super().__torch_dispatch__(func, types, args, kwargs)


class _InputWatch(Float64):
    """Keeps the copies of the inputs that the oracle is given."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[torch.Tensor] = []

    def admit(self, tensor: torch.Tensor) -> None:
        self.inputs.append(tensor)


def find_axis(problem: Problem, probe: Probe) -> Axis | None:
    """The axis whose pieces have the least in common."""
    found: list[tuple[int, Axis]] = []
    widened = functools.cache(lambda position: widen(probe.inputs[position]))
    for shared, candidate in _candidates([x.shape for x in probe.inputs]):
        if found and shared >= min(cost for cost, _ in found):
            break
        inputs = [x if i in candidate.inputs else widened(i) for i, x in enumerate(probe.inputs)]
        if tried := _tried(problem, replace(probe, inputs=inputs), candidate):
            found.append((shared + _SUM_PENALTY * tried[1], tried[0]))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def whole(problem: Problem, probe: Probe) -> Axis:
    """For an oracle that has no independent axis: one piece, which cuts nothing."""
    return Axis(1, {}, {}, read_only=_leaves_alone(problem, probe))


def _candidates(shapes: Sequence[torch.Size]) -> Iterator[tuple[int, Axis]]:
    """Each with the number of input elements that it leaves uncut, the fewest first."""
    axes = [
        (sum(math.prod(s) for i, s in enumerate(shapes) if i not in dims), Axis(length, dims, {}))
        for length in sorted({size for shape in shapes for size in shape if size > 1}, reverse=True)
        for dims in _groups(shapes, length)
    ]
    tries = Counter[int]()
    for shared, axis in sorted(axes, key=lambda pair: pair[0]):
        tries[axis.length] += 1
        if tries[axis.length] <= _MOST_PER_LENGTH:
            yield shared, axis


def _groups(shapes: Sequence[torch.Size], length: int) -> Iterator[dict[int, int]]:
    """The ways to choose, in each input, a dimension of this length or none."""
    heads = {(len(s), d) for s in shapes if len(s) > 2 for d, n in enumerate(s[:-1]) if n == length}

    def dims(shape: torch.Size) -> list[int | None]:
        multiples = [d for d, size in enumerate(shape) if size and size % length == 0]
        # The heads of queries are a multiple of those of keys, in the same place.
        return [*(d for d in multiples if shape[d] == length or (len(shape), d) in heads), None]

    for choice in itertools.islice(itertools.product(*map(dims, shapes)), 1 << 12):
        group = {i: dim for i, dim in enumerate(choice) if dim is not None}
        if any(shapes[i][dim] == length for i, dim in group.items()):
            yield group


def _tried(problem: Problem, probe: Probe, axis: Axis) -> tuple[Axis, int] | None:
    """The axis, completed, and the number of result elements that are sums over its pieces."""
    few = _FEW_SLICES if axis.length > _SHORT_AXIS else 2
    try:
        axis = replace(axis, read_only=_leaves_alone(problem, Parts(probe, axis)[range(few)]))
        parts = Parts(probe, axis)
        more, fewer = (_run(problem, _alone(parts[range(n)])) for n in (few, few // 2))
        axis = replace(axis, results=_cut_results(more.results, fewer.results))
        probe = _with_cotangents(problem, probe, axis, more.results, few)
        if not _agrees(problem, Parts(probe, axis), few, few // 2):
            if "output" not in more.results or "output" in axis.results:
                return None
            axis = replace(axis, averaged=True)
            problem = for_pieces(problem, axis)
            if not _agrees(problem, Parts(probe, axis), few, few // 2):
                return None
        if acts_on_a_statistic(problem, probe, parts[range(few)], parts[range(few // 2)]):
            return None
        each = max(1, (more.work - fewer.work) // (few - few // 2))
        shared = max(0, more.work - few * each)
        axis = replace(
            axis,
            step=min(
                axis.length, max(1, max(PIECE_WORK, int(SHARED_WORK_FACTOR * shared)) // each)
            ),
        )
        # Many more slices, for an oracle that treats late positions in another way.
        affordable = _POSITIONAL_TRIAL_WORK if more.positional else _TRIAL_WORK
        many = min(axis.length, affordable // each)
        if many > few and not _agrees(problem, Parts(probe, axis), many, min(axis.step, many // 2)):
            return None
    except Exception:  # any failure on a part says that the oracle needs more than that part
        return None
    return axis, sum(y.numel() for name, y in more.results.items() if name not in axis.results)


def _alone(part: Probe) -> Probe:
    """With cotangents of its own, since the outputs' shapes are not yet known."""
    return replace(part, cotangents={})


def _run(problem: Problem, part: Probe) -> _Trial:
    mode = _PositionWatch()
    return _Trial(evaluate(problem, part, mode).results, mode.work, mode.positional)


def _leaves_alone(problem: Problem, probe: Probe) -> bool:
    """Whether the oracle leaves its inputs unchanged."""
    watch = _InputWatch()
    evaluate(problem, probe, watch, backward=False)
    pairs = zip(watch.inputs, probe.inputs, strict=True)
    # A version also shows a clamp that changed nothing; the values, a write from outside torch.
    return all(not used._version and same_values(used.cpu(), widen(given)) for used, given in pairs)


def _cut_results(more: Tensors, fewer: Tensors) -> Mapping[str, int]:
    """The dimension of each result that grows with the number of slices."""
    return {
        name: dim
        for name, y in more.items()
        for dim, (long, short) in enumerate(zip(y.shape, fewer[name].shape, strict=True))
        if long != short
    }


def _with_cotangents(
    problem: Problem, probe: Probe, axis: Axis, results: Tensors, count: int
) -> Probe:
    """`results` are those of `count` slices."""
    probe, dtypes = _alone(probe), problem.result_dtypes(results)
    for name, y in results.items() if probe.backward else ():
        if name not in problem.differentiated and y.is_floating_point():
            probe.cotangent(name, whole_shape(axis, name, y.shape, count), dtypes[name])
    return probe


def whole_shape(axis: Axis, name: str, shape: torch.Size, count: int) -> torch.Size:
    """The shape of a result, given that which `count` slices have."""
    cut = axis.results.get(name)
    return torch.Size(n * axis.length // count if d == cut else n for d, n in enumerate(shape))


def _agrees(problem: Problem, parts: Parts, count: int, step: int) -> bool:
    """Whether the first `count` slices give the same together as in shuffled pieces."""
    together = _run(problem, parts[range(count)]).results
    prefix = replace(parts.axis, length=count)
    totals = {n: torch.zeros_like(y) for n, y in together.items() if n not in prefix.results}
    order = torch.randperm(count, generator=torch.Generator().manual_seed(count))
    pieces: Sequence[Slices] = order.tensor_split(count // step)
    for slices in pieces:
        expected = prefix.of_results(together, slices)
        for name, y in _run(problem, parts[slices]).results.items():
            if name in totals:
                totals[name] += y
            elif not _same(y, expected[name]):
                return False
    return all(_same(total, together[name]) for name, total in totals.items())


def _same(got: torch.Tensor, expected: torch.Tensor) -> bool:
    if got.shape != expected.shape or not expected.is_floating_point():
        return torch.equal(got, expected)
    return torch.allclose(got, expected, 0, _AGREEMENT * largest(expected), equal_nan=True)
