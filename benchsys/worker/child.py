"""Supervising one disposable child: its calls, its output, its time and its memory."""

import contextlib
import math
import os
import re
import select
import signal
import socket
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchsys.measure import machine
from benchsys.spec.result import Status
from benchsys.spec.tracebacks import is_users
from benchsys.worker.forks import ForkServer

if TYPE_CHECKING:
    from benchsys.worker.slot import Slot

LOG_LIMIT = 8_000
"""Bytes kept from the end of a child's output."""
_POLL_SECONDS = 0.1
_RESERVE = 0.08  # of the node's memory; with 5 % left, Ray starts killing its workers


class ChildError(Exception):
    """The child raised, died, hung or gave up."""

    def __init__(self, status: Status, message: str, log: str = "") -> None:
        super().__init__(status, message, log)
        self.status, self.message, self.log = status, message, log


class Child:
    """Runs only during a call and is stopped in between, spinning threads and all."""

    def __init__(self, slot: "Slot", server: ForkServer, threads: int) -> None:
        self._slot, self._server = slot, server
        ours, theirs = socket.socketpair()
        self._output, output = os.pipe()
        self._stack = os.memfd_create("stack")
        self._calls = Connection(ours.detach())
        with theirs, os.fdopen(output, "wb"):
            self._pid = self._server.fork(slot.claim.cpus, [theirs.fileno(), output, self._stack])
        os.set_blocking(self._output, False)
        self._tail, self._printed, self._activity = b"", 0, ""
        self._exit_code: int | None = None
        self.allow(math.inf)
        self._calls.send((slot.root, threads, *slot.surroundings()))

    def close(self) -> None:
        try:
            self._end()
        finally:
            self._calls.close()
            os.close(self._output)
            os.close(self._stack)

    def allow(self, seconds: float) -> None:
        """Set the running time that the calls from now on may take together."""
        self._allowed = self._left = seconds

    def call(self, name: str, *args: Any, timed: bool = False) -> Any:
        """A `timed` call is never interrupted for somebody else's turn on the cores."""
        try:
            self._calls.send((name, args))
            self._signal(signal.SIGCONT)
            outcome, value = self._reply(timed)
        except (EOFError, ConnectionError):
            raise self._death() from None
        self._signal(signal.SIGSTOP)
        if outcome != "ok":
            raise ChildError(Status(outcome), value, self.log)
        return value

    @property
    def log(self) -> str:
        self._drain()
        cut = self._printed - len(self._tail)
        return (f"[{cut:,} bytes cut]\n" if cut else "") + self._tail.decode(errors="replace")

    def _reply(self, timed: bool) -> tuple[str, Any]:
        watched = time.monotonic()
        sources = select.poll()
        sources.register(self._calls, select.POLLIN)
        sources.register(self._output, select.POLLIN)
        while True:
            start = time.monotonic()
            ready = dict(sources.poll(1000 * _POLL_SECONDS))
            if self._output in ready and not self._drain():
                sources.unregister(self._output)
            self._left -= time.monotonic() - start
            if self._calls.fileno() in ready:
                outcome, value = self._calls.recv()
                if outcome != "note":
                    return outcome, value
                self._activity = value[0]
                self._slot.report(*value)
            if time.monotonic() - watched >= _POLL_SECONDS:
                self._watch(timed)
                watched = time.monotonic()

    def _watch(self, timed: bool) -> None:
        self._slot.stop_if_cancelled()
        if not self._server.alive(self._pid):  # a process that it forked may hold the socket open
            raise self._death()
        if self._left <= 0:
            os.kill(self._pid, signal.SIGUSR1)  # asks for its Python stack
            time.sleep(_POLL_SECONDS)
            raise self._failure(Status.TIMEOUT, f"no result after {self._allowed:g} s")
        used, (total, available) = machine.resident_bytes(self._pid), machine.memory()
        starving = available < _RESERVE * total and used > available
        if starving or used > (self._slot.settings.memory_limit or math.inf):
            cause = "the node was running out" if starving else "that is over the memory_limit"
            raise self._failure(
                Status.CRASH, f"out of memory: it took {used / 1e9:.1f} GB; {cause}"
            )
        if not timed and self._slot.claim.overdue():
            self._signal(signal.SIGSTOP)
            self._slot.give_way()
            self._signal(signal.SIGCONT)

    def _drain(self) -> bool:
        """Whether the output is still open."""
        try:
            data = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return True
        self._tail, self._printed = (self._tail + data)[-LOG_LIMIT:], self._printed + len(data)
        return bool(data)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._pid, number)

    def _end(self) -> int:
        if self._exit_code is None:
            self._exit_code = self._server.end(self._pid)
        return self._exit_code

    def _death(self) -> ChildError:
        code = self._end()
        if code >= 0:
            return self._failure(Status.CRASH, f"the process exited with code {code}")
        name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
        return self._failure(Status.CRASH, f"killed by {name} ({signal.strsignal(-code)})")

    def _failure(self, status: Status, message: str) -> ChildError:
        self._end()
        stack = os.pread(self._stack, LOG_LIMIT, 0).decode(errors="replace")
        frames = re.findall(r'^  File "(.*)", line (\d+) in (.*)$', stack, re.MULTILINE)
        inner = next((i for i, frame in enumerate(frames) if is_users(frame[0])), 2)
        shown = [frame for i, frame in enumerate(frames) if i <= inner or is_users(frame[0])]
        lines = [f"at {name} ({Path(file).name}, line {line})" for file, line, name in shown[-8:]]
        heading = "; ".join(filter(None, [message, self._activity]))
        return ChildError(status, "\n".join([heading, *lines]), self.log + stack)
