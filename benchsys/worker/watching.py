"""Recording which of a revision's files a child uses. A watched child is never timed."""

import os
import socket
import threading
import weakref
from dataclasses import dataclass, field
from enum import Enum, auto
from multiprocessing.connection import Connection
from pathlib import Path

from benchsys.worker import seccomp
from benchsys.worker.watched_imports import FOR_DISTRIBUTIONS, narrow_listings

_ONLY_WRITES = os.O_WRONLY | os.O_CREAT
_OPAQUE = {"io_uring_setup": "uses io_uring", "": "uses another instruction set"}


class Use(Enum):
    LOOKED_UP = auto()
    OPENED = auto()
    """A folder is opened in order to list it."""
    SEARCHED = auto()
    """Of a folder, for the metadata of installed distributions."""


@dataclass
class Usage:
    """Of one child, with all its threads and the processes that it starts."""

    files: dict[tuple[str, Use], None] = field(default_factory=dict)
    """In the order of their first use, by their paths from the watched folder. Some are absent."""
    doubt: str = ""
    """Why there may be more."""


def submit_to_watch(supervisor: Connection, folder: Path) -> None:
    """In the child, before it has a second thread."""
    narrow_listings(folder)
    with socket.socket(fileno=os.dup(supervisor.fileno())) as carrier:
        try:
            listener = seccomp.install()
        except OSError as error:
            carrier.sendall(str(error.strerror).encode())
        else:
            socket.send_fds(carrier, [b"."], [listener])
            os.close(listener)


class Watch:
    """In the supervisor: of a child that calls `submit_to_watch`, and of the children it forks."""

    def __init__(self, child: Connection, pid: int, folder: Path) -> None:
        self._prefix, self._first = f"{folder}/", Usage()
        self._groups = weakref.WeakValueDictionary({pid: self._first})
        with socket.socket(fileno=os.dup(child.fileno())) as carrier:
            refusal, listeners, _, _ = socket.recv_fds(carrier, 1000, 1)
        self.failure = "" if listeners else refusal.decode() or "the child ended"
        """Why this node cannot watch."""
        if listeners:
            threading.Thread(target=self._serve, args=listeners, daemon=True).start()

    def follow(self, pid: int) -> tuple[Usage, Usage]:
        """What a new child inherits from its job server, and what it goes on to use itself."""
        return self._first, self._groups.setdefault(pid, Usage())

    def _serve(self, listener: int) -> None:
        try:
            latest = 0
            for call in seccomp.system_calls(listener):
                try:
                    if call.thread != latest:  # any other core may be timing something
                        os.sched_setaffinity(0, os.sched_getaffinity(latest := call.thread))
                    self._record(call)
                except (OSError, OverflowError) as error:
                    if call.waiting:
                        self.failure = f"cannot read the path of a system call: {error}"
        except BaseException as error:
            self.failure = repr(error)
            raise
        finally:
            os.close(listener)

    def _record(self, call: seccomp.SystemCall) -> None:
        if call.name in _OPAQUE:
            self._usage_of(call.thread).doubt = _OPAQUE[call.name]
            return
        path, use = call.path(), Use.LOOKED_UP
        if call.name.startswith("exec"):  # it may leave the reading to a daemon, or to a cache
            self._usage_of(call.thread).doubt = f"runs the program {Path(path).name}"
        elif call.open_flags & (os.O_ACCMODE | os.O_CREAT | os.O_EXCL) == _ONLY_WRITES:
            path = path.rpartition("/")[0]
        elif call.name.startswith("open"):
            use = Use.SEARCHED if path.endswith(FOR_DISTRIBUTIONS) else Use.OPENED
        # A link within the folder may differ itself, and one outside may lead into it.
        for name in (path, _resolved(path)) if path else ():
            if name.startswith(self._prefix):
                self._usage_of(call.thread).files[name.removeprefix(self._prefix), use] = None

    def _usage_of(self, pid: int) -> Usage:
        """Each child leads a process group. An orphan that has left it counts for all children."""
        while pid:
            _, parent, group, *_ = (
                Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            )
            if usage := self._groups.get(int(group)):
                return usage
            pid = int(parent)
        return self._first


def _resolved(path: str) -> str:
    """As `os.path.realpath`, which takes several times as long as Linux to follow the links."""
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:  # the path does not exist, or the caller is about to be refused too
        return os.path.realpath(path)
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")  # noqa: PTH115
    finally:
        os.close(descriptor)
