"""The fork server: imports torch once, then forks a disposable child on each request.

It must never compute with torch: OpenMP's threads and a card's context do not survive a fork.
"""

import contextlib
import ctypes
import fcntl
import gc
import importlib
import os
import select
import shutil
import signal
import socket
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Thread

_PRELOAD = (
    "benchsys.worker.serving",
    "torch.fx.experimental.symbolic_shapes",  # autograd imports it, and sympy, on first use
    "torch.utils.serialization",
    "benchsys.worker.services",
    "benchsys.kinds.preload",
)
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def main(descriptor: int, scratch: Path, modules: Sequence[str]) -> None:
    children: set[int] = set()
    requests = Connection(descriptor)
    try:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # what children leave comes to us
        gc.disable()  # imports leave little garbage, and looking for it slows them
        _preload(descriptor, [*_PRELOAD, *modules])
        gc.freeze()  # or each child's collector would copy every page of torch's objects
        gc.enable()
        requests.send("ready")
        while True:
            request, argument = requests.recv()
            if request == "fork":
                children.add(pid := _fork(requests, argument))
                requests.send(pid)
            elif request == "alive":
                flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
                requests.send(os.waitid(os.P_PID, argument, flags) is None)
            else:
                children.remove(argument)
                requests.send(_end(argument))
                _end_all_but(children)
    except (EOFError, ConnectionError, SystemExit):  # the supervisor is gone
        pass
    finally:
        _end_all_but(set())
        shutil.rmtree(scratch, ignore_errors=True)


def _preload(descriptor: int, modules: Sequence[str]) -> None:
    """Nothing is sent to us before "ready", so input meanwhile means that the supervisor left."""
    signal.signal(signal.SIGIO, lambda *_: sys.exit())
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | os.O_ASYNC)
    if select.select([descriptor], [], [], 0)[0]:
        sys.exit()
    calibration = Thread(target=importlib.import_module("benchsys.measure.trace").calibrate_mkl)
    calibration.start()
    for module in modules:
        importlib.import_module(module)
    calibration.join()
    fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)
    signal.signal(signal.SIGIO, signal.SIG_DFL)


def _fork(requests: Connection, cpus: set[int]) -> int:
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
            sys.modules["benchsys.worker.serving"].serve(*descriptors)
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
    while others := _own_children() - kept:
        for pid in others:
            _end(pid)


def _own_children() -> set[int]:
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


if __name__ == "__main__":
    if os.fork():  # a Ray worker kills its direct children as it exits, with no time to clean up
        os.close(int(sys.argv[1]))
        os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
    main(int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
    os._exit(0)  # torch takes most of a second to shut down
