"""One run of a program: its output, its times and its peak memory. Nothing that it starts stays.

Linux carries a process's peak resident size over `exec`, so a program that Python forks would show
Python's size. A shell forks it instead, and is killed before the clock starts. The fork then is our
own child, under a megabyte in size, and waits for the word to become the program.
"""

import contextlib
import ctypes
import math
import operator
import os
import select
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchsys.kinds.command.lines import SHELL
from benchsys.kinds.command.memory import TreeMemory
from benchsys.measure.clocks import scheduled
from benchsys.worker.forking import DYING_SECONDS, end_all_but, own_children

_WAITING = '(_input=$1; shift; echo >&0; read -r _word && exec "$@" <"$_input"); exit'
"""In the foreground, since a shell has its background jobs ignore SIGINT."""
_PIDFD_OPEN = 434  # on every architecture; conda's Python has no `os.pidfd_open`
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Program:
    words: list[str]
    cwd: Path
    env: Mapping[str, str]
    stdin: Path = Path(os.devnull)

    @property
    def script(self) -> str:
        """What it has a shell run, if anything."""
        return self.words[2] if self.words[:2] == [SHELL, "-c"] and self.words[2:] else ""


@dataclass
class Stream:
    """The end of what a program wrote to a pipe."""

    limit: int
    data: bytearray = field(default_factory=bytearray)
    cut: bool = False

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        if len(self.data) > self.limit:
            self.cut = True
            del self.data[: -self.limit]


@dataclass(frozen=True)
class Ending:
    status: int | None
    """A signal's is negative. It is None if the time ran out."""
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """Of its largest process."""
    together_bytes: int
    """The peak of all its processes, if that was sampled."""
    stdout: Stream
    stderr: Stream
    left: int
    """How many processes it left behind."""


def launch(program: Program, kept: int, timeout: float | None, sample: bool = False) -> Ending:
    """`kept` bytes of each stream are kept. To `sample` the memory of its tree spoils the times.

    The caller must adopt orphans.
    """
    earlier, streams = own_children(), (Stream(kept), Stream(kept))
    with contextlib.ExitStack() as stack:
        stack.callback(end_all_but, earlier, DYING_SECONDS, set())
        # The writing ends stay open here, so that only the program's exit ends the wait.
        readers, writers = zip(*(stack.enter_context(_pipe()) for _ in streams), strict=True)
        pid, control = stack.enter_context(_waiting_fork(program, writers))
        exited = ctypes.CDLL(None, use_errno=True).syscall(_PIDFD_OPEN, pid, 0)
        if exited < 0:
            raise OSError(ctypes.get_errno(), "commands need pidfd_open, from Linux 5.3")
        stack.callback(os.close, exited)
        pipes = dict(zip(readers, streams, strict=True))
        memory = TreeMemory(pid) if sample else None
        before = scheduled(pid)
        start = time.perf_counter()
        control.send(b"\n")
        end = _wait(exited, pipes, start + (timeout or math.inf), memory)
        if end is None:
            return Ending(None, 0.0, 0.0, 0, 0, *streams, 0)
        ran, waited = map(operator.sub, scheduled(pid), before)
        _, status, usage = os.wait4(pid, 0)
        left = len(own_children() - earlier)
        end_all_but(earlier, DYING_SECONDS, set())
        for reader, stream in pipes.items():
            with contextlib.suppress(BlockingIOError):
                while True:
                    stream.add(os.read(reader, _CHUNK))
    seconds, worked = end - start, max(usage.ru_utime + usage.ru_stime - before.ran, 1e-6)
    if len(os.sched_getaffinity(0)) == 1 and not (earlier or left):  # such as its server
        # Other programs' time goes. Sleep stays, as does any wait behind its own other threads.
        taken = max(waited - (worked - ran), 0.0)
        seconds = max(seconds - taken, worked)
    peaks = usage.ru_maxrss << 10, memory.peak if memory else 0
    return Ending(os.waitstatus_to_exitcode(status), seconds, worked, *peaks, *streams, left)


@contextlib.contextmanager
def _pipe() -> Iterator[tuple[int, int]]:
    """Not /dev/null, which some programs notice and then skip their work."""
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    try:
        yield reader, writer
    finally:
        os.close(reader)
        os.close(writer)


@contextlib.contextmanager
def _waiting_fork(program: Program, outputs: Sequence[int]) -> Iterator[tuple[int, socket.socket]]:
    """Its id, and the socket on which a line starts it. Its own group keeps `kill 0` from us."""
    ours, theirs = socket.socketpair()
    with ours:
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        with theirs:
            shell = subprocess.Popen(
                [SHELL, "-c", _WAITING, "sh", str(program.stdin), *program.words],
                stdin=theirs.fileno(),
                stdout=outputs[0],
                stderr=outputs[1],
                cwd=program.cwd,
                env=program.env,
                process_group=0,
            )
        ready, senders, _, _ = ours.recvmsg(1, socket.CMSG_SPACE(struct.calcsize("3i")))
        shell.send_signal(signal.SIGKILL)
        shell.wait()
        if not ready:
            raise OSError(f"{SHELL} could not start a process with this environment")
        yield struct.unpack_from("i", senders[0][2])[0], ours


def _wait(
    exited: int, pipes: Mapping[int, Stream], deadline: float, memory: TreeMemory | None
) -> float | None:
    """When the program ended; None if it has not by the deadline."""
    sources = select.poll()
    for source in (exited, *pipes):
        sources.register(source, select.POLLIN)
    while True:
        pause = min(memory.sample() if memory else 60.0, deadline - time.perf_counter())
        queued = scheduled("thread-self").waited
        ready = dict(sources.poll(1000 * max(pause, 0)))
        now = time.perf_counter()
        if exited in ready:  # if nothing else woke us, our own wait for the core came after the end
            return now - (scheduled("thread-self").waited - queued if len(ready) == 1 else 0)
        if now >= deadline:
            return None
        for reader in ready:
            pipes[reader].add(os.read(reader, _CHUNK))
