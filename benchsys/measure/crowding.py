"""Whether torch's threads wait for cores, in a process that has reserved none."""

import sys
import time

from benchsys.measure.clocks import waited_for_cores

_CROWDED = 0.2  # of the time, summed over the threads; an idle machine takes about 1 %


class Crowding:
    """A parallel operator waits for its last thread, so turns do not make up for a busy core."""

    def __init__(self) -> None:
        self._start, self._waited = time.perf_counter(), waited_for_cores()

    def complaint(self) -> str:
        """Empty unless they have waited long since this object was made."""
        share = (waited_for_cores() - self._waited) / (time.perf_counter() - self._start)
        threads = torch.get_num_threads() if (torch := sys.modules.get("torch")) else 1
        if threads == 1 or share <= _CROWDED:
            return ""
        return (
            f"torch's {threads} threads had to wait for busy cores, which can make parallel "
            "operators look many times too slow"
        )
