"""One result against its expected value: element by element, and then as a whole."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from benchsys.check.choices import CHOICE
from benchsys.check.clean_run import largest
from benchsys.check.grids import as_written
from benchsys.check.power import Sensitivity
from benchsys.check.precision import SIGMAS, Precision
from benchsys.check.probes import GIVEN, Probe
from benchsys.check.problem import GRADIENT, Problem, Tensors
from benchsys.check.reference import Reference, SecondLook
from benchsys.check.structure import WHOLE_GAIN, leans_of, least_gain, relative_noise
from benchsys.check.verdict import Verdict
from benchsys.spec.result import Status

_GROSS = 0.15  # as a share of the result; a bfloat16 accumulator loses half that on 4,096 terms
_MANY = 32  # elements, among which a few jumps hardly move a mean
_NORMWISE = 256  # roundings of the largest element; Winograd's larger tiles lose that many
_USUAL_MEDIAN = 0.33  # in σ, of the errors that a declared format really causes
_COARSEST = 3.0  # a scale that is a power of two alone may double them
_NEAR = 8  # times the allowance; a few more runs seldom explain more
_MEDIANS = 30
"""If errors are of one size throughout a tensor, the largest is within this many of the median."""

Place = Callable[[str, tuple[int, ...]], tuple[int, ...]]
"""Gives the position, in the whole of the named result, of an element of a part."""


@dataclass(frozen=True)
class Standard:
    """What the results of a call on one probe are held to."""

    problem: Problem
    probe: Probe
    reference: Reference
    second_look: Callable[[], SecondLook]
    tf32: bool = False
    place: Place = lambda name, where: where
    short_look: Callable[[], Tensors] = dict

    @functools.cached_property
    def own_results(self) -> Tensors:
        """Those of the oracle's own code, which must pass however its errors lean."""
        if self.problem.observes:
            return {}
        try:
            results = as_written(self.problem, self.probe)
        except Exception:  # rounding took it out of its domain, so it sets no example
            return {}
        return {n: y for n, y in results.items() if y.shape == self.reference.expected[n].shape}


class Comparison:
    def __init__(self, standard: Standard, name: str, got: Tensor) -> None:
        reference, problem = standard.reference, standard.problem
        self.name, self.probe, self.place, self.problem = (
            name,
            standard.probe,
            standard.place,
            problem,
        )
        self.sigma, self.noise = reference.sigma.get(name), reference.noise.get(name)
        expected = reference.expected[name]
        self.expected = (expected.to(got.dtype) if self.sigma is None else expected).double()
        self.got = got.double()
        self.error = distance(self.got, self.expected, name, promises_nan(problem, self.probe.kind))
        self.least_gain = least_gain(problem, got.dtype, standard.tf32)
        self.upcasts, self.standard = reference.upcasts, standard
        self.metric = "gradient_error" if name.startswith(GRADIENT) else "error"
        self.miscounted = None
        if reference.integral:  # no rounding turns one such whole number into another
            self.miscounted = (self.got == self.got.round()) & (self.error >= 1)

    def verdict(self, second_look: Callable[[], SecondLook]) -> Verdict:
        if coarser := self._coarser_than_declared():
            failing = self._failing(torch.ones_like(self.error, dtype=torch.bool), self.sigma)
            return Verdict(Status.WRONG, coarser, self._errors(self.sigma), failing)
        if not self._off(self.sigma).any():
            return self._together(Verdict(errors=self._errors(self.sigma)), self.sigma, self.sigma)
        if (enough := self._after_a_short_look()) is not None:
            usual = self.sigma if self.error.numel() >= _MANY else enough
            return self._together(Verdict(errors=self._errors(enough)), usual, enough)
        look = second_look()
        sigma, worst = look.sigma.get(self.name), look.worst.get(self.name)
        excused = torch.zeros_like(self.error, dtype=torch.bool)
        if (tied := look.ties.get(self.name)) is not None:
            excused |= tied & ~self.got.isnan()
        if (lost := look.out_of_range.get(self.name)) is not None:
            excused |= lost
        self.error = self.error.masked_fill(excused, 0.0)
        if self.miscounted is not None:
            self.miscounted &= ~excused
        off, verdict = self._off(sigma), Verdict(errors=self._errors(sigma))
        if off.any():
            beyond = off & self._off(self._at_worst(worst))
            status = Status.WRONG if beyond.any() or self._gross(off) else Status.IMPRECISE
            message = self._describe(off, beyond if beyond.any() else off, sigma)
            if status is Status.IMPRECISE and self.upcasts and self.problem.dtype.itemsize == 2:
                message += " (the oracle's steps in float32 set this limit)"
            invalid = self.name.removeprefix(CHOICE) if self.name.startswith(CHOICE) else ""
            failing = self._failing(off, sigma)
            verdict = Verdict(status, message, verdict.errors, failing, invalid=invalid)
        if verdict.status is Status.WRONG or sigma is None or self.sigma is None:
            return self._together(verdict, None, None)
        # The closer look allows for rare jumps of single elements. They hardly move a mean.
        usual = self.sigma if self.error.numel() >= _MANY or worst is None else sigma
        if off.any() and self.error.numel() < _MANY and worst is not None:
            usual = worst
        usual = usual.masked_fill(excused, math.inf)
        if self.noise is not None:
            self.noise = math.inf if excused.all() else relative_noise(self.expected, usual)
        sliced = None if off.any() else sigma.masked_fill(excused, math.inf)
        return self._together(verdict, usual, sliced)

    def _after_a_short_look(self) -> Tensor | None:
        """The σ that explains every error, if a few more runs give one."""
        if self.sigma is None or self._off(_NEAR * self.sigma).any():
            return None
        sigma = self.standard.short_look().get(self.name)
        return None if sigma is None or self._off(sigma).any() else sigma

    def _coarser_than_declared(self) -> str:
        """A format's error is known well enough to hold the typical element to it."""
        ordinary = self.problem.rounds and self.probe.name == "normal"
        if not ordinary or self.sigma is None or self.error.numel() < 2 * _MANY:
            return ""
        ratio = self._in_sigmas(self.sigma).median().item() / _USUAL_MEDIAN
        if ratio <= _COARSEST:
            return ""
        return (
            f"{self.name}: its typical error is {ratio:.2g} times what the declared formats explain"
        )

    def _at_worst(self, worst: Tensor | None) -> Tensor | None:
        """Algorithms such as the FFT are accurate relative to the whole tensor only.

        That excuses errors of float32's size, or errors that are as large all over the tensor.
        """
        if worst is None or self.least_gain is None:
            return worst
        precision, top = Precision(self.problem.dtype), largest(self.expected) * _NORMWISE
        typical = worst.nan_to_num(0.0, 0.0, 0.0).square_().mean().sqrt().item()
        spread_out = min(_MEDIANS * self.error.median().item() / SIGMAS, typical, top * precision.u)
        in_float32 = min(largest(worst) / precision.u, top) * precision.a
        return worst.clamp_min(max(in_float32, spread_out))

    def _gross(self, off: Tensor) -> bool:
        """On ordinary input, no way of rounding leaves so little of the result."""
        size = self.expected.nan_to_num(0.0, 0.0, 0.0).norm()
        ordinary = self.probe.kind == "normal" and SIGMAS * (self.noise or math.inf) < _GROSS
        return ordinary and bool(self.error[off].norm() > _GROSS * size > 0)

    def _together(self, verdict: Verdict, whole: Tensor | None, sliced: Tensor | None) -> Verdict:
        """The verdict with what the errors have in common, and with what could have been seen.

        The whole result is judged by one σ, and its slices by the other.
        """
        if self.noise is None:
            return verdict
        least, leans, gain = self.least_gain, {}, 0.0
        # Where σ is that small, a lean that counts would have failed the elements.
        if least and whole is not None and (verdict.status.failed or least < SIGMAS * self.noise):
            found = leans_of(self.got, self.expected, whole, sliced, least)
            lean = found.by_slicing[WHOLE_GAIN]
            gain = (lean.sigmas * lean.unit).nan_to_num().item()
            if found.notable and (own := self.standard.own_results.get(self.name)) is not None:
                found = found.beyond(leans_of(own, self.expected, whole, sliced, least))
            leans[self.name] = found
        sensitivity = {self.name: Sensitivity(self.noise, least, gain)}
        return replace(verdict, leans=leans, sensitivity=sensitivity)

    def _off(self, sigma: Tensor | None) -> Tensor:
        off = self.error > (0.0 if sigma is None else SIGMAS * sigma)
        return off if self.miscounted is None else off | self.miscounted

    def _in_sigmas(self, sigma: Tensor | None) -> Tensor:
        return self.error if sigma is None else (self.error / sigma).nan_to_num_(0.0, math.inf)

    def _errors(self, sigma: Tensor | None) -> dict[str, float]:
        if not self.error.numel():
            return {}
        size = self.expected.nan_to_num(0.0, 0.0, 0.0).norm().item()
        errors = {} if sigma is None else {"error_sigmas": self._in_sigmas(sigma).max().item()}
        if self.probe.name == "normal" and size and not self.name.startswith(CHOICE):
            errors[self.metric] = self.error.norm().item() / size
        return errors

    def _failing(self, off: Tensor, sigma: Tensor | None) -> dict[str, float]:
        """Among all elements, a few that are far off could look like rounding."""
        size = self.expected[off].nan_to_num(0.0, 0.0, 0.0).norm().item()
        errors = {} if sigma is None else {"error_sigmas": self._in_sigmas(sigma).max().item()}
        if not self.name.startswith(CHOICE):
            errors[self.metric] = self.error[off].norm().item() / size if size else math.inf
        return errors

    def _describe(self, off: Tensor, candidates: Tensor, sigma: Tensor | None) -> str:
        flat = self._in_sigmas(sigma).masked_fill(~candidates, -1.0).argmax()
        where = tuple(int(i) for i in torch.unravel_index(flat, off.shape))
        exact = sigma is None or (self.miscounted is not None and self.miscounted[where])
        exact = exact or not self.expected[where].isfinite()
        allowed = "exactly" if sigma is None or exact else f"± {SIGMAS * sigma[where].item():.2g}"
        got, expected = tell_apart(self.got[where].item(), self.expected[where].item())
        if self.name.startswith(CHOICE):
            return (
                f"{self.name.removeprefix(CHOICE)}: {off.sum().item():,} of the choices are worse "
                f"than rounding allows; one misses the best score by {expected.lstrip('-')}"
            )
        place = ",".join(map(str, self.place(self.name, where)))
        return (
            f"{self.name}: {off.sum().item():,} of {off.numel():,} elements are off; "
            f"worst at [{place}]: got {got}, expected {expected} {allowed}"
        )


def distance(got: Tensor, expected: Tensor, name: str, promises_nan: bool = False) -> Tensor:
    """|got − expected|; infinite where only one is finite, and 0 where the oracle has no answer."""
    error = (got - expected).abs_()
    if error.sum().isfinite():
        return error
    if promises_nan:
        settled = got.isnan() & expected.isnan()
    else:
        settled = ~expected.isfinite() if name.startswith(GRADIENT) else expected.isnan()
    return error.nan_to_num_(math.inf, math.inf).masked_fill_(settled | (got == expected), 0.0)


def promises_nan(problem: Problem, kind: str) -> bool:
    """Whether a NaN of the oracle is its answer. Under a promise of −inf alone it has none."""
    if kind == GIVEN:
        return problem.given_nan
    return kind == "nonfinite" and problem.nonfinite_values != (-math.inf,)


def tell_apart(first: float, second: float) -> tuple[str, str]:
    """Both numbers, with as many digits as it takes to see the difference, and one more."""
    digits = next((d for d in range(3, 17) if f"{first:.{d}g}" != f"{second:.{d}g}"), 16) + 1
    return f"{first:.{digits}g}", f"{second:.{digits}g}"
