"""A server's side of forking: children on request, and an end to whatever they leave."""

import contextlib
import ctypes
import gc
import itertools
import os
import signal
import socket
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

DYING_SECONDS = 10.0
"""How long a killed child is waited for. A driver can take seconds to free a context."""
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def adopt_orphans() -> None:
    """What this process's children leave comes to it."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)


def fork_on_request(
    requests: Connection, serve: Callable[..., None], service: object = None
) -> None:
    """Until the supervisor is gone. Each child calls `serve` with its descriptors.

    The supervisor may also call a method of the `service`, whose effect later children inherit.
    """
    children: set[int] = set()
    stuck: set[int] = set()
    adopt_orphans()
    gc.freeze()  # or each child's collector would copy every page of the imported objects
    try:
        requests.send("ready")
        while True:
            request, argument = requests.recv()
            if request == "fork":
                if isinstance(forked := _fork(requests, argument, serve), int):
                    children.add(forked)
                requests.send(forked)
            elif request == "alive":
                flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
                requests.send(os.waitid(os.P_PID, argument, flags) is None)
            elif request == "call":
                requests.send(getattr(service, argument)())
            elif request == "pid":
                requests.send(os.getpid())
            else:
                pid, seconds, known = argument
                children.remove(pid)
                stuck = (stuck | known) - {pid}  # an ended job server leaves its own to us
                code = _end({pid}, seconds, stuck).get(pid)
                requests.send((code, stuck))
                end_all_but(children, seconds, stuck)
    except (EOFError, ConnectionError):
        pass
    finally:
        end_all_but(set(), DYING_SECONDS, stuck)


def _fork(requests: Connection, cpus: set[int], serve: Callable[..., None]) -> int | OSError:
    with socket.socket(fileno=os.dup(requests.fileno())) as carrier:
        _, descriptors, _, _ = socket.recv_fds(carrier, 1, 3)
    if not descriptors:
        raise EOFError
    os.sched_setaffinity(0, cpus)
    try:
        pid = os.fork()
    except OSError as error:  # the machine's fault, where our death would count as the case's
        for descriptor in descriptors:
            os.close(descriptor)
        return error
    if pid == 0:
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


def _end(pids: set[int], seconds: float, stuck: set[int]) -> dict[int, int]:
    """Kill children with their groups, and return how each ended. An id is ours until it is reaped.

    One that outlasts `seconds`, as it can inside a driver, joins `stuck` and is not awaited again.
    """
    for pid, kill in itertools.product(pids, (os.killpg, os.kill)):
        with contextlib.suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)
    codes: dict[int, int] = {}
    start = time.monotonic()
    while True:
        for pid in pids - codes.keys():
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if reaped:
                codes[pid] = os.waitstatus_to_exitcode(status)
                stuck.discard(pid)
        awaited, waited = pids - codes.keys() - stuck, time.monotonic() - start
        if not awaited or waited > seconds:
            stuck |= awaited
            return codes
        time.sleep(max(0.0005, waited / 50))


def end_all_but(kept: set[int], seconds: float, stuck: set[int]) -> None:
    """Reaches the processes that left their group, too."""
    tried: set[int] = set()
    while others := own_children() - kept - (stuck & tried):
        _end(others, seconds, stuck)
        tried |= others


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
