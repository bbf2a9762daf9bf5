"""The kinds of test input. Each is there for a kind of bug that normal inputs hide."""

import math
from dataclasses import dataclass, field

import torch
from torch import Generator, Tensor

from benchsys.check import nonfinite
from benchsys.check.choices import Followed
from benchsys.check.float8 import HOLDERS, roundable, saturated
from benchsys.check.lossy import steps_of
from benchsys.check.made import made
from benchsys.check.normal_blocks import normal_blocks
from benchsys.check.precision import roundoff
from benchsys.check.problem import Problem, Tensors
from benchsys.check.state import State
from benchsys.errors import UsageError
from benchsys.spec.inputs import Input
from benchsys.spec.sampling import derive_seed

KINDS = (  # the most telling first, since a costly case may afford only the first few
    "normal",
    "sparse",  # few terms, so little rounding to hide in: lost mantissa bits, dropped ends
    "positive",  # no cancellation: scale errors, stalling accumulators
    "integers",  # sums are exact: one dropped term in a million
    "zeros",  # rows and blocks of them, as padding has: 0/0
    "large",  # overflow, a missing shift, small coefficients
    "tiny",  # a misplaced epsilon, padding that is not quite zero
    "offset",  # cancellation, as in a one-pass variance
    "spikes",  # the ends of a row decide the result
    "negative",  # a maximum that starts from zero
    "uneven",  # rows of very different sizes: a statistic of the wrong row, a narrow intermediate
)
RESCALED = ("small", "balanced", "medium", "minute", "huge")
"""Normal values of other sizes, for a result that rounding or saturation hides on all the rest."""
UNIT_SCALE = ("normal", "sparse", "positive", "zeros", "tiny")
"""The kinds that a pinned absolute tolerance makes sense for."""
WITHOUT_ZEROS = ("normal", "positive", "tiny")
"""The kinds from whose output a random operator's mask can be read."""
REPEATING = ("sparse", "integers", "zeros")
"""The kinds that are full of equal values."""
GIVEN = "given"
"""The caller's own values."""
FORWARD, UNUSED, BROADCAST = "forward", "unused", "broadcast"
"""Variants. Those of non-finite input in blocks are the numbers of their groups."""
MANY_VALUES = 1 << 21
"""The size from which a tensor is drawn block by block."""
_FACTORS = {"large": 6, "tiny": -9, "small": -3, "medium": 3, "minute": -18, "huge": 12}
"""As powers of two."""
_ENDS = {"negative": (-15.0, -17.0), "spikes": (15.0, 17.0), "sparse": (5.0, 3.5)}


@dataclass(frozen=True)
class Probe:
    """One set of inputs, on the CPU and in their own dtypes."""

    kind: str
    inputs: list[Tensor]
    seed: int
    scale: float = 1.0
    backward: bool = True
    cotangents: Tensors = field(default_factory=dict)
    read_only: bool = False
    """Whether the oracle is known not to work in place, so that it needs no copy of the inputs."""
    variant: str = ""
    """Tells it from another probe of its kind."""
    state: State = field(default_factory=State)
    followed: dict[int, Followed] = field(default_factory=dict)
    """An implementation's choices, which the oracle takes over."""
    steps: dict[int, Tensor] = field(default_factory=dict)
    """For each input that is rounded to a narrow format, the spacing of that format's values."""

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.variant}" if self.variant else self.kind

    def cotangent(self, name: str, shape: torch.Size, dtype: torch.dtype) -> Tensor:
        """The gradient that flows into an output."""
        if name not in self.cotangents or self.cotangents[name].shape != shape:
            kind = self.kind if self.kind in ("sparse", "positive", "integers") else "normal"
            generator = Generator().manual_seed(derive_seed(self.seed, name))
            self.cotangents[name] = _scaled(kind, shape, dtype, generator, self.scale)
        return self.cotangents[name]


def draw(problem: Problem, name: str, scale: float = 1.0) -> Probe:
    """`name` is a kind, or a kind and a variant as `Probe.name` has them."""
    kind, _, variant = name.partition(":")
    seed = derive_seed(problem.seed, kind)
    generator = Generator().manual_seed(seed)
    if kind == GIVEN:
        dense = torch.contiguous_format
        drawn = {position: x.clone(memory_format=dense) for position, x in enumerate(problem.given)}
    else:
        drawn = {
            position: _fill(item, problem.dtype_of(item), kind, scale, generator, position)
            for position, item in enumerate(problem.inputs)
            if item.make is None
        }
    for position in sorted(set(range(len(problem.inputs))) - drawn.keys()):
        others = {problem.names[i]: x for i, x in drawn.items()}
        drawn[position] = made(problem, position, others, seed)
    inputs = [drawn[position] for position in sorted(drawn)]
    if kind == "nonfinite" and not variant:
        nonfinite.put_spots(problem, inputs, generator)
    elif kind == "nonfinite" and variant.isdecimal():
        nonfinite.put_blocks(problem, inputs, nonfinite.groups(problem)[int(variant)])
    if problem.observes:
        for tensor in filter(roundable, inputs):
            least = torch.finfo(tensor.dtype).smallest_normal
            tensor.masked_fill_(tensor.abs() < least, least)
    undefined = kind == "nonfinite" or (kind == GIVEN and problem.given_nan)
    backward = bool(problem.differentiated) and not undefined and variant != FORWARD
    steps = {position: steps_of(inputs[position], narrow) for position, narrow in problem.rounds}
    return Probe(kind, inputs, seed, scale, backward, variant=variant, steps=steps)


def _fill(
    item: Input, dtype: torch.dtype, kind: str, scale: float, generator: Generator, position: int
) -> Tensor:
    shape = torch.Size(item.shape)
    if item.values is not None:
        exact = torch.float64 if dtype.is_floating_point else dtype
        own = (
            item.values
            if isinstance(item.values, Tensor)
            else torch.tensor(item.values, dtype=exact)
        )
        if own.numel() != shape.numel():
            raise UsageError(f"an Input of {list(shape)} has {own.numel():,} values")
        return own.detach().reshape(shape).to("cpu", dtype, copy=True).contiguous()
    if dtype in HOLDERS:
        values = saturated(_fill(item, torch.float16, kind, scale, generator, position), dtype)
        least = torch.finfo(dtype).smallest_normal
        return values.float().clamp_min_(least).to(dtype) if item.positive else values
    if item.mask or dtype is torch.bool:
        return (torch.rand(shape, generator=generator) < 0.5).to(dtype)
    if item.indices is not None or not dtype.is_floating_point:
        return _whole_numbers(item, dtype, kind, generator).to(dtype)
    if item.range is not None:
        return _within(item.range, kind, shape, dtype, generator)
    if kind == "balanced" and position and len(shape) > 1:  # as weights are initialised
        scale /= math.sqrt(max(shape[1:].numel(), 1))
    values = _scaled(kind, shape, dtype, generator, scale, rounded=not item.positive)
    if kind == "uneven" and values.numel():
        _make_uneven(values, dtype, generator, scale, sign=1 if position % 2 else -1)
    if item.positive:
        values = values.abs_().masked_fill_(values == 0, 1.0)
        values.clamp_min_(torch.finfo(dtype).smallest_normal)
    return values.to(dtype)


def _make_uneven(
    x: Tensor, dtype: torch.dtype, generator: Generator, scale: float, sign: int
) -> None:
    """Each row gets a size of its own. The first and the last lie far from zero, on both sides."""
    rows = x.view(-1, x.shape[-1] if x.dim() > 1 else 1)
    lowest = -8 if dtype is torch.float16 else -24
    sizes = torch.randint(lowest, 4, (len(rows), 1), generator=generator).exp2()
    if x.dim() > 1 and len(rows) > 1:
        for row, side in ((0, sign), (-1, -sign)):
            rows[row].abs_().add_(2 * scale)
            sizes[row] = side * 2.0 ** _FACTORS["large"]
    rows.mul_(sizes.to(x.dtype))


def _scaled(
    kind: str,
    shape: torch.Size,
    dtype: torch.dtype,
    generator: Generator,
    scale: float,
    rounded: bool = True,
) -> Tensor:
    if shape.numel() >= MANY_VALUES:
        return _many_values(kind, shape, dtype, generator, scale)
    values = _values(kind, shape, dtype, generator).mul_(scale)
    return values.to(dtype) if rounded else values


def _many_values(
    kind: str, shape: torch.Size, dtype: torch.dtype, generator: Generator, scale: float
) -> Tensor:
    """The same distribution as that of `_values`, some ten times sooner and with no wider copy."""
    x = torch.empty(shape, dtype=dtype)
    flat, wide = x.view(-1), torch.promote_types(dtype, torch.float32)
    if kind == "sparse":
        count = round(-len(flat) * math.log1p(-_density(shape)))  # some spots are drawn twice
        chosen = torch.randint(len(flat), (count,), generator=generator).numpy()
        values = torch.randn(count, generator=generator, dtype=wide).mul_(scale).to(dtype)
        bits = getattr(torch, f"int{8 * dtype.itemsize}")
        # Of two values for one spot, numpy keeps the last; torch's threads would race.
        flat.zero_().view(bits).numpy()[chosen] = values.view(bits).numpy()
    else:
        for start, block in normal_blocks(len(flat), wide, generator):
            block = _shaped(kind, block, dtype)
            flat[start : start + len(block)] = block if scale == 1 else block.mul_(scale)
    _mark_ends(kind, x, generator, scale)
    return x


def _values(kind: str, shape: torch.Size, dtype: torch.dtype, generator: Generator) -> Tensor:
    x = torch.randn(shape, generator=generator, dtype=torch.promote_types(dtype, torch.float32))
    if not x.numel():
        return x
    x = _shaped(kind, x, dtype)
    if kind == "sparse":
        x.masked_fill_(torch.rand(shape, generator=generator) >= _density(shape), 0.0)
    _mark_ends(kind, x, generator)
    return x


def _shaped(kind: str, x: Tensor, dtype: torch.dtype) -> Tensor:
    """What a kind makes of each normal value, wherever it lies. x is overwritten."""
    match kind:
        case "positive":
            x.abs_()
        case "negative":
            x.abs_().neg_()
        case _ if kind in _FACTORS:
            x.mul_(2.0 ** _FACTORS[kind])
        case "offset":  # squaring costs all but four bits of the variance
            x.add_(0.25 / math.sqrt(roundoff(dtype)))
        case "integers":  # no zeros, so that every term counts
            return x.abs().mul_(1.5).ceil_().clamp_(1, 3).copysign_(x)
    return x


def _density(shape: torch.Size) -> float:
    return min(0.25, 16 / max(shape, default=1))


def _mark_ends(kind: str, x: Tensor, generator: Generator, scale: float = 1.0) -> None:
    """Put a kind's own values at the ends of the longest axis, and mostly of the last too.

    Zeros take the first half of every axis, which makes whole rows, columns and tiles of them.
    """
    for axis, size in enumerate(x.shape) if kind == "zeros" else ():
        x.narrow(axis, 0, size // 2).zero_()
    if kind not in _ENDS:
        return
    x = torch.atleast_1d(x)
    wide, longest = torch.promote_types(x.dtype, torch.float32), _longest(x.shape)
    for axis in [longest] if kind == "sparse" else {x.dim() - 1, longest}:
        for index, value in zip((0, -1), _ENDS[kind], strict=True):
            end = x.select(axis, index)
            values = torch.empty(end.shape, dtype=wide)
            end.copy_(values.uniform_(value - 0.5, value + 0.5, generator=generator).mul_(scale))


def _longest(shape: torch.Size) -> int:
    return max(range(len(shape)), key=lambda axis: (shape[axis], axis), default=0)


def _whole_numbers(item: Input, dtype: torch.dtype, kind: str, generator: Generator) -> Tensor:
    if item.indices is not None:
        low, high = 0, item.indices - 1
    elif item.range is not None:
        low, high = math.ceil(item.range[0]), math.floor(item.range[1])
    elif dtype.itemsize == 1:  # every bit counts in a packed weight
        low, high = 1 if item.positive else torch.iinfo(dtype).min, torch.iinfo(dtype).max
    else:
        low, high = 1 if item.positive else -100, 100
    if kind == "offset":  # many collisions
        low = max(low, high - 1)
    x = torch.randint(low, high + 1, item.shape, generator=generator)
    if x.numel() > 1 and kind != "normal":
        x.view(-1)[0], x.view(-1)[-1] = low, high
    return x


def _within(
    bounds: tuple[float, float],
    kind: str,
    shape: torch.Size,
    dtype: torch.dtype,
    generator: Generator,
) -> Tensor:
    low, high = bounds
    if kind in ("tiny", *REPEATING) and low <= 0 <= high:
        x = _values(kind, shape, dtype, generator)
    else:
        parts = {"positive": (0.5, 1.0), "negative": (0.0, 0.5), "offset": (0.7, 0.8)}
        parts |= {"large": (0.98, 1.0), "spikes": (0.0, 0.02)}
        start, end = parts.get(kind, (0.0, 1.0))
        x = torch.empty(shape, dtype=torch.float64).uniform_(start, end, generator=generator)
        x = x.mul_(high - low).add_(low)
    limits = torch.tensor(bounds, dtype=torch.float64).to(dtype)
    outside = torch.tensor([limits[0].item() < low, limits[1].item() > high])
    limits = torch.where(outside, limits.nextafter(limits.flip(0)), limits)  # round inwards
    return x.to(dtype).clamp_(limits[0], limits[1])
