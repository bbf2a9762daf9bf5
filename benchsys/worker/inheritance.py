"""What a job file's import leaves in its process, and whether a fork can inherit that."""

import contextlib
import fcntl
import os
import random
import stat
import threading
import time
from pathlib import Path

from benchsys.devices.registry import accelerators
from benchsys.worker.forking import own_children

_SETTLING_SECONDS = 0.2  # for a thread pool that has been shut down to end
_IDLE_THREADS = {"jemalloc_bg_thd"}  # pyarrow's allocator, which is written to survive a fork
_STATELESS = {"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"}


class Inheritance:
    """Made before the import."""

    def __init__(self) -> None:
        self._threads, self._descriptors = _threads(), _descriptors()
        self._shared = _shared_memory()

    def obstacle(self) -> str:
        """After the import: why a fork would be worse than a process that imports for itself."""
        deadline = time.monotonic() + _SETTLING_SECONDS
        while (threads := _threads() - self._threads) and time.monotonic() < deadline:
            time.sleep(0.01)
        opened = {fd: path for fd, path in _descriptors().items() if fd not in self._descriptors}
        self._offsets = {fd: os.lseek(fd, 0, os.SEEK_CUR) for fd in opened if _only_read(fd)}
        self._random = random.getstate()
        found = [
            *(f"uses {name}" for name, device in accelerators().items() if device.started()),
            *("leaves a thread running" for _ in threads),
            *("leaves a process running" for _ in own_children()),
            *("makes shared memory" for _ in _shared_memory() - self._shared),
            *(
                f"leaves {path} open"
                for fd, path in opened.items()
                if not (fd in self._offsets or path in _STATELESS or _only_appended(fd))
            ),
        ]
        return next(iter(found), "")

    def restore(self) -> None:
        """In a fork, which would share a file's position, and whose `random` is seeded anew."""
        random.setstate(self._random)
        for fd, offset in self._offsets.items():
            own = os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)
            os.lseek(own, offset, os.SEEK_SET)
            os.dup2(own, fd, os.get_inheritable(fd))
            os.close(own)


def _threads() -> set[int]:
    """Without tqdm's monitor, which only redraws progress bars."""
    bars = {t.native_id for t in threading.enumerate() if type(t).__module__ == "tqdm._monitor"}
    found = set()
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # it has just ended
            if (task / "comm").read_text().strip() not in _IDLE_THREADS:
                found.add(int(task.name))
    return found - bars


def _descriptors() -> dict[int, str]:
    links = [link for link in Path("/proc/self/fd").iterdir() if link.is_symlink()]
    return {int(link.name): str(link.readlink()) for link in links}


def _flags(fd: int) -> int | None:
    """None unless it is an ordinary file."""
    return fcntl.fcntl(fd, fcntl.F_GETFL) if stat.S_ISREG(os.fstat(fd).st_mode) else None


def _only_read(fd: int) -> bool:
    return (flags := _flags(fd)) is not None and flags & os.O_ACCMODE == os.O_RDONLY


def _only_appended(fd: int) -> bool:
    return (flags := _flags(fd)) is not None and bool(flags & os.O_APPEND and flags & os.O_WRONLY)


def _shared_memory() -> set[str]:
    """What one fork wrote there, every other would see."""
    return {line for line in Path("/proc/self/maps").read_text().splitlines() if " rw-s " in line}
