"""Supervising one disposable child: its calls, its output, its time and its memory."""

import contextlib
import functools
import logging
import math
import os
import re
import select
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, cast

from benchsys.devices import host
from benchsys.spec.quantities import with_unit
from benchsys.spec.result import Failure, Status
from benchsys.spec.tracebacks import is_users
from benchsys.worker import serving
from benchsys.worker.calls import (
    Call,
    ChildSetup,
    Importing,
    NeedsEnding,
    Proxy,
    Returned,
    ServeForks,
)
from benchsys.worker.claims import Claim
from benchsys.worker.forks import Forks
from benchsys.worker.messages import Progress, TaskSettings
from benchsys.worker.phases import PhaseTimer, Reminder
from benchsys.worker.watching import Watch

S_co = TypeVar("S_co", covariant=True)

LOG_LIMIT = 8_000
"""Bytes kept from the end of a child's output."""
IMPORT_SECONDS = 300.0
"""What a child may spend on imports, which no other time-out counts."""
_POLL_SECONDS = 0.1
_RESERVE = 0.08  # of the node's memory; with 5 % left, Ray starts killing its workers
_log = logging.getLogger(__name__)


class ChildError(Exception):
    """The child raised, died, hung or gave up."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure

    def __str__(self) -> str:
        return self.failure.message


class Supervisor(Protocol):
    """What a child needs of the slot that it runs in."""

    settings: TaskSettings
    claim: Claim
    phases: PhaseTimer

    @property
    def stop_if_cancelled(self) -> Callable[[], None]: ...
    @property
    def setup_seconds(self) -> float: ...
    @property
    def overdue(self) -> bool: ...
    def report(self, progress: Progress) -> None: ...
    def give_way(self) -> None: ...


class Child(Generic[S_co]):
    """Runs only during a call and is stopped in between, spinning threads and all."""

    def __init__(
        self, slot: Supervisor, server: Forks, setup: ChildSetup | None, name: str
    ) -> None:
        """A job server's child needs no `setup`, since it inherits one."""
        self._slot, self._server = slot, server
        ours, theirs = socket.socketpair()
        self._output, output = os.pipe()
        with tempfile.TemporaryFile() as stack:  # conda's Python has no `os.memfd_create`
            self._stack = os.dup(stack.fileno())
        self._calls = Connection(ours.detach())
        with theirs, os.fdopen(output, "wb"):
            self.pid = self._server.fork(slot.claim.cpus, [theirs.fileno(), output, self._stack])
        os.set_blocking(self._output, False)
        self._begin(name)
        self._exit_code: int | None = None
        self._needs_ending = self._idle = False
        self.unsound = ""
        """Why it must serve no other case, though it still answers."""
        self.until_ended = contextlib.ExitStack()
        self.allow(math.inf)
        self._calls.send(setup)
        folder = setup.watched if setup else None
        self.watch = Watch(self._calls, self.pid, folder) if folder else server.watch

    def _begin(self, name: str) -> None:
        self._name = f"child {self.pid} ({name})"
        self._tail, self._progress = self._server.log.encode(), Progress("")
        self._printed, self._importing, self._import_left = len(self._tail), False, IMPORT_SECONDS

    def serve(self, slot: Supervisor, name: str) -> None:
        """Have a child that has worked before go on for this slot, on its cores."""
        self._drain()
        self._begin(name)
        self._slot = slot
        for thread in Path(f"/proc/{self.pid}/task").glob("*"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), slot.claim.cpus)

    @property
    def service(self) -> S_co:
        """The object that the child holds. Its methods run there, or raise `ChildError`."""
        return cast(S_co, Proxy(self.send))

    @property
    def timed(self) -> S_co:
        """The same, for calls that are never interrupted for somebody else's turn on the cores."""
        return cast(S_co, Proxy(functools.partial(self.send, timed=True)))

    def close(self) -> None:
        try:
            self._let_finish()
        finally:
            self._release()

    def _let_finish(self) -> None:
        if self._needs_ending and self._idle:
            self.allow(self._slot.setup_seconds)
            with contextlib.suppress(ChildError):  # its case has a verdict already
                self.send(Call(serving.end), timed=True)

    def _release(self) -> None:
        try:
            self._end()
        finally:
            self._calls.close()
            os.close(self._output)
            os.close(self._stack)

    def become_server(self) -> socket.socket:
        """From now on it answers a fork server's requests, on this socket."""
        self._calls.send(ServeForks())
        self._signal(signal.SIGCONT)
        return socket.socket(fileno=os.dup(self._calls.fileno()))

    def allow(self, seconds: float) -> None:
        """Set the running time that the calls from now on may take together."""
        self._allowed = self._left = seconds

    def send(self, call: Call, timed: bool = False) -> Any:
        method = call.target if isinstance(call.target, str) else "loading"
        if not timed:  # there are hundreds of those, and writing would disturb them
            _log.debug("%s: %s", self._name, method)
        self._idle = False
        try:
            self._calls.send(call)
            self._signal(signal.SIGCONT)
            reply = self._reply(method, timed)
        except (EOFError, ConnectionError):
            raise self._death() from None
        self._idle = True
        self._signal(signal.SIGSTOP)
        if isinstance(reply, Failure):
            raise self._error(replace(reply, log=self.log))
        return reply.value

    @property
    def log(self) -> str:
        self._drain()
        cut = self._printed - len(self._tail)
        return (f"[{cut:,} bytes cut]\n" if cut else "") + self._tail.decode(errors="replace")

    def _reply(self, method: str, timed: bool) -> Returned | Failure:
        watched, reminder = time.monotonic(), Reminder(_log)
        sources = select.poll()
        sources.register(self._calls, select.POLLIN)
        sources.register(self._output, select.POLLIN)
        while True:
            start = time.monotonic()
            ready = dict(sources.poll(1000 * _POLL_SECONDS))
            if self._output in ready and not self._drain():
                sources.unregister(self._output)
            self._spend(time.monotonic() - start)
            if self._calls.fileno() in ready:
                message: Returned | Failure | Progress | Importing | NeedsEnding = (
                    self._calls.recv()
                )
                if isinstance(message, Importing):
                    self._importing = message.begins
                elif isinstance(message, NeedsEnding):
                    self._needs_ending = True
                elif isinstance(message, Progress):
                    self._progress = message
                    self._slot.report(message)
                else:
                    return message
            if time.monotonic() - watched >= _POLL_SECONDS:
                self._watch(timed)
                reminder.waiting_for(f"{self._name}: {method} {self._progress.activity}".strip())
                watched = time.monotonic()

    def _spend(self, seconds: float) -> None:
        if self._importing:
            self._import_left -= seconds
            self._slot.phases.importing += seconds
        else:
            self._left -= seconds

    def _watch(self, timed: bool) -> None:
        self._slot.stop_if_cancelled()
        if not self._server.alive(self.pid):  # a process that it forked may hold the socket open
            raise self._death()
        if min(self._left, self._import_left) <= 0:
            os.kill(self.pid, signal.SIGUSR1)  # asks for its Python stack
            time.sleep(_POLL_SECONDS)
            late = f"no result after {self._allowed:g} s"
            stuck = f"still importing after {IMPORT_SECONDS:g} s"
            raise self._failure(Status.TIMEOUT, late if self._left <= 0 else stuck)
        used, (total, available) = host.resident_bytes(self.pid), host.memory()
        starving = available < _RESERVE * total and used > available
        if starving or used > (self._slot.settings.memory_limit or math.inf):
            cause = "the node was running out" if starving else "that is over the memory_limit"
            raise self._failure(
                Status.CRASH, f"out of memory: it took {with_unit(used, 'B')}; {cause}"
            )
        if not timed and self._slot.overdue:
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
            os.killpg(self.pid, number)

    def _end(self) -> int:
        if self._exit_code is None:
            with self.until_ended:
                self._exit_code = self._server.end(self.pid)
        return self._exit_code

    def _death(self) -> ChildError:
        code = self._end()
        if code >= 0:
            return self._failure(Status.CRASH, f"the process exited with code {code}")
        name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
        return self._failure(Status.CRASH, f"killed by {name} ({signal.strsignal(-code)})")

    def _failure(self, status: Status, message: str) -> ChildError:
        self._end()
        self.unsound = self.unsound or message
        stack = os.pread(self._stack, LOG_LIMIT, 0).decode(errors="replace")
        frames = re.findall(r'^  File "(.*)", line (\d+) in (.*)$', stack, re.MULTILINE)
        inner = next((i for i, frame in enumerate(frames) if is_users(frame[0])), 2)
        shown = [frame for i, frame in enumerate(frames) if i <= inner or is_users(frame[0])]
        lines = [f"at {name} ({Path(file).name}, line {line})" for file, line, name in shown[-8:]]
        heading = "; ".join(filter(None, [message, self._progress.activity]))
        return self._error(Failure(status, "\n".join([heading, *lines]), self.log + stack))

    def _error(self, failure: Failure) -> ChildError:
        _log.info("%s: %s: %s", self._name, failure.status, failure.message.partition("\n")[0])
        return ChildError(replace(failure, step=self._progress.step))
