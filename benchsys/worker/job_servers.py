"""Fork servers that have imported a job file, so that its children need not."""

import contextlib
import logging
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from benchsys.devices import host
from benchsys.errors import UnfinishedError
from benchsys.worker.child import Child
from benchsys.worker.forks import Forks, ForkServer
from benchsys.worker.locks import POLL_SECONDS

MOST_KEPT = 32
_MEMORY_SHARE = 0.15  # of the node's, for the idle servers of one worker process
_log = logging.getLogger(__name__)


class JobServer(Forks):
    """A child that has imported the file, and now only forks."""

    def __init__(self, parent: ForkServer, child: Child[Any]) -> None:
        self._parent, self._child, self.log = parent, child, child.log
        self.watch = child.watch
        self.own_bytes = host.resident_bytes(child.pid, "RssAnon") - parent.own_bytes
        super().__init__(child.become_server())

    @property
    def running(self) -> bool:
        return self._parent.running and self._parent.alive(self._child.pid)

    def prepare_for_cache(self) -> None:
        """Only the first call takes time, so a file whose cases are not selected costs none."""
        self._ask("call", "prepare_for_cache")

    def _ending(self) -> str:
        return "it had imported the job file, and was killed"

    def close(self) -> None:
        self._disconnect()
        with contextlib.suppress(UnfinishedError):  # its parent has ended, and taken it along
            self._child.close()


@dataclass
class _Entry:
    starting: threading.Lock = field(default_factory=threading.Lock)
    server: JobServer | None = None
    unfit: bool = False
    """Whether the import leaves something that a fork cannot inherit."""
    users: int = 0


_entries: dict[Hashable, _Entry] = {}
"""The most recently used comes last."""
_guard = threading.Lock()


@contextlib.contextmanager
def job_server(
    key: Hashable, start: Callable[[], JobServer | None], waiting: Callable[[], None]
) -> Iterator[JobServer | None]:
    """This process's server for the key; None if each child must import the file for itself.

    `waiting` is called now and then while another thread starts it.
    """
    with _guard:
        entry = _entries[key] = _entries.pop(key) if key in _entries else _Entry()
        entry.users += 1
    try:
        while not entry.starting.acquire(timeout=POLL_SECONDS):
            waiting()
        try:
            if entry.server and not entry.server.running:
                entry.server.close()
                entry.server = None
            if not (entry.server or entry.unfit):
                _make_room()
                entry.server = start()
                entry.unfit = entry.server is None
        finally:
            entry.starting.release()
        yield entry.server
    finally:
        with _guard:
            entry.users -= 1


def _make_room() -> None:
    with _guard:
        room, count = _MEMORY_SHARE * host.memory()[0], 0
        for key, entry in reversed(list(_entries.items())):
            if entry.users:
                continue
            room, count = room - (entry.server.own_bytes if entry.server else 0), count + 1
            if room < 0 or count >= MOST_KEPT or (entry.server and not entry.server.running):
                del _entries[key]
                if entry.server:
                    _log.debug("ending an idle job server")
                    entry.server.close()
