"""Reserving a card with Ray, for only as long as a task uses it."""

import contextlib
import fcntl
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from benchsys.devices.device import Accelerator
from benchsys.worker.card_claims import Waiting


def _hold(resource: str, lock: str) -> Iterator[str]:
    """A Ray task that names the card that it was given, and keeps it until the lock is free."""
    with contextlib.suppress(FileNotFoundError), Path(lock).open() as file:
        yield str(ray.get_runtime_context().get_accelerator_ids()[resource][0])
        fcntl.flock(file, fcntl.LOCK_EX)


_HOLD: Any = ray.remote(max_retries=0, num_cpus=0)(_hold)


@contextlib.contextmanager
def reserved(device: Accelerator, waiting: Waiting) -> Iterator[Sequence[str]]:
    """The one card of this node that Ray chooses. Ray's other users are kept off it meanwhile."""
    resources, here = {device.ray_resource: 1}, ray.get_runtime_context().get_node_id()
    with tempfile.NamedTemporaryFile(prefix="benchsys-card-") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stream = _HOLD.options(
            num_gpus=resources.pop("GPU", 0),  # Ray refuses it among the others
            resources=resources,
            scheduling_strategy=NodeAffinitySchedulingStrategy(here, soft=False),
        ).remote(device.ray_resource, lock.name)
        while not ray.wait([stream], timeout=0)[0]:
            waiting()
        yield [device.card_of(str(ray.get(next(stream))))]
