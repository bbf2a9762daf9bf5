"""The plain records of a profile. All moments are nanoseconds, as `time.time_ns` counts them."""

import bisect
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchsys.measure.clocks import Call, Clock

OPERATOR, KERNEL, PYTHON = "operator", "kernel", "python"
Interval = tuple[int, int]


class Portion(NamedTuple):
    """The part of a call that one metric times. Those of one call and clock share a profile."""

    prepare: Callable[[], Call]
    clock: Clock
    parts: slice = slice(None)
    """Of the stretches into which the call's marks divide it."""
    divisor: int = 1


class Span(NamedTuple):
    """One run of an operator, or of a kernel on a card."""

    name: str
    start: int
    end: int
    shapes: Sequence[Sequence[int]] = ()
    dtypes: Sequence[str] = ()
    sequence: int = -1
    """Equal for a backward node and the operator that made it."""
    launched: int = 0
    """For a kernel, when the host launched it."""


class Line(NamedTuple):
    file: str = ""
    number: int = 0
    function: str = ""
    code: str = ""


class Key(NamedTuple):
    """What both sides' times are matched by. It holds nothing that moves with a line of code."""

    kind: str
    name: str
    detail: str
    """The inputs' shapes, or a function's file."""


OUTSIDE = Key(PYTHON, "outside any Python function", "")


@dataclass
class Entry:
    """In one call of the case."""

    seconds: float = 0.0
    calls: float = 0.0
    sampled: bool = False
    """Whether its time is a share, found by watching Python, of the time outside all operators."""
    recorded: float = 0.0
    """How many operators were recorded meanwhile, each of which adds to the time."""
    line_seconds: dict[Line, float] = field(default_factory=dict)
    line_calls: Counter[Line] = field(default_factory=Counter)
    inner: dict[str, float] = field(default_factory=dict)
    """The seconds of the operators that it called, by name."""
    copies: dict[str, float] = field(default_factory=dict)
    """Those of its copies, by what they convert, such as `float32 to float64`; or by ``."""
    dtypes: set[str] = field(default_factory=set)


Take = dict[Key, Entry]
"""What a few calls in a row took on one side."""


class Gaps:
    """The time that none of some intervals covers."""

    def __init__(self, covered: Iterable[Interval]) -> None:
        self._starts, self._ends = [0], [0]
        for start, end in sorted(covered):
            if start > self._ends[-1]:
                self._starts.append(start)
                self._ends.append(end)
            elif end > self._ends[-1]:
                self._ends[-1] = end
        lengths = (end - start for start, end in zip(self._starts, self._ends, strict=True))
        self._covered = [*itertools.accumulate(lengths)]

    def between(self, start: int, end: int) -> int:
        return self._until(end) - self._until(start)

    def _until(self, moment: int) -> int:
        last = bisect.bisect(self._starts, moment) - 1
        return moment - self._covered[last] + max(self._ends[last] - moment, 0)
