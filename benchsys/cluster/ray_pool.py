"""A Ray cluster as a pool."""

import contextlib
import logging
import math
import queue
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import QueueHandler
from typing import Any

import ray
from ray.exceptions import (
    NodeDiedError,
    RayError,
    RayTaskError,
    TaskUnschedulableError,
    WorkerCrashedError,
)
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from benchsys.cluster.pool import Ended, Event, Member
from benchsys.devices.registry import accelerators
from benchsys.worker.messages import Task
from benchsys.worker.tasks import perform

_RUNS_PER_CORE = 4
"""Ray's CPU counts only admit tasks; the claims on the node give them their cores. Asking for a
share lets this many runs reach the claims, where they take turns within seconds."""


def _supervise(
    task: Task, cards: list[str], archives: dict[str, Any], level: int
) -> Iterator[Event | logging.LogRecord]:
    """The Ray task: a generator, so that results arrive one by one. It ends with `Ended`."""
    events: queue.SimpleQueue[Event | logging.LogRecord] = queue.SimpleQueue()
    cancelled = threading.Event()
    if resource := _resource(task):  # Ray has chosen the card
        cards = list(map(str, ray.get_runtime_context().get_accelerator_ids()[resource]))
    log = logging.getLogger("benchsys")  # a Ray worker runs one task at a time
    log.handlers, log.propagate = [QueueHandler(events)], False
    log.setLevel(level)
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(
            perform, task, cards, lambda digest: ray.get(archives[digest]), events.put, cancelled
        )
        future.add_done_callback(lambda done: events.put(Ended(done.exception())))
        try:
            event = None
            while not isinstance(event, Ended):
                with contextlib.suppress(queue.Empty):  # waking up lets a cancellation in
                    yield (event := events.get(timeout=0.1))
        finally:
            cancelled.set()


def _resource(task: Task) -> str:
    return accelerators()[task.accelerator].ray_resource if task.accelerator else ""


class RayPool:
    labelled = True

    def __init__(self, can_grow: bool) -> None:
        self.can_grow = can_grow
        self._remote = ray.remote(max_retries=0)(_supervise)  # the scheduler retries, elsewhere
        self._archives: dict[str, Any] = {}  # sent in a dict, or Ray would fetch for every task
        self._running: dict[Any, int] = {}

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
        share = task.cores / _RUNS_PER_CORE
        resources = {name: 1 for name in [_resource(task)] if name}
        remote = self._remote.options(
            num_cpus=share if share < 1 else math.ceil(share),
            num_gpus=resources.pop("GPU", 0),  # Ray refuses it among the others
            resources=resources,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False),
        )
        archives = {w.digest: self._archives[w.digest] for w in task.workspaces if w.digest}
        level = logging.getLogger("benchsys").getEffectiveLevel()
        self._running[remote.remote(task, cards, archives, level)] = ticket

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
            node_lost = isinstance(error, NodeDiedError | TaskUnschedulableError)
            event = Ended(cause, node_lost, isinstance(error, WorkerCrashedError))
        if isinstance(event, Ended):
            del self._running[stream]
        return event

    def cancel(self) -> None:
        for stream in self._running:
            ray.cancel(stream)
