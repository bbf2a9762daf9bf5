"""Runs of the oracle with simulated rounding noise after each operator."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check import casts, lossy, opaque, operators, sums
from benchsys.check.clean_run import FLOPS_PER_ELEMENT, largest
from benchsys.check.operators import SUMMING, Rule
from benchsys.check.origins import INPUT, Origin, Origins, of_input, shift_after
from benchsys.check.perturbation import Perturbation
from benchsys.check.precision import TF32_ROUNDOFF, Precision
from benchsys.check.promotion import Float64, NeedsCpuError, inexact, map_inexact, tensors_in
from benchsys.spec.formats import Format

_SLOPPY_FUNCTION = 8  # in the worst case a library function is this many roundings off
_PUSH = 3  # roundings by which the operand of a step function may well be off
_LARGEST_SHIFT_ERROR = 1.0


class Look(Enum):
    FIRST = auto()
    SECOND = auto()  # also the noise that is costly to simulate and seldom needed
    WORST = auto()


@dataclass(frozen=True)
class _Sum:
    """A summing operator as the noiseless run met it."""

    func: OpOverload
    shapes: list[torch.Size]
    scales: list[Tensor]
    terms: float
    result: Any
    """Kept when no noise reaches the operator, so that later runs need not compute it."""


class Noise(Float64):
    """One instance serves all runs on a probe. The first must have an amplitude of 0."""

    def __init__(self, precision: Precision, seed: int, look: Look, unbiased: bool) -> None:
        super().__init__()
        self.precision, self.unbiased = precision, unbiased
        self.look, self.worst = look, look is Look.WORST
        self._operands: dict[int, list[Tensor]] | None = None if look is Look.FIRST else {}
        self._errors, self._shifts = Perturbation(precision, seed), random.Random(seed)
        self._sums: dict[int, _Sum] = {}
        self._has_inputs = False
        self.start(0.0)

    def start(self, amplitude: float) -> None:
        self.amplitude = self._errors.amplitude = amplitude
        self.origins = Origins()
        self._sums_met = self._additions_met = 0
        self._decomposing: list[OpOverload] = []

    def admit(self, tensor: Tensor) -> None:
        self.origins[tensor] = of_input(tensor)
        self._has_inputs = True

    def round_input(self, tensor: Tensor, declared: Format, steps: Tensor) -> None:
        self.origins[tensor] = self.origins[tensor]._replace(noisy=True)
        if self.amplitude:
            x = tensor.data
            x.copy_(lossy.rounded(x, declared, steps, self.amplitude, self._shifts))

    def selected(self, tensor: Tensor, source: Tensor) -> None:
        self.origins[tensor] = self.origins[source]

    def run(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        operands = tensors_in(args)
        origin = self.origins.joined(
            operands + tensors_in([*kwargs.values()]) if kwargs else operands
        )
        if not (operands or self._has_inputs):  # there is nothing else for a result to come from
            origin = INPUT
        u = self._roundoff(origin)
        if origin.derived and origin.roundoff < u:
            origin = origin._replace(roundoff=u)
        rule = operators.rule_for(func, args, kwargs)
        if self.written.narrows and not self._decomposing:
            return self._narrowed(u, origin, func, args, kwargs)
        if rule not in (Rule.ROUNDED, Rule.FUNCTION) and not any(map(inexact, operands)):
            rule = Rule.EXACT  # arithmetic on integers, or a factory
        if origin.whole and rule is Rule.ADDITION and all(casts.small_whole(x, u) for x in args):
            rule = Rule.EXACT  # a zero point
        if rule is Rule.OTHER and operands and operands[0].numel():  # as amax refuses no elements
            args = self._with_absolute_errors(operators.name_of(func), args)
            if (result := self._decomposed(func, args, kwargs)) is not None:
                return result
        if rule in SUMMING:
            return self._sum(rule, u, origin, func, args, kwargs)
        if rule is not Rule.EXACT:
            return self._rounding(rule, u, origin, func, args, kwargs)
        if origin.derived and any(casts.unrepresentable(item, u) for item in args):
            result = self._with_rounded_scalars(func, args, kwargs, u)
            origin = origin._replace(noisy=True)
        elif (
            self._pushes(origin) and not origin.whole and casts.rounds_to_a_grid(func, args, kwargs)
        ):
            # Every element near a step must cross it in some run, and there may be millions.
            push = _PUSH * u * (1 if self.amplitude == 1 else -1)
            first = args[0] if operators.facts(func).mutable else args[0].clone()
            result = func(first.mul_(1 + push), *args[1:], **kwargs)
        else:
            if func in casts.GATHERING and self.amplitude and self.origins[args[2]].noisy:
                casts.keep_in_range(*args[:3])
            result = func(*args, **kwargs)
        if operators.name_of(func) in casts.STEPS:
            origin = origin._replace(whole=True)
        for y in tensors_in(result):
            if not operands and u > self.precision.a and inexact(y):  # arange in bfloat16, say
                origin = self._round_to_fit(y, u, origin)
            self.origins[y] = origin if inexact(y) else origin._replace(roundoff=0.0)
        return result

    def _pushes(self, origin: Origin) -> bool:
        return self.look is Look.SECOND and bool(self.amplitude) and origin.noisy

    def _roundoff(self, origin: Origin) -> float:
        """That of the dtype in which the operator is written, and an accumulator's at the least.

        Nobody writes the oracle's backward pass, and kernels compute theirs from rounded outputs.
        So there, as in the worst case, all that comes from an input is rounded as that input is.
        """
        if self.written.backward:
            return max(origin.roundoff, self.precision.a)
        written = self.written.roundoff if origin.derived or not self._decomposing else 0.0
        return max(written, origin.roundoff * self.worst, self.precision.a)

    def _narrowed(
        self, u: float, origin: Origin, func: OpOverload, args: list[Any], kwargs: dict[str, Any]
    ) -> Tensor:
        """A conversion. It is noise, since a fused kernel may well leave it out."""
        y: Tensor = func(*args, **kwargs)
        if not origin.noisy:
            origin = self._round_to_fit(y, u, origin)
        elif self.amplitude and not (origin.whole and casts.small_whole(y, u)):
            self._errors.underflow(self._errors.scale(y, u), u)
        self.origins[y] = origin._replace(terms=0.0, shift=None)
        return y

    def _round_to_fit(self, y: Tensor, u: float, origin: Origin) -> Origin:
        rounded = casts.round_to_fit(self._errors, y, self.written.dtype, u)
        return origin._replace(noisy=True) if rounded else origin

    def _with_rounded_scalars(
        self, func: OpOverload, args: list[Any], kwargs: dict[str, Any], u: float
    ) -> Any:
        def rounded(item: Any) -> Any:
            if not casts.unrepresentable(item, u):
                return item
            return self._errors.scale(torch.tensor(item, dtype=torch.float64), u).item()

        return func(*map(rounded, args), **kwargs)

    def _decomposed(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        decompose = operators.decomposition(func)
        if decompose is None or func in self._decomposing:
            return None
        self._decomposing.append(func)
        try:
            with self:
                result = decompose(*args, **kwargs)
        finally:
            self._decomposing.pop()
        return None if result is NotImplemented else result

    def _rounding(
        self,
        rule: Rule,
        u: float,
        origin: Origin,
        func: OpOverload,
        args: list[Any],
        kwargs: dict[str, Any],
    ) -> Any:
        name = operators.name_of(func)
        cancelled = self._cancelled(func, args) if rule is Rule.ADDITION else None
        if rule is Rule.OTHER and operators.facts(func).pointwise:
            rule = Rule.FUNCTION
        if self.amplitude and rule in (Rule.FUNCTION, Rule.OTHER):
            args = self._with_rounded_operands(func, args, u)
        result = func(*args, **kwargs)
        for y in tensors_in(result):
            if self.amplitude and inexact(y):
                self._round(y, rule, name, u, args)
                self._reorder(y, name, origin, cancelled)
            noisy = origin.noisy or inexact(y) or rule is Rule.OTHER
            shift = shift_after(name, args, origin, y)
            self.origins[y] = origin._replace(noisy=noisy, terms=0.0, whole=False, shift=shift)
        return result

    def _round(self, y: Tensor, rule: Rule, name: str, u: float, args: list[Any]) -> None:
        if rule is Rule.OTHER:
            if not y.is_cpu:  # the CPU may use another operator, whose rounding is known better
                raise NeedsCpuError(f"the rounding of {name} is not known in detail")
            self.blur(y, list(tensors_in(args)), u, name)
        elif rule is Rule.FUNCTION and self.worst:
            self._errors.scale(y, u + _SLOPPY_FUNCTION * self.precision.a)
            self._errors.add(y, u * (name in operators.NEAR_ONE))
        else:
            self._errors.scale(y, u + self.precision.a)
        if rule is Rule.ROUNDED and y.is_complex():  # each part is a sum that may cancel
            self._errors.add(y, y.abs().nan_to_num_(0.0, 0.0, 0.0), u)
        if rule is Rule.ADDITION:
            self._regroup(y, args, u)
            if u > self.precision.a:
                self._share(y, args, u)
        self._errors.underflow(y, u)

    def _reorder(self, y: Tensor, name: str, origin: Origin, cancelled: Tensor | None) -> None:
        """Noise for the ways in which sound fused kernels depart from the oracle's order."""
        a, shift = self.precision.a, origin.shift
        if cancelled is not None:
            self._errors.add(y, cancelled)
        if name in ("add", "sub") and origin.terms:  # an accumulator that starts from the bias
            self._errors.scale(y, a * math.sqrt(origin.terms))
        if name in ("div", "mul") and shift and shift.exponentiated and shift.shape == y.shape:
            # exp(x − m) / s as exp(x − (m + log s)): rounding that shift scales the whole row.
            # At worst x is summed again, in another order, and keeps the m of the first time.
            level = 2 * a * math.sqrt(1 + shift.terms * self.worst)
            self._errors.add(y, y.abs().nan_to_num_(0.0, 0.0, 0.0) * shift.size, level)

    def _with_rounded_operands(self, func: OpOverload, args: list[Any], u: float) -> list[Any]:
        """A sound algorithm gives the exact result of slightly different operands."""
        in_place = operators.facts(func).mutable
        first = map_inexact(lambda x: self._errors.scale(x if in_place else x.clone(), u), args[:1])
        return [*first, *map_inexact(lambda x: self._errors.scale(x.clone(), u), args[1:])]

    def _with_absolute_errors(self, name: str, args: list[Any]) -> list[Any]:
        if not self.amplitude or not (found := opaque.normwise_operand(name, args)):
            return args
        position, size = found
        x = args[position].clone()
        self._errors.add(x, size.nan_to_num_(0.0, 0.0, 0.0), 2 * self.precision.a)
        self.origins[x] = self.origins[args[position]]
        return [*args[:position], x, *args[position + 1 :]]

    def _cancelled(self, func: OpOverload, args: list[Any]) -> Tensor | None:
        """How much of the errors in p and q cancels in p ± q, to be put back as new noise.

        It cancels because the oracle derives both from one value. A sound kernel may compute them
        apart, as flash attention and the closed form of batch norm's gradient do.
        """
        pair = [x for x in tensors_in(args[:2]) if x.is_floating_point() and self.origins[x].noisy]
        if self._operands is None or len(pair) < 2 or not all(x.numel() for x in pair):
            return None
        self._additions_met += 1
        if not self.amplitude:
            self._operands[self._additions_met] = [x.clone() for x in pair]
            return None
        clean = self._recalled(self._operands.get(self._additions_met, []))
        if [x.shape for x in clean] != [x.shape for x in pair]:  # the run took another path
            return None
        p, q = (noisy - x for noisy, x in zip(pair, clean, strict=True))
        if p.shape != q.shape and self._in_softmax_backward():
            # Flash attention takes the row's sum from its rounded output. So that sum is as far
            # off as any one of its terms, and by the same amount for the whole row.
            squares = p.nan_to_num(0.0, 0.0, 0.0).square().sum_to_size(q.shape)
            pair[1].addcmul_(
                self._errors.gaussians.like(q), (squares * q.numel() / p.numel()).sqrt()
            )
        opposed = (p * q < 0) if operators.name_of(func) == "add" else (p * q > 0)
        cancelled = torch.where(opposed, p.abs().minimum(q.abs()) / self.amplitude, 0.0)
        # x − max(x) is about to be exponentiated: more would overflow, and nothing be judged.
        shifts = (
            operators.name_of(func) == "sub" and (clean[0] - clean[1]).nan_to_num_(0).max() == 0
        )
        return cancelled.clamp_max_(_LARGEST_SHIFT_ERROR) if shifts else cancelled

    def _in_softmax_backward(self) -> bool:
        return any(operators.name_of(f) == "_softmax_backward_data" for f in self._decomposing)

    def _regroup(self, y: Tensor, args: list[Any], u: float) -> None:
        """p ± q may be regrouped in the accumulator; a constant is first rounded to the dtype."""
        operand, level = args[1], 2 * self.precision.a
        for item in tensors_in(args[:2]):
            if item is not y and not self.origins[item].derived:
                operand, level = item, max(u, level)
        if isinstance(operand, Tensor):
            self._errors.add(y, operand.abs().double().nan_to_num_(0.0, 0.0, 0.0), level)
        elif math.isfinite(abs(operand)):
            self._errors.add(y, abs(operand), level)

    def _share(self, y: Tensor, args: list[Any], u: float) -> None:
        """Values on a grid all round the same way when one number is added to them."""
        if not y.numel() or y.is_complex():
            return
        operands = tensors_in(args[:2])
        small = min(operands, key=Tensor.numel) if len(operands) > 1 else self._one_per_run(y)
        if small.numel() < y.numel():
            y.mul_(self._errors.factors(small, u))

    def _one_per_run(self, y: Tensor) -> Tensor:
        return y[(0,) * y.dim()]

    def _sum(
        self,
        rule: Rule,
        u: float,
        origin: Origin,
        func: OpOverload,
        args: list[Any],
        kwargs: dict[str, Any],
    ) -> Any:
        self._sums_met += 1
        known = self._sums.get(self._sums_met)
        if rule is Rule.PRODUCT:  # matrix units take operands in the inputs' dtype
            u = max(u, origin.roundoff * origin.noisy, TF32_ROUNDOFF * self.precision.tf32)
        shapes = self._shapes(args)  # noise may send a token to another expert
        if known is None or known.func is not func or known.shapes != shapes:
            terms = sums.terms_of(func, rule, args, kwargs)
            result = func(*args, **kwargs)
            scales = [
                part.noise(y, u, self.precision.a, worst=self.worst, unbiased=self.unbiased)
                for part, y in zip(terms, filter(inexact, tensors_in(result)), strict=True)
            ]
            longest = max((largest(part.count) for part in terms), default=0.0)
            kept = (
                None
                if origin.noisy or operators.facts(func).mutable
                else map_inexact(torch.clone, result)
            )
            known = _Sum(func, shapes, scales, longest, kept)
            self._sums.setdefault(self._sums_met, known)
            self.work += 4 * operators.flops(func, args, result) // FLOPS_PER_ELEMENT
        elif known.result is not None and not origin.noisy:
            result = map_inexact(torch.clone, self._recalled(known.result))
        else:
            result = func(*args, **kwargs)
            self.work += operators.flops(func, args, result) // FLOPS_PER_ELEMENT
        for y, scale in zip(filter(inexact, tensors_in(result)), known.scales, strict=True):
            self.origins[y] = Origin(
                origin.derived, True, known.terms, origin.roundoff, earlier_terms=known.terms
            )
            if self.amplitude:
                self._errors.add(y, self._recalled(scale))
                self._errors.underflow(y, u)
        return result

    def _shapes(self, args: list[Any]) -> list[torch.Size]:
        return [x.shape for x in tensors_in(args)]

    def _recalled(self, value: Any) -> Any:
        """Tensors kept from the noiseless run, in the shape that this run's tensors have."""
        return value

    def rounded(self, x: Tensor) -> Tensor:
        """A copy of x with the noise of one rounding."""
        return self._errors.scale(x.to(torch.float64, copy=True), self.precision.u)

    def blur(self, y: Tensor, operands: Sequence[Tensor], u: float, name: str = "") -> None:
        opaque.blur(self._errors, y, operands, u, name, self.worst)
