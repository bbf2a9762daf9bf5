"""A child's side of the conversation: build one service object, then call its methods."""

import contextlib
import faulthandler
import functools
import os
import resource
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchsys.errors import SkipError
from benchsys.measure.heap import shift_objects
from benchsys.spec.result import Failure, FailureError, Status
from benchsys.spec.tracebacks import explain
from benchsys.worker.calls import Call, ChildSetup, Importing, NeedsEnding, Returned, ServeForks
from benchsys.worker.forking import fork_on_request
from benchsys.worker.messages import Progress
from benchsys.worker.watching import submit_to_watch

after_each_import: list[Callable[[str], None]] = []
"""Each is told the module's name."""
_supervisor: Connection
_endings = contextlib.ExitStack()
_serving: tuple[int, int] | None = None
"""The process and the thread that may write to the supervisor, unless it is importing already."""


class Nested(BaseException):
    """Raised by a method that can work only from inside other code, such as a running test.

    `run(answer)` must call `answer` there. That repeats the call, and answers those that follow
    until `last` or `end` is called. What `run` then returns is the answer to that one.
    """

    def __init__(self, run: Callable[[Callable[[], None]], Any], last: str) -> None:
        self.run, self.last = run, last


def announce(activity: str, done: int = 0, total: int = 0, step: tuple[str, ...] = ()) -> None:
    """Say what comes next: it places a crash or a hang, and a count is shown as progress."""
    _supervisor.send(Progress(activity, done, total, step))


def before_ending(undo: Callable[[], object]) -> None:
    """Have it called before this child is killed, unless the child has crashed or hangs."""
    _endings.callback(undo)
    _supervisor.send(NeedsEnding())


def end() -> None:
    _endings.close()


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """The supervisor counts this time against no case."""
    global _serving
    if (serving := _serving) != (os.getpid(), threading.get_ident()):
        yield
        return
    _serving = None
    _supervisor.send(Importing(True))
    try:
        yield
    finally:
        _supervisor.send(Importing(False))
        _serving = serving


def _report_imports() -> None:
    """An audit hook would tell of an import's start, but not of its end."""
    machinery, tried = sys.modules["_frozen_importlib"], set[str]()
    load = machinery._find_and_load

    def reported(name: str, *args: Any) -> Any:
        if name in sys.modules or name in tried:  # a timed call may try a missing module each time
            return load(name, *args)
        tried.add(name)
        with importing():
            module = load(name, *args)
        for tell in after_each_import:
            tell(name)
        return module

    vars(machinery)["_find_and_load"] = reported


def _set_up(setup: ChildSetup) -> None:
    if setup.watched:
        submit_to_watch(_supervisor, setup.watched)
    os.chdir(setup.root)
    if setup.confinement:
        setup.confinement.install()
    threads = str(setup.threads)
    os.environ.update(setup.environment, OMP_NUM_THREADS=threads, MKL_NUM_THREADS=threads)

    def set_threads(imported: str) -> None:
        if imported == "torch":
            sys.modules["torch"].set_num_threads(setup.threads)

    if "torch" in sys.modules:
        set_threads("torch")
    else:
        os.environ["OPENBLAS_NUM_THREADS"] = threads
        after_each_import.append(set_threads)
        shift_objects(hash("layout"))  # by the server's hash seed, for what the import makes
    _report_imports()


def _serve_fork(restore: Callable[[], None], *descriptors: int) -> None:
    restore()
    serve(*descriptors)


def serve(calls: int, output: int, stack: int) -> None:
    global _supervisor, _serving
    _supervisor = Connection(calls)
    os.dup2(output, 1)
    os.dup2(output, 2)
    faulthandler.enable(stack, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stack, all_threads=False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):  # when memory runs out, the kernel picks us and not Ray
        Path("/proc/self/oom_score_adj").write_text("1000")
    setup: ChildSetup | None = _supervisor.recv()
    if setup:
        _set_up(setup)
    _serving = os.getpid(), threading.get_ident()
    service: Any = None
    while True:
        call: Call | ServeForks = _supervisor.recv()
        if isinstance(call, ServeForks):
            _serving = None
            serve_fork = functools.partial(_serve_fork, service.restore)
            return fork_on_request(_supervisor, serve_fork, service)
        reply = _attempt(functools.partial(_perform, service, call))
        if isinstance(reply, Returned) and not isinstance(call.target, str):
            service, reply = service if reply.value is None else reply.value, Returned(None)
        _send(reply)


def _perform(service: Any, call: Call) -> Returned | Failure:
    target = getattr(service, call.target) if isinstance(call.target, str) else call.target
    try:
        return Returned(target(*call.args, **call.kwargs))
    except Nested as request:
        run, last = request.run, request.last
    failures: list[Failure] = []

    def answer() -> None:
        pending = call
        while pending.target not in (last, end):
            reply = _attempt(functools.partial(_perform, service, pending))
            if isinstance(reply, Failure):  # it is sent once `run` has cleaned up
                failures.append(reply)
                return
            _send(reply)
            pending = _supervisor.recv()

    def work() -> Returned:
        with _endings:
            return Returned(run(answer))

    reply = _attempt(work)
    return failures[0] if failures else reply


def _attempt(work: Callable[[], Returned | Failure]) -> Returned | Failure:
    try:
        return work()
    except FailureError as error:
        print(error.failure.log, end="")
        return error.failure
    except SkipError as error:
        return Failure(Status.SKIPPED, str(error))
    except BaseException as error:
        traceback.print_exc()
        return Failure(Status.ERROR, explain(error), cause=type(error).__name__)


def _send(reply: Returned | Failure) -> None:
    sys.stdout.flush()
    _supervisor.send(reply)
