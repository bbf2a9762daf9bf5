"""Runs of the oracle with simulated rounding noise after each operator."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check import operators, sums
from benchsys.check.operators import Rule
from benchsys.check.precision import TF32_ROUNDOFF, Precision, roundoff
from benchsys.check.promotion import Float64, inexact, map_inexact, tensors_in
from benchsys.check.survey import FLOPS_PER_ELEMENT

DERIVED, NOISY = 1, 2  # marks on a storage: it depends on an input; it has been rounded
_SLOPPY_FUNCTION = 8  # in the worst case a library function is this many roundings off


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class Gaussians:
    """Standard normal noise, cut from one pool because drawing it would be most of the cost."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self._offsets = random.Random(seed)
        self._pool = torch.empty(0, dtype=torch.float64)

    def like(self, tensor: Tensor) -> Tensor:
        count = tensor.numel()
        spare = max(count // 8, 1 << 13)
        if len(self._pool) < count + spare:
            self._pool = torch.randn(count + 2 * spare, generator=self._generator).double()
        start = self._offsets.randrange(len(self._pool) - count)
        return self._pool[start : start + count].view(tensor.shape)


@dataclass(frozen=True)
class _Sum:
    """A summing operator as the noiseless run met it."""

    func: OpOverload
    scales: list[Tensor]
    result: Any
    """Kept when no noise reaches the operator, so that later runs need not compute it."""


class Noise(Float64):
    """One instance serves all runs on a probe. The first must have an amplitude of 0."""

    def __init__(self, precision: Precision, seed: int, worst: bool, unbiased: bool) -> None:
        super().__init__()
        self.precision, self.worst, self.unbiased = precision, worst, unbiased
        self._gaussians = Gaussians(seed)
        self._sums: dict[int, _Sum] = {}
        self.start(0.0)

    def start(self, amplitude: float) -> None:
        self.amplitude = amplitude
        self._marks: dict[int, int] = {}
        self._sums_met = 0
        self._unused: dict[int, tuple[Tensor, Tensor]] = {}
        self._decomposing: list[OpOverload] = []

    def admit(self, tensor: Tensor) -> None:
        self._marks[_address(tensor)] = DERIVED

    def marks(self, tensor: Tensor) -> int:
        return self._marks.get(_address(tensor), 0) if tensor.numel() else DERIVED

    def run(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        marks = 0
        for tensor in tensors_in([args, list(kwargs.values())]):
            marks |= self.marks(tensor)
        # Constants, such as positions and frequencies, are computed in float32 by everybody.
        u = self.precision.u if marks & DERIVED else self.precision.a
        rule = operators.rule_for(func, args, kwargs)
        if self.cast in (torch.float16, torch.bfloat16):
            rule, u = Rule.ROUNDED, roundoff(self.cast)
        elif rule not in (Rule.ROUNDED, Rule.FUNCTION) and not any(map(inexact, tensors_in(args))):
            rule = Rule.EXACT  # arithmetic on integers, or a factory
        if rule is Rule.OTHER and (result := self._decomposed(func, args, kwargs)) is not None:
            return result
        result = self._apply(rule, u, bool(marks & NOISY), func, args, kwargs)
        if self._unused:
            self._recompute(rule, args, result)
        for tensor in tensors_in(result):
            rounded = rule is not Rule.EXACT and inexact(tensor)
            self._marks[_address(tensor)] = marks | (NOISY if rounded else 0)
        return result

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

    def _apply(
        self,
        rule: Rule,
        u: float,
        noisy: bool,
        func: OpOverload,
        args: list[Any],
        kwargs: dict[str, Any],
    ) -> Any:
        if rule in (Rule.SUM, Rule.PRODUCT, Rule.AVERAGE):
            return self._sum(rule, u, noisy, func, args, kwargs)
        if rule is Rule.EXACT or not self.amplitude:
            return func(*args, **kwargs)
        if rule is Rule.OTHER and torch.Tag.pointwise in func.tags:
            rule = Rule.FUNCTION
        if rule in (Rule.FUNCTION, Rule.OTHER):
            args = self._with_rounded_operands(func, args, u)
        result = func(*args, **kwargs)
        for y in filter(inexact, tensors_in(result)):
            if rule is Rule.OTHER:
                self.blur(y, list(tensors_in(args)))
            elif rule is Rule.FUNCTION and self.worst:
                self._scale(y, u + _SLOPPY_FUNCTION * self.precision.a)
                self._add(y, u * (operators.name_of(func) in operators.NEAR_ONE))
            else:
                self._scale(y, u + self.precision.a)
            if rule is Rule.ADDITION:
                self._cancellation(y, args, u)
            self._underflow(y)
        return result

    def _with_rounded_operands(self, func: OpOverload, args: list[Any], u: float) -> list[Any]:
        """A sound algorithm gives the exact result of slightly different operands."""
        in_place = func._schema.is_mutable
        first = map_inexact(lambda x: self._scale(x if in_place else x.clone(), u), args[:1])
        return [*first, *map_inexact(lambda x: self._scale(x.clone(), u), args[1:])]

    def _cancellation(self, y: Tensor, args: list[Any], u: float) -> None:
        """p ± q may be regrouped in the accumulator; a constant is first rounded to the dtype."""
        operand, level = args[1], 2 * self.precision.a
        for item in tensors_in(args[:2]):
            if item is not y and not self.marks(item) & DERIVED:
                operand, level = item, max(u, level)
        size = torch.as_tensor(operand).abs().double().nan_to_num_(0.0, 0.0, 0.0)
        self._add(y, size.mul_(level))

    def _sum(
        self,
        rule: Rule,
        u: float,
        noisy: bool,
        func: OpOverload,
        args: list[Any],
        kwargs: dict[str, Any],
    ) -> Any:
        self._sums_met += 1
        known = self._sums.get(self._sums_met)
        if known is None or known.func is not func:
            if rule is Rule.PRODUCT and self.precision.tf32:
                u = max(u, TF32_ROUNDOFF)
            terms = sums.terms_of(func, rule, args, kwargs)
            result = func(*args, **kwargs)
            scales = [
                part.noise(y, u, self.precision.a, worst=self.worst, unbiased=self.unbiased)
                for part, y in zip(terms, filter(inexact, tensors_in(result)), strict=True)
            ]
            kept = None if noisy or func._schema.is_mutable else map_inexact(torch.clone, result)
            known = self._sums[self._sums_met] = _Sum(func, scales, kept)
            self.work += 4 * operators.flops(func, args, result) // FLOPS_PER_ELEMENT
        elif known.result is not None and not noisy:
            result = map_inexact(torch.clone, known.result)
        else:
            result = func(*args, **kwargs)
            self.work += operators.flops(func, args, result) // FLOPS_PER_ELEMENT
        if self.amplitude:
            for y, scale in zip(filter(inexact, tensors_in(result)), known.scales, strict=True):
                self._add(y, scale)
                self._underflow(y)
                self._unused[_address(y)] = y, scale
        return result

    def _recompute(self, rule: Rule, args: list[Any], result: Any) -> None:
        """Give a sum new noise after its first use.

        A fused kernel may compute it twice, in two ways, as flash attention does; its errors then
        fail to cancel. A sum that is first selected from or compared has to stay as it is.
        """
        written = set(map(_address, tensors_in(result)))
        for address in set(map(_address, tensors_in(args))):
            if rule is Rule.EXACT and address in written:  # another shape of the same values
                continue
            found = self._unused.pop(address, None)
            if found and rule is not Rule.EXACT and address not in written:
                self._add(*found)

    def rounded(self, x: Tensor) -> Tensor:
        """A copy of x with the noise of one rounding."""
        return self._scale(x.to(torch.float64, copy=True), self.precision.u)

    def blur(self, y: Tensor, operands: Sequence[Tensor]) -> None:
        """Noise for an operator of unknown make: as if each element were a sum along an axis."""
        if not y.numel():
            return
        u, a = self.precision.u, self.precision.a
        n = max(max(*x.shape, 1, x.numel() // y.numel()) for x in [*operands, y])
        typical = y.abs().nan_to_num_(0.0, 0.0, 0.0).square_().mean().sqrt()
        level = u * math.sqrt(n) + a * n if self.worst else 2 * a * math.sqrt(n)
        self._add(self._scale(y, u + a), typical * level)

    def _scale(self, y: Tensor, level: float) -> Tensor:
        """Multiplying keeps zeros and infinities as they are."""
        return y.mul_(self._gaussians.like(y).mul(level * self.amplitude).add_(1))

    def _add(self, y: Tensor, scale: Tensor | float) -> None:
        noise = self._gaussians.like(y) * scale
        y.add_(noise * (1 + 1j) if y.is_complex() else noise, alpha=self.amplitude)

    def _underflow(self, y: Tensor) -> None:
        if self.precision.underflow:  # a quarter of |y| at most, so that signs rarely change
            self._add(y, y.abs().nan_to_num_().div_(4).clamp_max_(self.precision.underflow))
