"""Comparing an implementation's results with a reference."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from benchsys.check.precision import SIGMAS
from benchsys.check.probes import REPEATING
from benchsys.check.problem import GRADIENT, Problem, Tensors
from benchsys.check.reference import Reference, SecondLook
from benchsys.spec.result import Status

_SEVERITY = (Status.PASS, Status.IMPRECISE, Status.WRONG)

Place = Callable[[str, tuple[int, ...]], tuple[int, ...]]
"""Gives the position, in the whole of the named result, of an element of a part."""


@dataclass(frozen=True)
class Verdict:
    status: Status = Status.PASS
    message: str = ""
    errors: dict[str, float] = field(default_factory=dict)
    """`error` and `gradient_error`, relative in the 2-norm; `error_sigmas`, at its worst."""
    caveats: tuple[str, ...] = ()
    """How the check was weaker than usual."""
    step: tuple[str, ...] = ()
    """The kind of input that it failed on, and how that was passed."""
    cause: str = ""
    """The type of the exception, if the implementation raised one."""
    stray_write: bool = False
    """Whether the implementation wrote to memory that is not its own."""


def worst_of(verdicts: Iterable[Verdict]) -> Verdict:
    """The first of the most severe verdicts, with the errors and caveats of them all."""
    worst, errors, caveats = Verdict(), dict[str, float](), dict[str, None]()
    for verdict in verdicts:
        caveats |= dict.fromkeys(verdict.caveats)
        errors |= {name: max(size, errors.get(name, 0.0)) for name, size in verdict.errors.items()}
        if _SEVERITY.index(verdict.status) > _SEVERITY.index(worst.status):
            worst = verdict
        if worst.status is Status.WRONG:
            break
    return replace(worst, errors=errors, caveats=tuple(caveats))


def judge(
    problem: Problem,
    kind: str,
    reference: Reference,
    got: Tensors,
    second_look: Callable[[], SecondLook],
) -> Verdict:
    """`got` may lack the gradients."""
    dtypes = problem.result_dtypes(reference.expected)
    if message := malformed({n: y.shape for n, y in reference.expected.items()}, dtypes, got):
        return Verdict(Status.WRONG, message)
    return judge_elements(kind, reference, got, second_look)


def judge_elements(
    kind: str,
    reference: Reference,
    got: Tensors,
    second_look: Callable[[], SecondLook],
    place: Place = lambda name, where: where,
) -> Verdict:
    """`got` holds any of the results, in their right shapes and dtypes."""
    look = functools.cache(second_look)
    verdict = worst_of(
        _Comparison(name, kind, reference, tensor, place).verdict(look)
        for name, tensor in got.items()
    )
    caveat = reference.caveat or (look().caveat if look.cache_info().currsize else "")
    return replace(verdict, caveats=(caveat,)) if caveat else verdict


def malformed(shapes: dict[str, torch.Size], dtypes: dict[str, torch.dtype], got: Tensors) -> str:
    wanted, given = ([n for n in side if not n.startswith(GRADIENT)] for side in (shapes, got))
    if wanted != given:
        return f"it returned {', '.join(given) or 'nothing'}; the oracle, {', '.join(wanted)}"
    for name, tensor in got.items():
        if tensor.shape != shapes[name]:
            return f"{name}: the shape is {list(tensor.shape)}, not {list(shapes[name])}"
        if tensor.dtype != dtypes[name]:
            types = f"{tensor.dtype}, not {dtypes[name]}".replace("torch.", "")
            return f"{name}: the dtype is {types} (a job declares another with out_dtypes=)"
    return ""


class _Comparison:
    """One tensor against its expected value."""

    def __init__(
        self, name: str, kind: str, reference: Reference, got: Tensor, place: Place
    ) -> None:
        self.name, self.kind, self.place = name, kind, place
        self.sigma = reference.sigma.get(name)
        expected = reference.expected[name]
        self.expected = (expected.to(got.dtype) if self.sigma is None else expected).double()
        self.got = got.double()
        self.error = distance(self.got, self.expected, name, kind)
        self.miscounted = None
        if reference.integral:  # no rounding turns one such whole number into another
            self.miscounted = (self.got == self.got.round()) & (self.error >= 1)

    def verdict(self, second_look: Callable[[], SecondLook]) -> Verdict:
        if not self._off(self.sigma).any():
            return Verdict(errors=self._errors(self.sigma))
        look = second_look()
        if (tied := look.ties.get(self.name)) is not None:
            if self.kind in REPEATING:  # too many ties to find them all
                return Verdict()
            self.error = self.error.masked_fill(tied & self.got.isfinite(), 0.0)
        sigma = look.sigma.get(self.name)
        off = self._off(sigma)
        if not off.any():
            return Verdict(errors=self._errors(sigma))
        beyond = off & self._off(torch.tensor(look.worst.get(self.name, 0.0), dtype=torch.float64))
        status = Status.WRONG if beyond.any() else Status.IMPRECISE
        message = self._describe(off, beyond if beyond.any() else off, sigma)
        return Verdict(status, message, self._errors(sigma))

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
        if self.kind == "normal" and size:
            metric = "gradient_error" if self.name.startswith(GRADIENT) else "error"
            errors[metric] = self.error.norm().item() / size
        return errors

    def _describe(self, off: Tensor, candidates: Tensor, sigma: Tensor | None) -> str:
        flat = self._in_sigmas(sigma).masked_fill(~candidates, -1.0).argmax()
        where = tuple(int(i) for i in torch.unravel_index(flat, off.shape))
        exact = sigma is None or (self.miscounted is not None and self.miscounted[where])
        allowed = "exactly" if sigma is None or exact else f"± {SIGMAS * sigma[where].item():.2g}"
        got, expected = tell_apart(self.got[where].item(), self.expected[where].item())
        place = ",".join(map(str, self.place(self.name, where)))
        return (
            f"{self.name}: {off.sum().item():,} of {off.numel():,} elements are off; "
            f"worst at [{place}]: got {got}, expected {expected} {allowed}"
        )


def distance(got: Tensor, expected: Tensor, name: str, kind: str) -> Tensor:
    """|got − expected|; infinite where only one is finite, and 0 where the oracle has no answer."""
    error = (got - expected).abs_()
    if error.sum().isfinite():
        return error
    if kind == "nonfinite":
        settled = got.isnan() & expected.isnan()
    else:
        settled = ~expected.isfinite() if name.startswith(GRADIENT) else expected.isnan()
    return error.nan_to_num_(math.inf, math.inf).masked_fill_(settled | (got == expected), 0.0)


def tell_apart(first: float, second: float) -> tuple[str, str]:
    """Both numbers, with as many digits as it takes to see the difference, and one more."""
    digits = next((d for d in range(3, 17) if f"{first:.{d}g}" != f"{second:.{d}g}"), 16) + 1
    return f"{first:.{digits}g}", f"{second:.{digits}g}"
