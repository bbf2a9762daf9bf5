"""The clean runs of a large probe's pieces, and the little that is kept of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch

from benchsys.check.axes import whole_shape
from benchsys.check.clean_run import largest
from benchsys.check.narrow_products import narrow_products
from benchsys.check.oracle import evaluate
from benchsys.check.pieces import Axis, Parts
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64
from benchsys.check.reference import Reference, clean_run
from benchsys.check.state import State

KEPT_BYTES = 1 << 24
"""The size up to which a probe's expected results are kept. Larger ones are computed again."""
_SAMPLED_PIECES = 4


@dataclass(frozen=True)
class Survey:
    scale: float
    """That of the probe, which is drawn again whenever it is needed."""
    shapes: dict[str, torch.Size]
    dtypes: dict[str, torch.dtype]
    extremes: Reference
    """Of each result, only the largest magnitude and whether any or all of it is undefined."""
    expected: Tensors | None
    state: State
    exact: frozenset[str] = frozenset()
    """The results that no rounding reaches."""
    noise: dict[str, float] = field(default_factory=dict)
    """σ as a share of each result, in the first slices of normal input."""


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """One in which comparing results of this dtype adds no error that matters."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else torch.float64


def with_cotangents(probe: Probe, survey: Survey) -> Probe:
    """They are drawn whole, so that every piece gets its share of what the kernel gets."""
    for name in survey.extremes.differentiable if probe.backward else ():
        probe.cotangent(name, survey.shapes[name], survey.dtypes[name])
    return replace(probe, state=survey.state)


def survey_of(problem: Problem, probe: Probe, axis: Axis) -> Survey:
    pieces, parts = axis.pieces(), Parts(probe, axis)
    first = _clean_run(problem, replace(parts[pieces[0]], cotangents={}))
    shapes = {n: whole_shape(axis, n, y.shape, len(pieces[0])) for n, y in first.expected.items()}
    dtypes = problem.result_dtypes(first.expected)
    found = Survey(probe.scale, shapes, dtypes, first, None, probe.state)
    with_cotangents(probe, found)
    keep = (
        sum(s.numel() * working_dtype(dtypes[n]).itemsize for n, s in shapes.items()) <= KEPT_BYTES
    )
    kept = {
        name: torch.zeros(shapes[name], dtype=y.dtype)
        for name, y in first.expected.items()
        if keep or name not in axis.results
    }
    marks: dict[str, list[torch.Tensor]] = {name: [] for name in shapes}
    peak, backward_peak, work = 0.0, 0.0, 0
    for done, piece in enumerate([pieces[0], *reversed(pieces[1:])]):
        if done == _SAMPLED_PIECES and not keep:
            sizes = [(largest(torch.cat(m).double()), dtypes[name]) for name, m in marks.items()]
            if all(_far_from_overflow(*pair) for pair in [*sizes, (peak, problem.dtype)]):
                break
        reused = piece == pieces[0] and (len(pieces) == 1 or not probe.backward)
        clean = first if reused else _clean_run(problem, parts[piece])
        peak, work = max(peak, clean.peak), work + clean.work
        backward_peak = max(backward_peak, clean.backward_peak)
        for name, y in clean.expected.items():
            if name in kept:
                axis.cut(kept[name], axis.results.get(name), piece).add_(y)
            marks[name].append(_extremes(kept[name] if name not in axis.results else y))
    extremes = {name: torch.cat(values) for name, values in marks.items()}
    expected = {
        name: y.to(working_dtype(dtypes[name])) if y.is_floating_point() else y
        for name, y in kept.items()
    }
    summary = replace(first, expected=extremes, peak=peak, backward_peak=backward_peak, work=work)
    return replace(found, extremes=summary, expected=expected if keep else None)


def _clean_run(problem: Problem, part: Probe) -> Reference:
    with narrow_products(problem, part.kind):
        return clean_run(problem, part)


def _extremes(y: torch.Tensor) -> torch.Tensor:
    """A few values that overflow, hold a NaN or hold only NaN just when y does."""
    if not (y.is_floating_point() and y.numel()):
        return y.flatten()[:1].clone()
    ends = torch.stack(y.aminmax())
    if ends.isfinite().all() or y.isnan().all():
        return ends
    return torch.cat([ends, y.new_tensor([largest(y)])])


def _far_from_overflow(value: float, dtype: torch.dtype) -> bool:
    """Whether the pieces not yet seen cannot overflow, if the largest so far is this value."""
    if not dtype.is_floating_point or dtype.itemsize == 1:
        return True
    return dtype is not torch.float16 and value <= math.sqrt(torch.finfo(dtype).max)


def expected_pieces(
    problem: Problem, parts: Parts, survey: Survey, pieces: list[range]
) -> Iterator[tuple[range, Tensors]]:
    """The cut results piece by piece, and then the sums over all pieces, with an empty range."""
    axis = parts.axis
    if survey.expected is not None:
        cut = {name: y for name, y in survey.expected.items() if name in axis.results}
        yield range(axis.length), cut
        yield range(0), {name: y for name, y in survey.expected.items() if name not in cut}
        return
    totals: Tensors = {}
    for piece in pieces:
        part = parts[piece]
        with narrow_products(problem, part.kind):
            results = evaluate(problem, part, Float64()).results
        for name in results.keys() - axis.results.keys():
            y = results.pop(name)
            totals[name] = totals[name].add_(y) if name in totals else y.clone()
        yield piece, results
    yield range(0), totals
