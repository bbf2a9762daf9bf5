"""The memory that a program's processes hold together. Linux only records the largest one's."""

import contextlib
import re
import time
from pathlib import Path

_PERIOD_SECONDS = 0.005
_WRITTEN = re.compile(rb"^Pss_(?:Anon|Shmem): +(\d+) kB", re.MULTILINE)
"""A page that several processes share is divided among them."""


class TreeMemory:
    def __init__(self, pid: int) -> None:
        self._pid, self._last, self._due = pid, 0, 0.0
        self.peak = 0
        """The most that two samples in a row showed: during a `vfork`, one counts pages twice."""

    def sample(self) -> float:
        """If it is time to. Returns the seconds until it is again."""
        if (start := time.monotonic()) >= self._due:
            tree = _tree(self._pid)
            total = sum(map(_written_bytes, tree)) if len(tree) > 1 else 0
            self.peak, self._last = max(self.peak, min(total, self._last)), total
            self._due = start + max(_PERIOD_SECONDS, 3 * (time.monotonic() - start))
        return self._due - time.monotonic()


def _tree(pid: int) -> list[int]:
    found = [pid]
    for parent in found:
        with contextlib.suppress(OSError):  # it has ended
            for thread in Path(f"/proc/{parent}/task").iterdir():
                found += map(int, (thread / "children").read_bytes().split())
    return found


def _written_bytes(pid: int) -> int:
    try:
        return sum(map(int, _WRITTEN.findall(Path(f"/proc/{pid}/smaps_rollup").read_bytes()))) << 10
    except OSError:
        return 0
