"""Which values an input may take, as far as its example and the oracle show.

`torch.rand` is as often a mere stand-in as a promise of positive values, so floating-point inputs
are restricted only by a structure that is no accident, or because the oracle needs it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from benchsys.check import probes
from benchsys.check.float8 import roundable
from benchsys.check.oracle import evaluate
from benchsys.check.problem import Problem
from benchsys.check.promotion import Float64, NeedsCpuError
from benchsys.devices.cpu import CPU
from benchsys.spec.inputs import Input
from benchsys.spec.quantities import told_apart

_FEW = 16  # elements, among which a structure or a draw within a domain may be an accident
_MASKED = -1e4  # BERT's additive mask; others are lower still
_COSTLY = 1 << 22
KEPT = "kept its given values"


class Domain(NamedTuple):
    input: Input
    restriction: str = ""
    """What is said of it after its name, if it does not get every kind of values."""


def _like(x: Tensor, restriction: str = "", **options: object) -> Domain:
    return Domain(Input(*x.shape, dtype=x.dtype).replaced(**options), restriction)


def kept(x: Tensor) -> Domain:
    return _like(x, KEPT, values=x)


def within_its_range(x: Tensor) -> Domain:
    low, high = (end.item() for end in x.double().aminmax())
    if not -math.inf < low < high < math.inf:
        return kept(x)
    ends = " to ".join(told_apart([low, high], "ratio"))
    return _like(x, f"was drawn from {ends}, as its example is", range=(low, high))


def shown_by(examples: Mapping[str, Tensor]) -> dict[str, Domain]:
    floats = [name for name, x in examples.items() if x.is_floating_point()]
    return {
        name: _of_floats(x, main=name == floats[0]) if name in floats else _of_integers(x, examples)
        for name, x in examples.items()
    }


def _of_floats(x: Tensor, main: bool) -> Domain:
    """The `main` one, the first, is never kept: a stand-in would then be all that is tried."""
    if x.numel() == 1 and not main and roundable(x) and x.item() > 0:  # a scale or a rate
        return _like(x, "was drawn positive, as its example is", positive=True)
    if not roundable(x) or x.numel() < 4 or is_constant(x):
        return _like(x)
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    (low, high), slack = wide.aminmax(), max(2 * torch.finfo(x.dtype).eps, 1e-5)
    if ((wide == low) | (wide == high)).all():  # a mask, or one-hot rows
        return _like(x) if main else kept(x)
    if x.shape[-1] > 1 and low >= 0 and ((wide.sum(-1) - 1).abs() < slack).all():
        return _like(x, "was drawn as probabilities", make=lambda: _logits(x).softmax(-1))
    if x.shape[-1] > 1 and high <= 0 and (wide.logsumexp(-1).abs() < 4 * slack).all():
        return _like(x, "was drawn as log-probabilities", make=lambda: _logits(x).log_softmax(-1))
    if x.numel() >= _FEW and _is_special_matrix(wide, slack):
        return _like(x, "stayed symmetric or triangular", make=lambda: _congruent(x))
    masks = low <= _MASKED and high < -_MASKED  # a bias with a mask in it
    table = x.numel() >= _FEW and _is_table(wide, slack)
    return kept(x) if not main and (masks or table) else _like(x)


def is_constant(x: Tensor) -> bool:
    ordered = roundable(x) or not x.is_floating_point()
    return ordered and x.numel() > 1 and bool(x.min() == x.max())


def says_nothing(x: Tensor) -> bool:
    """Whether a kernel could misplace its elements, or leave it out, and give the same result."""
    neutral = (0, 1) if x.is_floating_point() or x.dtype is torch.bool else (0,)
    return is_constant(x) or (x.numel() == 1 and x.item() in neutral)


def counts_up(x: Tensor) -> bool:
    """Whether each element is its own position, in its row or in the whole tensor."""
    if x.numel() < 2 or x.dtype is torch.bool:
        return False
    x = x.double().squeeze()
    counted = (torch.arange(x.shape[-1]), torch.arange(x.numel()).view(x.shape))
    return any(bool((x == positions).all()) for positions in counted)


def _logits(x: Tensor) -> Tensor:
    return torch.randn(x.shape, dtype=torch.float64) * (4 * torch.rand(()))


def _is_special_matrix(x: Tensor, slack: float) -> bool:
    if x.dim() < 2 or x.shape[-1] != x.shape[-2] or x.shape[-1] < 3:
        return False
    return not (x.triu(1).any() and x.tril(-1).any()) or bool(
        (x - x.mT).abs().max() < slack * x.abs().max()
    )


def _congruent(x: Tensor) -> Tensor:
    """D x D for a diagonal D, which keeps its zeros, its symmetry and its definiteness."""
    if (x.diagonal(0, -2, -1) == 1).all():  # a kernel may take that for granted too
        scale = torch.randn(x.shape[:-1]).sign()
    else:
        scale = torch.rand(x.shape[:-1]) + 0.5
    return x.double() * (scale[..., None] * scale[..., None, :])


def _is_table(x: Tensor, slack: float) -> bool:
    """Bin edges and positions rise; rotary tables repeat each value; rotations have length 1."""
    half = x.shape[-1] // 2
    repeats = torch.equal(x[..., :half], x[..., half:]) or torch.equal(x[..., ::2], x[..., 1::2])
    unit = half and ((x.norm(dim=-1) - 1).abs() < slack).all()
    return bool(repeats or unit or (x.shape[-1] >= 8 and (x.diff() >= 0).all()))


def _of_integers(x: Tensor, examples: Mapping[str, Tensor]) -> Domain:
    """Made-up indices, lengths or masks may be invalid, so only plain random draws are redrawn."""
    if x.itemsize == 1 and x.numel() >= _FEW and x.max() > 1:  # quantised values
        return within_its_range(x)
    if not _looks_random(x):
        return kept(x)
    others = [y for y in examples.values() if y is not x]
    alone = not any(y.is_floating_point() for y in others)
    if x.dtype is torch.bool:
        return _like(x) if alone else kept(x)
    if alone:  # the operands of an operator on whole numbers
        free = all(y.shape == x.shape for y in others)
    else:  # indices, if there are no others to agree with, and if they count no rows
        related = any(not y.is_floating_point() and y.itemsize > 1 for y in others)
        counts = any(x.sum() in y.shape for y in others)
        free = x.dim() == 1 and x.itemsize > 1 and bool(x.min() >= 0) and not (related or counts)
    return within_its_range(x) if free else kept(x)


def _looks_random(x: Tensor) -> bool:
    """Its rows are not sorted, have no long runs, and repeat values as often as chance would."""
    if not x.numel() or x.shape[-1:] < (2,):
        return False
    x = x.long()
    steps, span = x.diff(), int(x.max()) - int(x.min())
    runs = (steps == 0).float().mean() > 0.7 or (steps == 1).float().mean() > 0.5
    distinct = span < x.numel() ** 2 and x.sort().values.diff().all()
    return not (runs or distinct or (steps >= 0).all() or (steps <= 0).all())


def one_sided(x: Tensor) -> bool:
    """Whether its values differ, and all have one sign."""
    return (
        roundable(x) and x.numel() > 1 and not is_constant(x) and bool(x.min() >= 0 or x.max() <= 0)
    )


def with_domains(problem: Problem, domains: Mapping[str, Domain]) -> Problem:
    inputs = (
        domains[name].input.with_grad(item.grad) if name in domains else item
        for name, item in zip(problem.names, problem.inputs, strict=True)
    )
    return replace(problem, inputs=tuple(inputs))


def needed_by_oracle(problem: Problem, shown: Mapping[str, Domain]) -> dict[str, Domain]:
    """The widest domains in which the oracle neither raises nor gives NaN, one input at a time."""
    examples = {name: problem.given[problem.names.index(name)] for name in shown}
    bounded = (
        one_sided(x) or (roundable(x) and x.numel() and x.abs().max() <= 1)
        for x in examples.values()
    )
    if problem.observes or not shown or (problem.elements > _COSTLY and not any(bounded)):
        return dict(shown)
    # On a card, an operator's assertion about its domain would end the context.
    for where in dict.fromkeys([CPU, problem.device]):
        takes = _trial(replace(problem, device=where), examples.values())
        if takes(shown):
            break
        if takes(found := {name: kept(x) for name, x in examples.items()}):
            for name, x in examples.items():
                options = _narrowing(shown[name], x)
                found[name] = next((d for d in options if takes(found | {name: d})), found[name])
            return found
    return dict(shown)


def _narrowing(shown: Domain, x: Tensor) -> Iterator[Domain]:
    yield shown
    if roundable(x) and x.numel() and not shown.restriction:
        if x.min() >= 0:
            yield _like(x, "was drawn positive, as the oracle needs", positive=True)
        yield within_its_range(x)


def _trial(problem: Problem, examples: Iterable[Tensor]) -> Callable[[Mapping[str, Domain]], bool]:
    small = any(x.numel() < _FEW and x.is_floating_point() for x in examples)
    kinds: Sequence[str] = ("normal", "negative") if small else ("normal",)

    def takes(domains: Mapping[str, Domain]) -> bool:
        tried = with_domains(problem, domains)
        try:
            runs = (
                evaluate(tried, probes.draw(tried, k), Float64(), backward=False) for k in kinds
            )
            return not any(y.isnan().any() for run in runs for y in run.results.values())
        except (Exception, NeedsCpuError):
            return False

    return takes
