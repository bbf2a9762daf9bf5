"""What the scheduler needs from a set of machines."""

import enum
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from benchsys.worker.messages import Building, Finished, Progress, Task


@dataclass(frozen=True, kw_only=True)
class Member:
    """A live node, before it has been probed."""

    id: str
    name: str
    address: str = ""
    cpus: int
    cards: dict[str, int] = field(default_factory=dict)
    """By device. The cards of one that is left out are counted by the probe."""
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Ended:
    """The last event of a task."""

    error: BaseException | None = None
    node_lost: bool = False
    worker_died: bool = False


Event = Finished | Progress | Building | Ended


class Pool(Protocol):
    can_grow: bool
    """Whether nodes may join."""
    labelled: bool
    """Whether nodes can have labels."""

    def members(self) -> list[Member]: ...

    def ship(self, digest: str, archive: bytes) -> None:
        """Make a workspace's code available to the nodes."""

    def withdraw(self, digest: str) -> None:
        """No later task needs this code."""

    def submit(self, ticket: int, node_id: str, task: Task, cards: list[str]) -> None: ...

    def poll(self, seconds: float) -> list[tuple[int, Event]]:
        """Events by ticket, in order, waiting this long at most for the first."""


@dataclass(frozen=True)
class Need:
    """What a node that is asked for must have."""

    device: str
    cores: int
    labels: tuple[tuple[str, str], ...]


class Scaling(enum.Enum):
    """What the cluster's autoscaler is doing."""

    ABSENT = enum.auto()
    IDLE = enum.auto()
    LAUNCHING = enum.auto()


@runtime_checkable
class GrowingPool(Pool, Protocol):
    def request(self, key: Hashable, need: Need) -> None:
        """It lasts until it is met or retracted, and never longer than the command."""

    def retract(self, key: Hashable) -> None: ...

    def scaling(self) -> Scaling: ...
