"""Asking a cluster for a node that it lacks, and deciding how long to wait for one."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from benchsys.cluster.nodes import Placement
from benchsys.cluster.pool import GrowingPool, Need, Pool, Scaling

_REACTION_SECONDS = 20.0  # an autoscaler looks at the demand every 5 s
_LOOK_SECONDS = 1.0


@dataclass
class _Request:
    asked: float
    deadline: float
    looked: float = 0.0
    launching: bool = False
    open: bool = True


class NodeRequests:
    def __init__(
        self,
        pool: Pool,
        placement: Placement,
        node_wait: float,
        autoscale_wait: float,
        note: Callable[[str], None],
    ) -> None:
        self._pool = pool if isinstance(pool, GrowingPool) and pool.can_grow else None
        self._placement, self._note = placement, note
        self._node_wait, self._autoscale_wait = node_wait, autoscale_wait
        self._requests: dict[Hashable, _Request] = {}

    def awaited(self, key: Hashable, device: str, cores: int = 1, expected: bool = True) -> bool:
        """Whether to go on waiting. The first call with a key asks for the node.

        One that is `expected` may come by other means, and is waited for without an autoscaler.
        """
        if self._pool is None:
            return False
        if key not in self._requests:
            self._requests[key] = self._ask(self._pool, key, device, cores, expected)
        request, now = self._requests[key], time.monotonic()
        if request.open and now - request.looked >= _LOOK_SECONDS:
            request.looked = now
            if self._scaling(self._pool) is Scaling.LAUNCHING:
                if not request.launching:
                    self._note(
                        f"the autoscaler is starting a node; waiting up to "
                        f"{self._autoscale_wait:g} s (autoscale_wait)"
                    )
                request.launching = True
                extended = min(now + _REACTION_SECONDS, request.asked + self._autoscale_wait)
                request.deadline = max(request.deadline, extended)
        if request.open and now >= request.deadline:
            request.open = False
            self._pool.retract(key)
            self._note(f"no {device} node has come after {now - request.asked:.0f} s")
        return request.open

    def settle(self, key: Hashable) -> None:
        """The node is there, or is no longer needed."""
        if (request := self._requests.pop(key, None)) and request.open and self._pool:
            self._pool.retract(key)

    def _ask(
        self, pool: GrowingPool, key: Hashable, device: str, cores: int, expected: bool
    ) -> _Request:
        need = Need(device, cores, tuple(self._placement.labels.get(device, {}).items()))
        seconds, now = self._node_wait * expected, time.monotonic()
        if self._scaling(pool) is not Scaling.ABSENT:
            seconds = max(seconds, min(_REACTION_SECONDS, self._autoscale_wait))
        if seconds:
            labels = "".join(f" {name}={value}" for name, value in need.labels)
            wanted = f"a {device} node" + (f" with the labels{labels}" if labels else "")
            self._note(
                f"waiting up to {seconds:g} s for {wanted}, or for the autoscaler to start one"
            )
            if not self._placement.only:
                pool.request(key, need)
        return _Request(now, now + seconds, open=bool(seconds))

    def _scaling(self, pool: GrowingPool) -> Scaling:
        """A new node is of no use to a command that names its nodes."""
        asks = self._autoscale_wait and not self._placement.only
        return pool.scaling() if asks else Scaling.ABSENT
