"""What the children measure, as plain numbers that a worker can judge."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from benchsys.spec.phrases import listed


class Gap(NamedTuple):
    """Between a tensor and the reference's, in the 2-norm."""

    size: float
    """Of the reference's."""
    error: float
    gain: float
    """The error along the reference's tensor: 1 if it is twice as large, and -1 if it is zero."""
    elements: int

    @property
    def across(self) -> float:
        """The error that no factor explains."""
        return math.sqrt(max(self.error**2 - (self.gain * self.size) ** 2, 0.0))

    @property
    def absent(self) -> bool:
        return self.error == self.size > 0 and self.gain == -1

    @property
    def angle(self) -> float:
        return math.atan2(self.across, (1 + self.gain) * self.size)


def joined(gaps: Iterable[Gap]) -> Gap:
    """As if their tensors were one."""
    gaps = list(gaps)
    size, error = math.hypot(*(g.size for g in gaps)), math.hypot(*(g.error for g in gaps))
    gain = sum(g.gain * g.size**2 for g in gaps) / size**2 if size else 0.0
    return Gap(size, error, gain, sum(g.elements for g in gaps))


@dataclass(frozen=True)
class Gaps:
    """Between two steps from the same state."""

    step: int
    loss: float
    expected_loss: float
    gradients: dict[str, Gap]
    buffers: dict[str, Gap] = field(default_factory=dict)
    stale: bool = False
    """Whether the error is mostly the gradient of the step before."""
    clipped: bool = False
    """Whether the reference's gradients were over the clipping norm."""

    @functools.cached_property
    def whole(self) -> Gap:
        return joined(self.gradients.values())

    @property
    def random(self) -> bool:
        """Of two seeds: whether they differ by more than atomic additions in any order do."""
        angle = self.whole.angle
        return angle > 0.03 or (angle > 1e-4 and self.loss != self.expected_loss)


class Noise(StrEnum):
    """The ways in which the reference is disturbed, to learn what may pass."""

    SINGLE = "single precision"
    HALF = "half precision"
    SEED = "other random numbers"


@dataclass
class Course:
    """What is kept of any run of all the steps."""

    losses: list[float] = field(default_factory=list)
    bits: int = 32
    """Of the narrowest floating-point type that it computes in."""
    peak_bytes: int = 0
    ran: tuple[str, ...] = ()
    fallback: bool = False


@dataclass
class Record(Course):
    """Of the reference."""

    noise: dict[Noise, list[Gaps]] = field(default_factory=lambda: {kind: [] for kind in Noise})

    @property
    def random(self) -> bool:
        return any(gaps.random for gaps in self.noise[Noise.SEED])


@dataclass
class Evidence(Course):
    """Of an implementation."""

    steps: list[Gaps] = field(default_factory=list)
    reseeded: list[Gaps] = field(default_factory=list)
    """Its own steps under two seeds."""
    fault: str = ""
    """What ended the run: a wrong update, or numbers that are not finite."""
    doubt: str = ""
    """A difference that makes it imprecise at least."""
    in_evaluation_mode: str = ""
    """The first layer that is, while the reference's is not."""
    other_rate: str = ""
    """How its dropout rates differ from the reference's."""
    surely_other_rate: bool = False
    repeats_forward: bool = False
    """Whether a layer's count of batches rose faster than the reference's."""
    narrow_weights: bool = False
    """Whether it keeps its weights or the optimizer's state in fewer than 32 bits."""
    update_error: float = 0.0
    update_power: dict[str, float] = field(default_factory=dict)
    blind: list[str] = field(default_factory=list)

    @property
    def random(self) -> bool:
        return any(gaps.random for gaps in self.reseeded)


def some(names: Iterable[str]) -> str:
    """The first of them, and how many there are besides."""
    return listed(names, 1)
