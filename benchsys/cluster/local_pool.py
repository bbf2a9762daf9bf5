"""This machine as a pool, whose tasks run in threads of this process and need no Ray."""

import contextlib
import os
import platform
import queue
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchsys.cluster.pool import Ended, Event, Member
from benchsys.devices.host import usable_cores
from benchsys.devices.registry import accelerators
from benchsys.worker.card_children import end_card_children
from benchsys.worker.card_claims import always
from benchsys.worker.forks import close_shared_server, plain_server, shared_server
from benchsys.worker.messages import Task
from benchsys.worker.remembered import recall, remember
from benchsys.worker.tasks import perform
from benchsys.worker.torch_use import found_out


class LocalPool:
    can_grow = labelled = False

    def __init__(self, threads: ThreadPoolExecutor, cancelled: threading.Event) -> None:
        self._threads, self._cancelled = threads, cancelled
        self._events: queue.SimpleQueue[tuple[int, Event]] = queue.SimpleQueue()
        self._archives: dict[str, bytes] = {}

    def members(self) -> list[Member]:
        hidden = {n: 0 for n, one in accelerators().items() if os.environ.get(one.visibility) == ""}
        name, cpus = platform.node(), usable_cores()
        return [Member(id="local", name=name, address="127.0.0.1", cpus=cpus, cards=hidden)]

    def ship(self, digest: str, archive: bytes) -> None:
        self._archives[digest] = archive

    def withdraw(self, digest: str) -> None:
        self._archives.pop(digest, None)

    def submit(self, ticket: int, node_id: str, task: Task, cards: list[str]) -> None:
        def emit(event: Event) -> None:
            self._events.put((ticket, event))

        future = self._threads.submit(
            perform, task, always(cards), self._archives.__getitem__, emit, self._cancelled
        )
        future.add_done_callback(lambda done: emit(Ended(done.exception())))

    def poll(self, seconds: float) -> list[tuple[int, Event]]:
        try:
            return [self._events.get(timeout=seconds)]
        except queue.Empty:
            return []


@contextlib.contextmanager
def local_pool() -> Iterator[LocalPool]:
    cancelled = threading.Event()
    here, earlier = ("needs no torch", os.path.realpath(".")), len(found_out)
    if not (spared := bool(recall(*here))):  # as the last command in this folder went
        shared_server()  # it imports torch while the caller gets ready
    plain_server()
    try:
        with ThreadPoolExecutor(usable_cores()) as threads:
            try:
                yield LocalPool(threads, cancelled)
            finally:
                cancelled.set()
    finally:
        if (needs := [*found_out.values()][earlier:]) and any(needs) == spared:
            remember(not spared, *here)
        end_card_children()
        close_shared_server()
