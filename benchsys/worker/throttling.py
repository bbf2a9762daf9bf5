"""Watching a point's timed turns for the pauses that a CPU quota imposes."""

import contextlib
import logging
import time
from collections.abc import Iterator

from benchsys.devices.cgroups import cpu_quota

_SPARE_ROUNDS = 3
_TOLERATED = 0.1  # of the turns' time; the supervisor's own work exceeds a full quota by less
_log = logging.getLogger(__name__)


class Throttling:
    """Without a quota there is none."""

    def __init__(self) -> None:
        self._quota, self._throttled = cpu_quota(), False
        self._repeated = self._marked = 0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        start, before = time.monotonic(), self._seconds()
        yield
        self._throttled |= self._seconds() - before > _TOLERATED * (time.monotonic() - start)

    def _seconds(self) -> float:
        return self._quota.throttled_seconds() if self._quota else 0.0

    def round_counts(self) -> bool:
        throttled, self._throttled = self._throttled, False
        if throttled and self._repeated < _SPARE_ROUNDS:
            _log.info("a round is repeated: the CPU quota was used up")
            self._repeated += 1
            return False
        self._marked += throttled
        return True

    def notes(self) -> list[str]:
        if not (self._quota and self._marked):
            return []
        return [f"the CPU quota of {self._quota.cpus:g} throttled {self._marked} of the rounds"]
