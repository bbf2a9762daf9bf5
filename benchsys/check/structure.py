"""Judging errors together. Rounding errors mostly cancel, and a wrong scale or a bias does not.

Each error is divided by its σ. A lean is the mean of these over a result or a slice of it, taken
as they are or with the sign and the weight of the true value. The first shows a bias and the second
a gain. Real rounding errors have a spread of about 0.4σ, so even errors that are all alike give a
lean of no more than that spread.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from benchsys.check.precision import SIGMAS, TF32_ROUNDOFF, roundoff
from benchsys.check.problem import Problem

LIMITS = ((2, 2.0), (3, 1.0), (6, 0.5))
"""A result fails if it leans the same way on this many inputs, by this many σ on each.

One input is never enough: its elements may share one error, whose σ a few runs can understate.
"""
_SLICE_LIMITS = ((2, 3.5), (3, 1.75))  # a result may have a million slices
_SHORTEST_SLICE = 8
_USUAL_SPREAD = 0.5
_NOISIEST = 0.25  # beyond this share of the true values, errors are far from Gaussian
_LARGEST_RATIO = 1e8


def least_gain(problem: Problem, result: torch.dtype, tf32: bool = False) -> float | None:
    """Rounded constants give a sound kernel a gain of up to a rounding each, on every input.

    float32 gets the allowance of float16, for its fast functions and truncating matrix units.
    None means that this result's errors are not judged together.
    """
    if problem.tolerance or not result.is_floating_point or result.itemsize == 1:
        return None
    dtypes = [*map(problem.dtype_of, problem.inputs), result, torch.float16]
    dtypes = [d for d in dtypes if d.itemsize > 1] + [torch.bfloat16] * bool(problem.rounds)
    return 3 * max(TF32_ROUNDOFF * tf32, *(roundoff(d) for d in dtypes if d.is_floating_point))


class Slicing(NamedTuple):
    gain: bool
    """Otherwise it is the bias."""
    axes: tuple[int, ...]
    """Those that index a slice. Without any, it is the whole result."""


WHOLE_GAIN = Slicing(True, ())


class Lean(NamedTuple):
    """One value for each slice."""

    sigmas: Tensor
    unit: Tensor
    """One σ, as a share of the true values."""


@dataclass(frozen=True)
class Leans:
    """Those of one result on one input."""

    by_slicing: dict[Slicing, Lean]
    least: float
    """The smallest share of the true values that counts."""

    @property
    def notable(self) -> bool:
        """Whether any of them would fail if it were the same on other inputs."""
        return any(
            (_counted(lean, self.least).abs() > _limits(slicing)[-1][1]).any()
            for slicing, lean in self.by_slicing.items()
        )

    def beyond(self, usual: "Leans") -> "Leans":
        """Without those that are not clearly larger than these of a sound kernel."""
        found = {}
        for slicing, lean in self.by_slicing.items():
            alike = lean.sigmas.abs() <= 1.5 * usual.by_slicing[slicing].sigmas.abs()
            found[slicing] = lean._replace(sigmas=lean.sigmas.masked_fill(alike, 0.0))
        return Leans(found, self.least)


def _limits(slicing: Slicing) -> tuple[tuple[int, float], ...]:
    return _SLICE_LIMITS if slicing.axes else LIMITS


def relative_noise(expected: Tensor, sigma: Tensor | None) -> float:
    """σ as a share of the true values, on the elements that show a gain best."""
    if not expected.any():
        return math.inf
    if sigma is None or (expected.dtype is not torch.float64 and expected[sigma == 0].any()):
        return 0.0
    ratio = _in_sigmas(expected, sigma).abs_().flatten()
    if square := ratio.dot(ratio).item():
        return ratio.sum().item() / square
    return 0.0 if expected[sigma == 0].nan_to_num(0.0, 0.0, 0.0).any() else math.inf


def leans_of(
    got: Tensor, expected: Tensor, whole: Tensor, sliced: Tensor | None, least: float
) -> Leans:
    """`whole` is σ for the whole result, and `sliced` for its slices if they are judged too."""
    found = _leans(got, expected, whole, sliced is whole)
    if sliced is not None and sliced is not whole:
        found = _leans(got, expected, sliced, True) | found
    return Leans(found, least)


def _leans(got: Tensor, expected: Tensor, sigma: Tensor, sliced: bool) -> dict[Slicing, Lean]:
    """Elements whose σ is 0 or infinite, or whose true value is not finite, are left out."""
    ratio = _in_sigmas(expected, sigma)
    error = _in_sigmas(got - expected, sigma).clamp_(-SIGMAS, SIGMAS)
    counted = (sigma > 0) & (sigma < math.inf)
    terms = torch.stack([error * ratio, ratio.square(), ratio.abs(), error, counted.float()])
    spread = error.norm().item() / math.sqrt(max(counted.sum().item(), 1))
    found = {}
    for axes, (product, square, size, total, count) in _sums(terms, sliced):
        # A kernel that is noisy throughout has slices that lean by chance.
        scale = max(1.0, spread / _USUAL_SPREAD) if axes else 1.0
        few = count < (_SHORTEST_SLICE if axes else 1)
        gain = (product / size / scale).nan_to_num_(0.0).masked_fill_(few, 0.0)
        bias = (total / count / scale).nan_to_num_(0.0).masked_fill_(few, 0.0)
        found[Slicing(True, axes)] = Lean(gain, scale * size / square)
        found[Slicing(False, axes)] = Lean(bias, scale * count / size)
    return found


def _in_sigmas(values: Tensor, sigma: Tensor) -> Tensor:
    quotient = (values / sigma).nan_to_num_(0.0, 0.0, 0.0)
    return quotient.clamp_(-_LARGEST_RATIO, _LARGEST_RATIO).float()


def _sums(terms: Tensor, sliced: bool) -> Iterator[tuple[tuple[int, ...], Tensor]]:
    """Over the whole result, each row, and each slice along an axis. `terms` is a stack."""
    rank = terms.dim() - 1
    if rank < 2 or not sliced:
        yield (), terms.reshape(len(terms), -1).sum(1)
        return
    rows = terms.sum(-1)
    yield (), rows.flatten(1).sum(1)
    yield (rank - 1,), terms.flatten(1, -2).sum(1)
    yield tuple(range(rank - 1)), rows
    for axis in range(rank - 1) if rank > 2 else ():
        yield (axis,), rows.sum([other + 1 for other in range(rank - 1) if other != axis])


class Structure:
    """The leans of one implementation's results, gathered input by input."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, Slicing, torch.Size], list[tuple[str, Lean]]] = defaultdict(
            list
        )

    def add(self, kind: str, results: Mapping[str, Leans]) -> str:
        """Returns what is wrong with a result, given all inputs so far."""
        return next(filter(None, (self._add(kind, *pair) for pair in results.items())), "")

    def _add(self, kind: str, name: str, leans: Leans) -> str:
        for slicing, lean in leans.by_slicing.items():
            limits = _limits(slicing)
            sigmas = _counted(lean, leans.least)
            if not (sigmas.abs() > limits[-1][1]).any():
                continue
            seen = self._seen[name, slicing, sigmas.shape]
            seen.append((kind, lean._replace(sigmas=sigmas)))
            if message := _finding(slicing, seen, limits):
                return f"{name}: {message}"
        return ""


def _finding(
    slicing: Slicing, seen: list[tuple[str, Lean]], limits: tuple[tuple[int, float], ...]
) -> str:
    sigmas = torch.stack([lean.sigmas for _, lean in seen])
    for inputs, limit in limits:
        for sign in (1, -1) if len(seen) >= inputs else ():
            margins = (sign * sigmas).topk(inputs, 0).values[-1]
            if margins.max() > limit:
                where = tuple(map(int, torch.unravel_index(margins.argmax(), margins.shape)))
                found = [(kind, lean) for kind, lean in seen if sign * lean.sigmas[where] > limit]
                return _described(slicing, where, found)
    return ""


def _described(slicing: Slicing, where: tuple[int, ...], found: list[tuple[str, Lean]]) -> str:
    share = (found[-1][1].sigmas * found[-1][1].unit)[where].item()
    positions = dict(zip(slicing.axes, where, strict=True))
    index = ",".join(
        str(positions.get(axis, ":")) for axis in range(max(positions, default=-1) + 1)
    )
    subject = f"the slice [{index}] is" if positions else "it is"
    size = percentage(abs(share))
    if slicing.gain:
        fault = f"too {'large' if share > 0 else 'small'} by {size}"
    else:
        fault = f"shifted {'up' if share > 0 else 'down'}wards by {size} of its size"
    also = " and ".join(kind for kind, _ in found[:-1])
    return f"{subject} {fault} or more on average, and leans likewise on {also} input"


def strongest(
    leans: Leans, got: Tensor, expected: Tensor, sigma: Tensor
) -> tuple[Tensor, float] | None:
    """For a script: weights that sum the errors to the clearest lean, and a limit for that sum."""
    margins = {
        slicing: _counted(lean, leans.least).abs() / _limits(slicing)[-1][1]
        for slicing, lean in leans.by_slicing.items()
    }
    slicing = max(margins, key=lambda slicing: margins[slicing].max().item())
    if (margin := margins[slicing]).max() <= 1:
        return None
    where = dict(zip(slicing.axes, torch.unravel_index(margin.argmax(), margin.shape), strict=True))
    part = tuple(where.get(axis, slice(None)) for axis in range(expected.dim()))
    direction = torch.zeros_like(expected)
    direction[part] = _in_sigmas(expected, sigma)[part].double() if slicing.gain else 1.0
    weights = (direction / sigma).nan_to_num_(0.0, 0.0, 0.0) / direction.abs().sum()
    mean = ((got - expected) * weights).nan_to_num_(0.0, 0.0, 0.0).sum()
    return weights * mean.sign(), 0.75 * mean.abs().item()


def _counted(lean: Lean, least: float) -> Tensor:
    counts = ((lean.sigmas * lean.unit).abs() > least) & (lean.unit < _NOISIEST)
    return lean.sigmas.masked_fill(~counts, 0.0)


def smallest_gain(seen: list[tuple[float, float]], least: float | None) -> float:
    """The smallest that would fail, given each input's relative noise and the gain that it had.

    With no `least`, errors are not judged together.
    """
    found = [SIGMAS * noise + abs(gain) for noise, gain in seen]
    for inputs, limit in LIMITS if least is not None else ():
        gains = sorted(
            max(least or 0.0, limit * n) + abs(gain) for n, gain in seen if n < _NOISIEST
        )
        found += gains[inputs - 1 : inputs]
    return min(found, default=math.inf)


def percentage(share: float) -> str:
    return f"{100 * share:,.0f} %" if share >= 0.1 else f"{100 * share:.2g} %"
