"""Exclusive use of cores and GPUs, among all benchsys processes on a machine."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchsys.errors import SkipError
from benchsys.measure.machine import physical_cores
from benchsys.worker.locks import POLL_SECONDS, locked, try_lock

QUANTUM_SECONDS = 3.0
"""How long a claim is kept before it gives way to one that is waiting."""
_GATE = "gate"  # whoever is next holds it while waiting, so a wide claim cannot starve


def _folder() -> Path:
    folder = Path(os.environ.get("BENCHSYS_CLAIMS", "/tmp/benchsys-claims"))  # whatever TMPDIR is
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o777)  # for every user
    return folder


class Claim:
    """`count` cores, and one of `gpus` if any are given. The calling thread is pinned to them."""

    def __init__(self, count: int, gpus: Sequence[str], waiting: Callable[[], None]) -> None:
        self._count, self._gpus, self._waiting = count, gpus, waiting
        self._folder, self._cores = _folder(), physical_cores()
        self._held: dict[str, int] = {}
        self.cpus: frozenset[int] = frozenset()
        self.gpu: str | None = None
        if count > len(self._cores):
            raise SkipError(f"needs {count} cores; this machine has {len(self._cores)}")

    def __enter__(self) -> "Claim":
        self._unpinned = os.sched_getaffinity(0)
        try:
            if self._gpus:
                (name,) = self._take([f"gpu-{gpu}" for gpu in self._gpus], 1)
                self.gpu = name.removeprefix("gpu-")
            self._take_cores(list(self._cores))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._release()
        os.sched_setaffinity(0, self._unpinned)

    def overdue(self) -> bool:
        """Whether to give way. A claim with a GPU never does: its memory there would stay taken."""
        if self.gpu is not None or time.monotonic() - self._since < QUANTUM_SECONDS:
            return False
        if (gate := try_lock(self._folder / _GATE)) is not None:
            os.close(gate)
        return gate is None

    def give_way(self) -> None:
        """Let the next in line run, then take the same cores back."""
        self._release()
        self._take_cores([core for core, cpu in self._cores.items() if cpu in self.cpus])

    def _take_cores(self, cores: Sequence[int]) -> None:
        with locked(self._folder / _GATE, self._waiting):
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
