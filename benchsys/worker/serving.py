"""A child's side of the conversation: build one service object, then call its methods."""

import contextlib
import faulthandler
import os
import pkgutil
import resource
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from benchsys.errors import SkipError
from benchsys.spec.tracebacks import explain

_supervisor: Connection


def announce(activity: str, done: int = 0, total: int = 0) -> None:
    """Say what comes next: it places a crash or a hang, and a count is shown as progress."""
    _supervisor.send(("note", (activity, done, total)))


def serve(calls: int, output: int, stack: int) -> None:
    global _supervisor
    _supervisor = Connection(calls)
    os.dup2(output, 1)
    os.dup2(output, 2)
    faulthandler.enable(stack, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stack, all_threads=False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):  # when memory runs out, the kernel picks us and not Ray
        Path("/proc/self/oom_score_adj").write_text("1000")
    root, threads, environment, confinement = _supervisor.recv()
    os.chdir(root)
    if confinement:
        confinement.install()
    os.environ.update(environment, OMP_NUM_THREADS=str(threads), MKL_NUM_THREADS=str(threads))
    torch.set_num_threads(threads)
    service: Any = None
    while True:
        name, args = _supervisor.recv()
        try:
            if service is None:
                service, value = pkgutil.resolve_name(name)(*args), None
            else:
                value = getattr(service, name)(*args)
            reply = ("ok", value)
        except SkipError as error:
            reply = ("skipped", str(error))
        except BaseException as error:
            traceback.print_exc()
            reply = ("error", explain(error))
        sys.stdout.flush()
        _supervisor.send(reply)
