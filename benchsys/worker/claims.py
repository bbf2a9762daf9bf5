"""Exclusive use of cores, among all benchsys processes on a machine."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchsys.devices.cgroups import cpu_quota
from benchsys.devices.host import physical_cores
from benchsys.errors import MachineError, SkipError
from benchsys.worker.locks import POLL_SECONDS, locked, try_lock

QUANTUM_SECONDS = 3.0
"""How long a claim is kept before it gives way to one that is waiting."""
_QUEUE = "gate"
"""The lock that the next in line holds while it waits, so that a wide claim cannot starve.
Earlier releases on the same machine know it by this name."""


def claims_folder() -> Path:
    folder = Path(os.environ.get("BENCHSYS_CLAIMS", "/tmp/benchsys-claims"))  # whatever TMPDIR is
    try:
        _make_for_all(folder, 0o777)
    except OSError as error:
        raise MachineError(
            f"cannot make {folder} for the claims on cores ({error.strerror}): name another "
            "folder in BENCHSYS_CLAIMS"
        ) from None
    return folder


def _make_for_all(folder: Path, mode: int) -> None:
    """Whatever the umask. A folder that exists is left as its owner has it."""
    if not os.path.isdir(folder):  # noqa: PTH112, since Path's raises below a private folder
        _make_for_all(folder.parent, 0o755)
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            folder.chmod(mode)


class Claim:
    """`count` cores. The calling thread is pinned to them."""

    def __init__(self, count: int, waiting: Callable[[], None]) -> None:
        self._count, self._waiting = count, waiting
        self._folder, self._cores = claims_folder(), physical_cores()
        self._held: dict[str, int] = {}
        self.cpus: frozenset[int] = frozenset()
        if count > len(self._cores):
            raise SkipError(f"needs {count} cores; this machine has {len(self._cores)}")
        self._shares: list[str] = []
        """A lock for each core of the CPU quota, which every command in the container draws on."""
        if (quota := cpu_quota()) and quota.cores < len(self._cores):
            if count > quota.cores:
                raise SkipError(f"needs {count} cores; the CPU quota here is {quota.cpus:g}")
            self._shares = [f"quota-{quota.name}-{number}" for number in range(quota.cores)]

    def __enter__(self) -> "Claim":
        self._unpinned = os.sched_getaffinity(0)
        try:
            self._take_cores(list(self._cores))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._release()
        os.sched_setaffinity(0, self._unpinned)

    def overdue(self) -> bool:
        """Whether its time is up, and another is waiting."""
        if time.monotonic() - self._since < QUANTUM_SECONDS:
            return False
        if (lock := try_lock(self._folder / _QUEUE)) is not None:
            os.close(lock)
        return lock is None

    def give_way(self) -> None:
        """Let the next in line run, then take the same cores back."""
        self._release()
        self._take_cores([core for core, cpu in self._cores.items() if cpu in self.cpus])

    def _take_cores(self, cores: Sequence[int]) -> None:
        with locked(self._folder / _QUEUE, self._waiting):
            if self._shares:
                self._take(self._shares, self._count)
            taken = self._take([f"core-{core}" for core in cores], self._count)
        self.cpus = frozenset(self._cores[int(name.removeprefix("core-"))] for name in taken)
        self._since = time.monotonic()
        os.sched_setaffinity(0, self.cpus)

    def _take(self, names: Sequence[str], count: int) -> list[str]:
        taken: list[str] = []
        while True:
            for name in reversed(names):  # core 0, which serves most interrupts, comes last
                if name not in taken and (lock := try_lock(self._folder / name)) is not None:
                    self._held[name] = lock
                    taken.append(name)
                    if len(taken) == count:
                        return taken
            self._waiting()
            time.sleep(POLL_SECONDS)

    def _release(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])
