"""The supervisor's handle on its fork server."""

import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchsys.devices.host import allowed_cpus, resident_bytes
from benchsys.errors import UnfinishedError
from benchsys.spec.loading import builtin_folder
from benchsys.worker.environment import without_repository, without_secrets
from benchsys.worker.forking import DYING_SECONDS
from benchsys.worker.watching import Watch

REAL_HOME = "BENCHSYS_REAL_HOME"
"""Holds the user's HOME in the processes of an embedded Ray, which get another."""
SCRATCH = "BENCHSYS_SCRATCH"
"""Where fork servers keep their files, if not in the temporary folder."""
_stuck: set[int] = set()
"""The processes that could not be killed."""
_log = logging.getLogger(__name__)


def _server_environment() -> dict[str, str]:
    environment = without_repository(without_secrets(os.environ))
    if REAL_HOME in environment:
        environment["HOME"] = environment.pop(REAL_HOME)
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):  # Ray's; each child sets its own
        environment.pop(name, None)
    return environment | {"OPENBLAS_NUM_THREADS": "1"}


class Forks(ABC):
    """A connection to a process that forks on request. Threads may share one."""

    log = ""
    """What the process printed that its children's output should start with."""
    watch: Watch | None = None
    """The watch that the process is under, and that its children inherit."""

    def __init__(self, carrier: socket.socket) -> None:
        self._carrier, self._requests = carrier, Connection(os.dup(carrier.fileno()))
        self._lock, self._ready = threading.Lock(), False

    def fork(self, cpus: frozenset[int], descriptors: Sequence[int]) -> int:
        if isinstance(forked := self._ask("fork", cpus, descriptors), OSError):
            raise forked
        return int(forked)

    def alive(self, pid: int) -> bool:
        return bool(self._ask("alive", pid))

    def end(self, pid: int) -> int:
        """Kill the child if it still runs. Returns its exit code; a signal's is negative."""
        code, stuck = self._ask("end", (pid, DYING_SECONDS, _stuck.copy()))
        for other in sorted(stuck - _stuck):
            _stuck.add(other)
            _log.warning(
                "process %d on %s has not ended %g s after it was killed, so it is left behind; "
                "if it is stuck in a driver, its card may need a reset",
                *(other, socket.gethostname(), DYING_SECONDS),
            )
        return -signal.SIGKILL if code is None else int(code)

    def _ask(self, request: str, argument: Any, descriptors: Sequence[int] = ()) -> Any:
        with self._lock:
            try:
                self._ready = self._ready or bool(self._requests.recv())
                self._requests.send((request, argument))
                if descriptors:
                    socket.send_fds(self._carrier, [b"."], descriptors)
                return self._requests.recv()
            except (EOFError, OSError):
                cause = "it was closed" if self._requests.closed else self._ending()
                raise UnfinishedError(f"the fork server ended: {cause}") from None

    @abstractmethod
    def _ending(self) -> str:
        """Why the process no longer answers."""

    def _disconnect(self) -> None:
        self._carrier.close()
        self._requests.close()


class ForkServer(Forks):
    """It ends, with all that it started, when this process does."""

    def __init__(self, python: str, preload: Sequence[str], hash_seed: int | None) -> None:
        """`python` is another interpreter than ours, or empty. `preload` names modules."""
        seeded = {} if hash_seed is None else {"PYTHONHASHSEED": str(hash_seed)}
        command = [sys.executable, "-P", "-m", "benchsys.worker.server"]
        if python:
            if not shutil.which(python):
                raise UnfinishedError(f"{python} does not exist, or is not a program")
            bootstrap = Path(__file__).with_name("bootstrap.py")
            command = [python, "-P", str(bootstrap), str(builtin_folder())]
        _log.info("starting a fork server under %s", command[0])
        self.scratch = Path(tempfile.mkdtemp(prefix="benchsys-", dir=os.environ.get(SCRATCH)))
        ours, theirs = socket.socketpair()
        pinned = os.sched_getaffinity(0)
        os.sched_setaffinity(0, allowed_cpus())  # OpenMP counts the cores when torch is imported
        with theirs, (self.scratch / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno()), str(self.scratch), *preload],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=seeded | _server_environment(),
                start_new_session=True,
            )
        os.sched_setaffinity(0, pinned)
        self._log = os.open(self.scratch / "log", os.O_RDONLY)
        super().__init__(ours)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> None:
        self._ask("pid", None)

    @property
    def own_bytes(self) -> int:
        """Of the memory that its children inherit."""
        return resident_bytes(self._ask("pid", None), "RssAnon")

    def _ending(self) -> str:
        self._process.wait()
        log = os.pread(self._log, 1 << 16, 0).decode(errors="replace").strip()
        return log.rpartition("\n")[2] or f"exit code {self._process.returncode}"

    def close(self) -> None:
        self._carrier.shutdown(socket.SHUT_RDWR)
        self._process.wait()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self._disconnect()
        os.close(self._log)


_shared: dict[tuple[str, tuple[str, ...], int | None], ForkServer] = {}
_starting = threading.Lock()


def shared_server(python: str = "", preload: tuple[str, ...] = ()) -> ForkServer:
    """This process's server with torch for an interpreter."""
    return _server(python, ("torch", *preload), None)


def plain_server(python: str = "", number: int = 0) -> ForkServer:
    """One without torch. Each number has its own addresses, and the same hash seed on every day."""
    kinds = () if number else ("benchsys.kinds.preload",)  # the others serve only rounds
    return _server(python, kinds, number + 1)


def scratch_folder(python: str) -> Path:
    """That of any server, which removes it however this process ends."""
    with _starting:
        running = [server for server in _shared.values() if server.running]
    return (running[0] if running else plain_server(python)).scratch


def _server(python: str, preload: tuple[str, ...], hash_seed: int | None) -> ForkServer:
    """It is started anew if a child has managed to kill it."""
    kind = python, preload, hash_seed
    with _starting:
        if kind in _shared and not _shared[kind].running:
            _shared.pop(kind).close()
        if kind not in _shared:
            _shared[kind] = ForkServer(*kind)
        return _shared[kind]


def close_shared_server() -> None:
    while _shared:
        _shared.popitem()[1].close()
