"""The fork server: imports torch once, then forks a disposable child on each request.

It must never compute with torch: OpenMP's threads and a card's context do not survive a fork.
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
from threading import Thread

from benchsys.worker.forking import fork_on_request

_PRELOAD = (
    "benchsys.worker.serving",
    "torch.fx.experimental.symbolic_shapes",  # autograd imports it, and sympy, on first use
    "torch.utils.serialization",
    "benchsys.worker.services",
    "benchsys.kinds.preload",
)


def main(descriptor: int, scratch: Path, modules: Sequence[str]) -> None:
    try:
        gc.disable()  # imports leave little garbage, and looking for it slows them
        _preload(descriptor, [*_PRELOAD, *modules])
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
    calibration = Thread(target=importlib.import_module("benchsys.measure.trace").calibrate_mkl)
    calibration.start()
    for module in modules:
        importlib.import_module(module)
    calibration.join()
    fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)
    signal.signal(signal.SIGIO, signal.SIG_DFL)


if __name__ == "__main__":
    if os.fork():  # a Ray worker kills its direct children as it exits, with no time to clean up
        os.close(int(sys.argv[1]))
        os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
    main(int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
    os._exit(0)  # torch takes most of a second to shut down
