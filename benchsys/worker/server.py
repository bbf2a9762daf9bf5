"""The fork server: imports benchsys and torch once, then forks a disposable child on each request.

Job files that need no torch have a server that leaves it out.
A server must never compute with torch: OpenMP's threads and a card's context do not survive a fork.
"""

import fcntl
import gc
import importlib
import os
import select
import shutil
import signal
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path

from benchsys.worker import preloading
from benchsys.worker.forking import fork_on_request


def main(descriptor: int, scratch: Path, modules: Sequence[str]) -> None:
    try:
        gc.disable()  # imports leave little garbage, and looking for it slows them
        _preload(descriptor, modules)
        gc.freeze()
        gc.enable()
        fork_on_request(Connection(descriptor), sys.modules["benchsys.worker.serving"].serve)
    except SystemExit:  # the supervisor is gone
        pass
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _preload(descriptor: int, modules: Sequence[str]) -> None:
    """Nothing is sent to us before "ready", so input meanwhile means that the supervisor left."""
    signal.signal(signal.SIGIO, lambda *_: sys.exit())
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | os.O_ASYNC)
    if select.select([descriptor], [], [], 0)[0]:
        sys.exit()
    for module in ("benchsys.worker.services", *modules):
        preloading.with_torch() if module == "torch" else importlib.import_module(module)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)
    signal.signal(signal.SIGIO, signal.SIG_DFL)


if __name__ == "__main__":
    if os.fork():  # a Ray worker kills its direct children as it exits, with no time to clean up
        os.close(int(sys.argv[1]))
        os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
    main(int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
    os._exit(0)  # torch takes most of a second to shut down
