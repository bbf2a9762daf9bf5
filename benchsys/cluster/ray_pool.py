"""A Ray cluster as a pool, in the process that is its driver."""

import contextlib
import errno
import functools
import logging
import math
import queue
import threading
import time
import uuid
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from logging.handlers import QueueHandler
from typing import Any

import ray
from ray.exceptions import (
    ActorUnschedulableError,
    NodeDiedError,
    ObjectStoreFullError,
    OutOfDiskError,
    OutOfMemoryError,
    RayActorError,
    RayError,
    RayTaskError,
    TaskUnschedulableError,
    WorkerCrashedError,
)
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from benchsys.cluster import ray_demand
from benchsys.cluster.pool import Ended, Event, Member, Need, Scaling
from benchsys.cluster.ray_cards import reserved
from benchsys.devices.registry import accelerators
from benchsys.worker.card_claims import always
from benchsys.worker.messages import Task
from benchsys.worker.tasks import perform

_RUNS_PER_CORE = 4
"""Ray's CPU counts only admit tasks; the claims on the node give them their cores. Asking for a
share lets this many runs reach the claims, where they take turns within seconds."""
_MOST_CARD_TASKS = 256  # the scheduler sends far fewer


def _supervise(
    task: Task, cards: list[str], archives: dict[str, Any], level: int
) -> Iterator[Event | logging.LogRecord]:
    """The Ray task: a generator, so that results arrive one by one. It ends with `Ended`."""
    events: queue.SimpleQueue[Event | logging.LogRecord] = queue.SimpleQueue()
    cancelled = threading.Event()
    device, offer = accelerators().get(task.accelerator), always(cards)
    if device and device.ray_resource:
        offer = functools.partial(reserved, device)
    log, handler, name = logging.getLogger("benchsys"), QueueHandler(events), uuid.uuid4().hex
    handler.addFilter(lambda record: str(record.threadName).startswith(name))
    log.addHandler(handler)
    log.setLevel(level)
    log.propagate = False
    with ThreadPoolExecutor(1, name) as thread:
        future = thread.submit(
            perform, task, offer, lambda digest: ray.get(archives[digest]), events.put, cancelled
        )
        future.add_done_callback(lambda done: events.put(Ended(done.exception())))
        try:
            event = None
            while not isinstance(event, Ended):
                with contextlib.suppress(queue.Empty):  # waking up lets a cancellation in
                    yield (event := events.get(timeout=0.1))
        finally:
            cancelled.set()
            log.removeHandler(handler)


def _plain(error: RayError) -> Exception:
    """The coordinator does not import Ray."""
    if isinstance(error, OutOfDiskError):
        return OSError(errno.ENOSPC, str(error))
    if isinstance(error, OutOfMemoryError | ObjectStoreFullError):
        return MemoryError()
    return RuntimeError(str(error) or repr(error))


class _CardTasks:
    """The Ray actor that runs all of a node's tasks for cards, so that they can share children."""

    def supervise(self, *args: Any) -> Iterator[Event | logging.LogRecord]:
        yield from _supervise(*args)


class RayPool:
    def __init__(self) -> None:
        self._remote = ray.remote(max_retries=0)(_supervise)  # the scheduler retries, elsewhere
        self._archives: dict[str, Any] = {}  # sent in a dict, or Ray would fetch for every task
        self._running: dict[Any, int] = {}
        self._actors: dict[str, Any] = {}
        self._actor_of: dict[Any, Any] = {}
        self._demands: dict[Hashable, Any] = {}

    def members(self) -> list[Member]:
        return [
            Member(
                id=node["NodeID"],
                name=node["NodeManagerHostname"]
                if node["NodeName"] == node["NodeManagerAddress"]
                else node["NodeName"],
                address=node["NodeManagerAddress"],
                cpus=int(node["Resources"].get("CPU", 0)),
                cards={
                    name: int(node["Resources"].get(device.ray_resource, 0))
                    for name, device in accelerators().items()
                    if device.ray_resource
                },
                labels=dict(node["Labels"]),
            )
            for node in ray.nodes()
            if node["Alive"]
        ]

    def ship(self, digest: str, archive: bytes) -> None:
        self._archives[digest] = ray.put(archive)

    def withdraw(self, digest: str) -> None:
        self._archives.pop(digest, None)

    def submit(self, ticket: int, node_id: str, task: Task, cards: list[str]) -> None:
        there = NodeAffinitySchedulingStrategy(node_id, soft=False)
        archives = {w.digest: self._archives[w.digest] for w in task.workspaces if w.digest}
        level = logging.getLogger("benchsys").getEffectiveLevel()
        if task.accelerator:
            if node_id not in self._actors:
                options = {"num_cpus": 0, "max_concurrency": _MOST_CARD_TASKS}
                actor = ray.remote(_CardTasks).options(scheduling_strategy=there, **options)
                self._actors[node_id] = actor.remote()
            stream = self._actors[node_id].supervise.remote(task, cards, archives, level)
            self._actor_of[stream] = self._actors[node_id]
        else:
            share = task.cores / _RUNS_PER_CORE
            cpus = share if share < 1 else math.ceil(share)
            remote = self._remote.options(num_cpus=cpus, scheduling_strategy=there)
            stream = remote.remote(task, cards, archives, level)
        self._running[stream] = ticket

    def poll(self, seconds: float) -> list[tuple[int, Event]]:
        if not self._running:
            time.sleep(seconds)
            return []
        streams = list(self._running)
        events = []
        if ray.wait(streams, timeout=seconds)[0]:
            for stream in ray.wait(streams, num_returns=len(streams), timeout=0)[0]:
                ticket, event = self._running[stream], self._next(stream)
                if isinstance(event, logging.LogRecord):
                    event.msg = f"task {ticket}: {event.msg}"
                    logging.getLogger(event.name).handle(event)
                else:
                    events.append((ticket, event))
        return events

    def _next(self, stream: Any) -> Event | logging.LogRecord:
        event: Event | logging.LogRecord
        try:
            event = ray.get(next(stream))
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            lost = NodeDiedError | TaskUnschedulableError | ActorUnschedulableError
            died = isinstance(error, WorkerCrashedError | RayActorError)
            event = Ended(cause, isinstance(error, lost), died)
            if (actor := self._actor_of.get(stream)) and not isinstance(error, RayTaskError):
                self._actors = {node: own for node, own in self._actors.items() if own is not actor}
        if isinstance(event, Ended):
            del self._running[stream]
            self._actor_of.pop(stream, None)
            if isinstance(event.error, RayError):
                event = replace(event, error=_plain(event.error))
        return event

    def request(self, key: Hashable, need: Need) -> None:
        if (task := ray_demand.demand(need)) is not None:
            self._demands[key] = task

    def retract(self, key: Hashable) -> None:
        if key in self._demands:
            ray.cancel(self._demands.pop(key))

    def scaling(self) -> Scaling:
        return ray_demand.scaling()

    def cancel(self) -> None:
        for key in list(self._demands):
            self.retract(key)
        for stream in self._running.keys() - self._actor_of.keys():
            ray.cancel(stream)
        for actor in self._actors.values():  # Ray cannot interrupt the threads of an actor
            ray.kill(actor)
