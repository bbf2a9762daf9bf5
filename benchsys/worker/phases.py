"""Where a slot's time goes, and what it is waiting for."""

import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum

REMINDER_SECONDS = 10.0


class Phase(StrEnum):
    CHECKING = "checking"
    MEASURING = "measuring"
    """The timed turns, and the calls that warm up for them."""
    PREPARING = "preparing"
    """A timing process's inputs, its `setup`, and its first call, which may compile."""
    COMPILING = "measuring compilation"
    PROFILING = "profiling"
    STARTING = "starting and ending processes"
    SHIPPING = "unpacking and building"
    WAITING = "waiting for cores"
    OTHER = "other"


class PhaseTimer:
    """Each moment counts once, for the innermost phase."""

    def __init__(self) -> None:
        self._spent: dict[Phase, float] = defaultdict(float)
        self._phase, self._since = Phase.OTHER, time.monotonic()
        self.importing = 0.0
        """The seconds so far, in any phase, that children have spent on imports."""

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


class Reminder:
    """Logs a long wait now and then, so that a stalled run shows where it stands."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._start = self._logged = time.monotonic()

    def waiting_for(self, what: str) -> None:
        if (now := time.monotonic()) - self._logged >= REMINDER_SECONDS:
            self._log.info("after %.0f s, still waiting for %s", now - self._start, what)
            self._logged = now
