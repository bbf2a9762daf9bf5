"""The coordinator's handle on Ray's driver, which is a process of its own.

When the head or its own node dies, Ray ends its driver at once with the exit code 1, or blocks it
where no signal reaches it. The coordinator has to outlive that, to store the run and report it.
"""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchsys.cluster.loopback import RECONNECT, private_home
from benchsys.cluster.pool import Event, Member, Need, Scaling
from benchsys.errors import MachineError
from benchsys.worker.messages import Task

_RECONNECT_SECONDS = 60  # Ray's default
_MARGIN_SECONDS = 60
_ANSWER_SECONDS = 1.0
_LEAVING_SECONDS = 20.0
_log = logging.getLogger(__name__)


class DrivenPool:
    """Each method is that of the `RayPool` in the driver."""

    labelled = True

    def __init__(self, address: str | None, home: Path | None) -> None:
        """With a `home`, the driver starts an embedded Ray there."""
        self.can_grow, self._lost = home is None, ""
        self._name = f"the Ray cluster at {address}" if self.can_grow else "the embedded Ray"
        self._socket, theirs = socket.socketpair()
        self._connection = Connection(os.dup(self._socket.fileno()))
        self._thread = ThreadPoolExecutor(1)  # so that Ctrl-C never cuts a message in two
        self._asked: list[Future[Any]] = []
        # A frozen head keeps its connections, so Ray's own time-out never starts.
        self._patience = int(os.environ.get(RECONNECT, _RECONNECT_SECONDS)) + _MARGIN_SECONDS
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "benchsys.cluster.ray_driver", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # Ray prints its news, such as a node's death
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # out of the terminal's reach, with all that Ray starts
            )
        self._opening = address, home, _log.getEffectiveLevel()

    def open(self) -> None:
        self._ask("open", *self._opening)

    def members(self) -> list[Member]:
        return list(self._ask("members"))

    def ship(self, digest: str, archive: bytes) -> None:
        self._ask("ship", digest, archive)

    def withdraw(self, digest: str) -> None:
        """It follows an interruption too, and so waits for nothing."""
        self._thread.submit(self._exchange, ("withdraw", (digest,)))

    def submit(self, ticket: int, node_id: str, task: Task, cards: list[str]) -> None:
        self._ask("submit", ticket, node_id, task, cards)

    def poll(self, seconds: float) -> list[tuple[int, Event]]:
        return list(self._ask("poll", seconds))

    def request(self, key: Hashable, need: Need) -> None:
        self._ask("request", key, need)

    def retract(self, key: Hashable) -> None:
        self._ask("retract", key)

    def scaling(self) -> Scaling:
        return Scaling(self._ask("scaling"))

    def _ask(self, method: str, *arguments: Any) -> Any:
        if not self._lost:
            self._asked = [self._thread.submit(self._exchange, (method, arguments))]
            # Counted, and not read off a clock, which goes on while the command is suspended.
            if not any(wait(self._asked, 1.0).done for _ in range(self._patience)):
                self._lost = f"it has not answered for {self._patience} s"
            elif (answer := self._asked[0].result()) is None:
                self._lost = "its head, or this machine's node of it, has died"
        if self._lost:
            raise MachineError(f"lost {self._name}: {self._lost}")
        assert answer is not None
        value, error, records = answer
        for record in records:
            logging.getLogger(record.name).handle(record)
        if error is not None:
            raise error
        return value

    def _exchange(self, request: tuple[str, tuple[Any, ...]]) -> Any:
        with contextlib.suppress(EOFError, ConnectionError):
            self._connection.send(request)
            return self._connection.recv()

    def close(self) -> None:
        """A driver that still answers cancels its tasks and leaves Ray. Anything else is killed."""
        try:
            answers = not self._lost and not wait(self._asked, _ANSWER_SECONDS).not_done
            self._socket.shutdown(socket.SHUT_RDWR)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_LEAVING_SECONDS if answers else 0)
        finally:
            _end_session(self._process.pid)
            self._process.wait()
            self._thread.shutdown()
            self._connection.close()
            self._socket.close()


@contextlib.contextmanager
def driven_pool(address: str | None) -> Iterator[DrivenPool]:
    """Without an address, of an embedded Ray."""
    _log.info("connecting to Ray: %s", address or "an embedded one")
    with (
        private_home() if address is None else contextlib.nullcontext() as home,
        contextlib.closing(DrivenPool(address, home)) as pool,
    ):
        pool.open()
        yield pool


def _end_session(leader: int) -> None:
    """Ray's agents outlive a dead head by a minute, and its workers have groups of their own."""
    deadline = time.monotonic() + _LEAVING_SECONDS
    while (left := list(_in_session(leader))) and time.monotonic() < deadline:
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def _in_session(leader: int) -> Iterator[int]:
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, session, *_ = stat.read_bytes().rpartition(b")")[2].split()
            if int(session) == leader and state != b"Z":
                yield int(stat.parent.name)
