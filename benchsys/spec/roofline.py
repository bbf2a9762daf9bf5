"""A hardware class's limits, the work of a call, and the call's place on the roofline."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

LARGEST_WORKING_SET = 1 << 29
FLAGGED_ABOVE = 1.5
"""The limits are the best that torch reaches, which a hand-written kernel may pass by a little."""


class Bound(StrEnum):
    MEMORY = "memory"
    ARITHMETIC = "arithmetic"


@dataclass(frozen=True)
class Bandwidth:
    """Bytes a second, read and written together, for each kind of traffic."""

    read: float
    write: float
    copy: float
    update: float
    """Reading, and writing to the same place."""


class LimitsKey(NamedTuple):
    hardware: str
    threads: int


@dataclass(frozen=True)
class Limits:
    """Of one hardware class, with one number of threads. Only what was needed is measured."""

    peaks: dict[str, float] = field(default_factory=dict)
    """Operations a second, by dtype; 0 where the device has no matrix product in it."""
    bandwidths: dict[int, Bandwidth] = field(default_factory=dict)
    """By the bytes of the working set, which are powers of two."""

    def __or__(self, newer: "Limits") -> "Limits":
        return Limits(self.peaks | newer.peaks, self.bandwidths | newer.bandwidths)

    def without(self, older: "Limits") -> "Limits":
        peaks = {name: peak for name, peak in self.peaks.items() if older.peaks.get(name) != peak}
        return Limits(peaks, dict(self.bandwidths.items() - older.bandwidths.items()))

    def raised_to(self, other: "Limits") -> "Limits":
        """The better of each figure, since a disturbance can only lower one."""
        peaks = {name: max(peak, self.peaks.get(name, 0)) for name, peak in other.peaks.items()}
        bandwidths = {
            size: Bandwidth(*map(max, vars(own).values(), vars(found).values()))
            for size, found in other.bandwidths.items()
            for own in [self.bandwidths.get(size, found)]
        }
        return self | Limits(peaks, bandwidths)


@dataclass(frozen=True)
class Counts:
    """The work of one call."""

    flops: float = 0.0
    dtypes: tuple[str, ...] = ()
    """Those that its arithmetic may be done in. The fastest sets the limit."""
    read: float = 0.0
    written: float = 0.0
    updated: float = 0.0
    """Bytes that are read and then written in place. They are in neither of the other two."""
    least_flops: float = 0.0
    least_bytes: float = 0.0
    """What is left of both for an algorithm that takes every known short cut."""

    @property
    def bytes(self) -> float:
        return self.read + self.written + 2 * self.updated

    @property
    def working_set(self) -> float:
        return self.read + self.written + self.updated

    def memory_seconds(self, rates: Bandwidth) -> float:
        copied = min(self.read, self.written)
        seconds = 2 * copied / rates.copy + 2 * self.updated / rates.update
        return seconds + (self.read - copied) / rates.read + (self.written - copied) / rates.write


@dataclass(frozen=True)
class Place:
    """Where a timed call stands under the roofline, with the limits that apply to it."""

    flops: float
    bytes: float
    seconds: float
    dtype: str
    peak: float
    """Operations a second in that dtype; 0 for a call without matrix products or convolutions."""
    bandwidth: float
    """Bytes a second, for its working set and its mix of reading and writing."""
    flagged: bool = False
    """Whether the time beats the limit by more than any known short cut explains."""

    @property
    def intensity(self) -> float:
        """Operations a byte."""
        return self.flops / self.bytes if self.bytes else math.inf

    @property
    def limit_seconds(self) -> float:
        return max(self._seconds.values())

    @property
    def share(self) -> float:
        """Of the roofline: 1 is at the limit."""
        return self.limit_seconds / self.seconds

    @property
    def bound(self) -> Bound:
        return max(self._seconds, key=self._seconds.__getitem__)

    @property
    def _seconds(self) -> dict[Bound, float]:
        return {
            Bound.MEMORY: self.bytes / self.bandwidth if self.bytes else 0.0,
            Bound.ARITHMETIC: self.flops / self.peak if self.peak else 0.0,
        }


def sizes_around(working_set: float, smallest: int) -> tuple[int, int]:
    """The measured working sets between which this one lies."""
    exponent = math.log2(min(max(working_set, smallest), LARGEST_WORKING_SET))
    return 1 << math.floor(exponent), 1 << math.ceil(exponent)


def place(counts: Counts, seconds: float, limits: Limits, smallest: int) -> Place:
    """`smallest` is the least working set that is measured on the device."""
    peaks = {name: limits.peaks[name] for name in counts.dtypes}
    dtype = max(peaks, key=peaks.__getitem__, default="")
    peak = peaks.get(dtype, 0.0)
    low, high = sizes_around(counts.working_set, smallest)
    below, above = limits.bandwidths[low], limits.bandwidths[high]
    between = math.log2(max(counts.working_set / low, 1)) if high > low else 0.0
    moving = counts.memory_seconds(below) ** (1 - between) * counts.memory_seconds(above) ** between
    near = limits.bandwidths.get(low // 2, below), below, above
    fastest = max(rate for rates in near for rate in vars(rates).values())
    least = max(counts.least_bytes / fastest, counts.least_flops / peak if peak else 0.0)
    bandwidth = counts.bytes / moving if moving else fastest
    flagged = least > FLAGGED_ABOVE * seconds
    return Place(counts.flops, counts.bytes, seconds, dtype, peak, bandwidth, flagged)
