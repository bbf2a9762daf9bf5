"""A change in a metric, worded once for the terminal, comments and pages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchsys.spec.metrics import Direction
from benchsys.spec.quantities import told_apart, with_unit

WORSE, BETTER = "worse", "better"


@dataclass(frozen=True)
class Worded:
    """Only `before` and `after` may hold a user's text. A part that is not known is empty."""

    before: str
    after: str
    size: str
    """Its sign tells whether the value rose or fell, whatever the value's own sign."""
    interval: str
    way: str

    @property
    def brief(self) -> str:
        """Like `-20.9%, worse`."""
        return ", ".join(filter(None, [self.size, self.way]))

    def __str__(self) -> str:
        values = " to ".join(filter(None, [self.before, self.after]))
        size = f"{self.size} ({self.interval})" if self.interval else self.size
        return ", ".join(filter(None, [values, size, self.way]))


def way_of(before: float, after: float, direction: str) -> str:
    """Empty if the value stayed, or if neither direction is better."""
    if direction == Direction.NONE or not (after > before or after < before):
        return ""
    return WORSE if (after > before) == (direction == Direction.LOWER) else BETTER


def way_beyond(low: float | None, high: float | None, direction: str) -> str:
    """For a ratio's interval. Empty unless that excludes 1."""
    if low is None or high is None or low <= 1 <= high:
        return ""
    return way_of(1.0, low, direction)


def worded(
    before: float | None = None,
    after: float | None = None,
    unit: str = "",
    way: str = "",
    ratio: float | None = None,
    low: float | None = None,
    high: float | None = None,
) -> Worded:
    """`way` is `WORSE` or `BETTER` for a finding, which gets the digits that show it.

    `ratio` is after over before, where that is known better than from the two values, and `low`
    and `high` are its interval.
    """
    old, new = ("" if value is None else with_unit(value, unit) for value in (before, after))
    size, sign = "", -1 if (before or 0) < 0 else 1
    if before is not None and after is not None:
        old, new = told_apart([before, after], unit) if way else (old, new)
        if not math.isfinite(before) or not math.isfinite(after):
            return Worded(old, new, "", "", way)
        if (not before and after) or min(before, after) < 0 < max(before, after):
            size = f"{'up' if after > before else 'down'} {'through' if before else 'from'} 0"
            return Worded(old, new, size, "", way)
        if ratio is None and before:
            ratio = after / before
    if ratio is not None:
        size = _percent(sign * (ratio - 1), finding=bool(way))
    ends = [] if low is None or high is None else sorted(sign * (end - 1) for end in (low, high))
    return Worded(old, new, size, " to ".join(map(_percent, ends)), way)


def speedup(ratio: float, ends: Sequence[float] = ()) -> tuple[str, str, str]:
    """The factor, `faster` or `slower` if its interval excludes 1, and that interval.

    A speed-up of 0.5 is 2 times slower.
    """
    way = way_beyond(ends[0], ends[1], Direction.HIGHER) if ends else ""
    if way == WORSE:
        ratio, ends = 1 / ratio, [1 / end for end in reversed(ends)]
    interval = " to ".join(with_unit(end, "×") for end in ends)
    return with_unit(ratio, "×"), {WORSE: "slower", BETTER: "faster"}.get(way, ""), interval


def percent(ratio: float) -> str:
    """For one that is not judged, such as a round's."""
    return worded(ratio=ratio).size


def _percent(share: float, finding: bool = False) -> str:
    """A finding never reads as no change, nor as a fall to 0 unless it is one."""
    if abs(share) >= 9.9995:
        return "+" * (share > 0) + with_unit(share, "fraction", 2)
    decimals, percents = 1, 100 * share
    misleading = {0, -100} - {percents} if finding else ()
    while decimals < 9 and round(percents, decimals) in misleading:
        decimals += 1
    return f"{percents:+z.{decimals}f}%"
