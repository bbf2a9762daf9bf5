"""What a check found, on one call or on all of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from benchsys.check.power import Sensitivity
from benchsys.check.structure import Leans
from benchsys.spec.result import Status

_SEVERITY = (Status.PASS, Status.IMPRECISE, Status.WRONG)


@dataclass(frozen=True)
class Verdict:
    status: Status = Status.PASS
    message: str = ""
    errors: dict[str, float] = field(default_factory=dict)
    """`error` and `gradient_error`, relative in the 2-norm; `error_sigmas`, at its worst."""
    failing: dict[str, float] = field(default_factory=dict)
    """The same figures for the elements that are off, on the input that failed."""
    caveats: tuple[str, ...] = ()
    """How the check was weaker than usual."""
    step: tuple[str, ...] = ()
    """The kind of input that it failed on, and how that was passed."""
    cause: str = ""
    """The type of the exception, if the implementation raised one."""
    stray_write: bool = False
    """Whether the implementation wrote to memory that is not its own."""
    no_gradient: bool = False
    """Whether it failed since its output has no gradient."""
    invalid: str = ""
    """The output whose choices are invalid, or worse than rounding allows."""
    notes: tuple[str, ...] = ()
    """What was not tried on this implementation, and what it did that it is allowed to."""
    power: dict[str, float] = field(default_factory=dict)
    """Of a whole check that passed: the smallest relative error that each result would show."""
    blind: tuple[str, ...] = ()
    leans: dict[str, Leans] = field(default_factory=dict)
    """Of one call, by result."""
    sensitivity: dict[str, Sensitivity] = field(default_factory=dict)
    """Likewise."""


def worst_of(verdicts: Iterable[Verdict]) -> Verdict:
    """The first of the most severe verdicts, with the measurements and caveats of them all."""
    worst, errors, seen = Verdict(), dict[str, float](), []
    for verdict in verdicts:
        seen.append(verdict)
        errors |= {name: max(size, errors.get(name, 0.0)) for name, size in verdict.errors.items()}
        if _SEVERITY.index(verdict.status) > _SEVERITY.index(worst.status):
            worst = verdict
        if worst.status is Status.WRONG:
            break
    return replace(
        worst,
        errors=errors,
        caveats=tuple({caveat: None for verdict in seen for caveat in verdict.caveats}),
        leans={name: leans for verdict in seen for name, leans in verdict.leans.items()},
        sensitivity={name: s for verdict in seen for name, s in verdict.sensitivity.items()},
    )
