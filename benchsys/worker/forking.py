"""A server's side of forking: children on request, and an end to whatever they leave."""

import contextlib
import ctypes
import gc
import os
import signal
import socket
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def fork_on_request(requests: Connection, serve: Callable[..., None]) -> None:
    """Until the supervisor is gone. Each child calls `serve` with its descriptors."""
    children: set[int] = set()
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # what children leave comes to us
    gc.freeze()  # or each child's collector would copy every page of the imported objects
    try:
        requests.send("ready")
        while True:
            request, argument = requests.recv()
            if request == "fork":
                children.add(pid := _fork(requests, argument, serve))
                requests.send(pid)
            elif request == "alive":
                flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
                requests.send(os.waitid(os.P_PID, argument, flags) is None)
            elif request == "pid":
                requests.send(os.getpid())
            else:
                children.remove(argument)
                requests.send(_end(argument))
                _end_all_but(children)
    except (EOFError, ConnectionError):
        pass
    finally:
        _end_all_but(set())


def _fork(requests: Connection, cpus: set[int], serve: Callable[..., None]) -> int:
    with socket.socket(fileno=os.dup(requests.fileno())) as carrier:
        _, descriptors, _, _ = socket.recv_fds(carrier, 1, 3)
    if not descriptors:
        raise EOFError
    os.sched_setaffinity(0, cpus)
    if (pid := os.fork()) == 0:
        try:
            os.setpgid(0, 0)
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            requests.close()
            serve(*descriptors)
        finally:
            os._exit(1)
    os.setpgid(pid, pid)  # here too, so that the group exists before anybody signals it
    for descriptor in descriptors:
        os.close(descriptor)
    return pid


def _end(pid: int) -> int:
    """Kill a child with its group, and return how it ended. Its id is ours until it is reaped."""
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _end_all_but(kept: set[int]) -> None:
    """Reaches the processes that left their group, too."""
    while others := own_children() - kept:
        for pid in others:
            _end(pid)


def own_children() -> set[int]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.add(int(stat.parent.name))
    return found
