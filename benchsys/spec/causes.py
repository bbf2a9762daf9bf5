"""Why one side is slower than the other: what a paired profile found."""

from dataclasses import dataclass, field
from enum import StrEnum

MOST_CAUSES = 20
TRACE_LIMIT = 256 << 10
"""The most bytes of one side's compressed trace."""


class CauseKind(StrEnum):
    OPERATOR = "operator"
    KERNEL = "kernel"
    """On a card."""
    PYTHON = "python"
    """A function's own time, outside every operator."""


@dataclass(frozen=True, kw_only=True)
class Cause:
    """Times and calls are those in one call of the case, and 0 on a side that lacks it."""

    name: str
    """Such as `aten::sort`, or a Python function's qualified name."""
    kind: CauseKind = CauseKind.OPERATOR
    base_seconds: float = 0.0
    head_seconds: float = 0.0
    base_calls: float = 0.0
    head_calls: float = 0.0
    shapes: str = ""
    """Of its inputs on the head, such as `[64, 128], [128]`, in the calls that grew the most."""
    line: str = ""
    """Where the head's code made those calls, such as `ops/norm.py:12`."""
    code: str = ""
    """The text of that line."""

    @property
    def growth(self) -> float:
        return self.head_seconds - self.base_seconds


@dataclass(frozen=True, kw_only=True)
class Explanation:
    causes: tuple[Cause, ...] = ()
    """The largest growth first."""
    notes: tuple[str, ...] = ()
    """Sentences for the reader: a changed back end, new copies or casts, new graph breaks."""
    explained: bool = False
    """Whether the causes account for the measured change. If not, the first note says why."""
    traces: dict[str, bytes] = field(default_factory=dict, repr=False)
    """By side, gzipped JSON in Chrome's trace format. It is empty if no profile was taken."""
