"""A child's side of the conversation: build one service object, then call its methods."""

import contextlib
import faulthandler
import os
import resource
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from benchsys.errors import SkipError
from benchsys.spec.result import Failure, Status
from benchsys.spec.tracebacks import explain
from benchsys.worker.calls import Call, ChildSetup, Returned
from benchsys.worker.messages import Progress

_supervisor: Connection


def announce(activity: str, done: int = 0, total: int = 0, step: tuple[str, ...] = ()) -> None:
    """Say what comes next: it places a crash or a hang, and a count is shown as progress."""
    _supervisor.send(Progress(activity, done, total, step))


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
    setup: ChildSetup = _supervisor.recv()
    os.chdir(setup.root)
    if setup.confinement:
        setup.confinement.install()
    threads = str(setup.threads)
    os.environ.update(setup.environment, OMP_NUM_THREADS=threads, MKL_NUM_THREADS=threads)
    torch.set_num_threads(setup.threads)
    service: object = None
    while True:
        call: Call = _supervisor.recv()
        reply: Returned | Failure
        try:
            if isinstance(call.target, str):
                reply = Returned(getattr(service, call.target)(*call.args, **call.kwargs))
            else:
                service, reply = call.target(*call.args, **call.kwargs), Returned(None)
        except SkipError as error:
            reply = Failure(Status.SKIPPED, str(error))
        except BaseException as error:
            traceback.print_exc()
            reply = Failure(Status.ERROR, explain(error), cause=type(error).__name__)
        sys.stdout.flush()
        _supervisor.send(reply)
