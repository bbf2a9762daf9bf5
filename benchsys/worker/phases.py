"""Where a slot's time goes."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum


class Phase(StrEnum):
    CHECKING = "checking"
    MEASURING = "measuring"
    """The timed turns, and the calls that warm up for them."""
    PREPARING = "preparing"
    """A timing process's inputs, its `setup`, and its first call, which may compile."""
    STARTING = "starting and ending processes"
    SHIPPING = "unpacking and building"
    WAITING = "waiting for cores"
    OTHER = "other"


class PhaseTimer:
    """Each moment is booked once, to the innermost phase."""

    def __init__(self) -> None:
        self._spent: dict[Phase, float] = defaultdict(float)
        self._phase, self._since = Phase.OTHER, time.monotonic()

    @contextlib.contextmanager
    def during(self, phase: Phase) -> Iterator[None]:
        outer = self._enter(phase)
        try:
            yield
        finally:
            self._enter(outer)

    def take(self) -> dict[Phase, float]:
        """The seconds since the last call."""
        self._enter(self._phase)
        spent, self._spent = dict(self._spent), defaultdict(float)
        return spent

    def _enter(self, phase: Phase) -> Phase:
        left, now = self._phase, time.monotonic()
        self._spent[left] += now - self._since
        self._phase, self._since = phase, now
        return left
