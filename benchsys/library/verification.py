"""What `verify` found, and how that is shown."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchsys.report.numbers import plural, power, printable
from benchsys.spec.phrases import listed
from benchsys.spec.result import Status


class WeakCheckWarning(UserWarning):
    """`assert_correct` passed, but it was blind to some faults or less strict than usual."""


@dataclass
class Remarks:
    """Those that are gathered while a check is set up. `Verification` has the same three."""

    notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    blind: list[str] = field(default_factory=list)


def all_equal(names: Sequence[str]) -> str:
    return f"all elements of {listed(names)} are equal, and no other values were tried"


@dataclass(frozen=True, repr=False)
class Verification:
    """It is true if it passed. The fields are those of a job's result; see docs/library.md."""

    status: Status
    message: str
    seed: int
    tried: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    """How the check was weaker than usual."""
    blind: tuple[str, ...] = ()
    """The large faults that would have passed."""
    power: dict[str, float] = field(default_factory=dict)
    """Of a pass: the smallest relative error that each result would have shown."""
    metrics: dict[str, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return not self.status.failed

    def __repr__(self) -> str:
        lines = [f"{label}: {text}" for label, text in self._details()]
        return printable("\n  ".join([f"{self._headline()}: {self._summary()}", *lines]))

    def _repr_html_(self) -> str:
        colour = "#cf222e" if not self else "#9a6700" if self.blind else "#1a7f37"
        details = "".join(f"<li>{label}: {_text(text)}</li>" for label, text in self._details())
        tried = "".join(f"<li>{_text(step)}</li>" for step in self.tried)
        return (
            f'<div><b style="color: {colour}">{self._headline()}</b>: '
            f'<span style="white-space: pre-wrap">{_text(self._summary())}</span><ul>{details}</ul>'
            f"<details><summary>What was tried</summary><ol>{tried}</ol></details></div>"
        )

    def _headline(self) -> str:
        return f"{self.status}, but BLIND" if self.blind else str(self.status)

    def _summary(self) -> str:
        if not self:
            return self.message
        calls = f"right in {plural(len(self.tried), 'trial')}"
        if self.blind or not self.power:
            return calls
        if worst := max(self.power.values()):
            return f"{calls}, which would have caught a relative error of {power(worst)}"
        return f"{calls}, exactly"

    def _details(self) -> Iterator[tuple[str, str]]:
        yield from (("blind", text) for text in self.blind)
        yield from (("checked less strictly", text) for text in self.caveats)
        yield from (("note", text) for text in self.notes)
        if not self:
            yield "to repeat it", f"pass seed={self.seed}"


def _text(text: str) -> str:
    return html.escape(printable(text))
