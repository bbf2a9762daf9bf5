"""What benchsys needs from a device."""

import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from benchsys.errors import UnfinishedError
from benchsys.measure.clocks import Call, Clock
from benchsys.measure.profile import Span

if TYPE_CHECKING:
    from torch import Tensor, nn

    from benchsys.measure.trace import Trace


class Device(ABC):
    """The defaults suit a device that torch knows by the same name."""

    name: str
    asynchronous = False
    """Whether its own time for a call differs from the time that the caller waits."""
    reserves = False
    """Whether the untouched part of what `reserve` gives costs no memory."""
    has_tf32 = False
    """Whether `prepare` can let it round the operands of float32 products."""
    largest_product = 4096
    """The side of the matrices at which it has reached its arithmetic peak, if not before."""

    @abstractmethod
    def timer(self, replayed: bool = False) -> str:
        """The name of the way that it is timed. It is part of a series' identity."""

    def why_unusable(self) -> str:
        """Empty if this process's torch can use the device."""
        return ""

    def prepare(self, tf32: bool) -> None:  # noqa: B027  (most have no such switch)
        """Set the global switches under which an implementation runs."""

    def preparation_source(self, tf32: bool) -> str:
        """`prepare` as a Python statement, for a script that runs without benchsys."""
        return "pass"

    def seed(self, seed: int) -> None:
        """Seed torch's generators on the host and on this device, and on no other."""
        import torch

        torch.default_generator.manual_seed(seed)

    def borrowed(self, index: int | None) -> AbstractContextManager[Any]:
        """Makes this card the current one, and puts that and torch's random state back later."""
        import torch

        return torch.random.fork_rng([])

    def for_oracle(self) -> AbstractContextManager[Any]:
        """What an oracle runs under. The tensors that it makes are then on this device."""
        import torch

        return torch.device(self.name)

    @abstractmethod
    def arrange_memory(self, layout: int) -> object:
        """Have the tensors of a round lie as the layout's number says, while the result is kept."""

    def allocate(self, nbytes: int) -> "Tensor":
        import torch

        return torch.empty(nbytes, dtype=torch.uint8, device=self.name)

    def reserve(self, nbytes: int) -> "Tensor":
        """Like `allocate`, for gigabytes of which only a few pages are used."""
        return self.allocate(nbytes)

    def put(self, tensor: "Tensor", copy: bool = False) -> "Tensor":
        return tensor.to(self.name, copy=copy)

    def put_module(self, module: "nn.Module") -> "nn.Module":
        return module.to(self.name)

    def holds(self, tensor: "Tensor") -> bool:
        return tensor.device.type == self.name

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all that was launched, and raise what it failed with."""

    @abstractmethod
    def poison(self, nbytes: int) -> None:
        """Make the memory that a call with this much input allocates next read as NaN."""

    @abstractmethod
    def clock(self, typical: Callable[[], Call] | None = None) -> Clock:
        """`typical` prepares a call that the clock may adjust to."""

    def smallest_working_set(self, threads: int) -> int:
        """A power of two. With fewer bytes, the time of a copy is that of starting it."""
        return 1 << 18 + (threads - 1).bit_length()

    def replayed(self, call: Call) -> Call:
        """The call as one launch of a recorded graph, if the device can record one."""
        return call

    @abstractmethod
    def trace(self, call: Call) -> "Trace":
        """What ran in the call, and its peak in this device's memory."""

    def recording(self) -> AbstractContextManager[list[Span]]:
        """Its list is filled at the end with the operators that ran, and a card's kernels."""
        if "torch" not in sys.modules:
            return nullcontext([])
        from benchsys.measure.profile_operators import recording

        return recording()

    @abstractmethod
    def watch_memory(self) -> Callable[[], int]:
        """Returns a function that tells the most bytes that this process has held since.

        It gives 0 where that cannot be told, and the metric is then left out.
        """


class Card(NamedTuple):
    id: str
    name: str


class CardState(NamedTuple):
    processes: int
    """How many have started on the card."""
    throttled: str = ""
    """Why its clocks are held down just now, if they are."""
    megahertz: int = 0
    """Of its cores; 0 if unknown."""


class CardError(UnfinishedError):
    """A card cannot be used or watched. That is no verdict on any case."""


class Accelerator(Device):
    """A device whose cards are claimed, each by one task at a time."""

    asynchronous = True
    noun: str
    """What messages call a card."""
    visibility: str
    """The environment variable that holds the ids of the cards that a process may use."""
    ray_resource: str = ""
    """What Ray counts the cards as, if it does."""

    @abstractmethod
    def cards(self) -> list[Card]:
        """Those of this node. A worker calls this and the next four without torch."""

    def refusals(self) -> list[str]:
        """Why cards that this node seems to have are not among `cards`, a sentence for each."""
        return []

    def card_of(self, ray_id: str) -> str:
        """The id of the card that Ray means. Raises `CardError` if there is none to use."""
        return ray_id

    @abstractmethod
    def state(self, card: str) -> CardState:
        """Cheap enough to ask between turns. Raises `CardError` if the driver cannot tell."""

    def exclusive(self, card: str) -> bool:
        """Whether the card admits only one process at a time."""
        return False

    def environment(self, card: str) -> dict[str, str]:
        """The variables that confine a child to this card; given none, to no card."""
        return {self.visibility: card}

    def arrange_memory(self, layout: int) -> object:
        """Spacers of random sizes, since torch serves requests up to 1 MiB from another pool."""
        sizes = random.Random(layout)
        return [self.allocate(sizes.randrange(low, 8 * low)) for low in (1 << 17, 1 << 21)]

    def smallest_working_set(self, threads: int) -> int:
        """Its clock starts each call with a cold cache, so a smaller one is no faster."""
        return 1 << 25

    def start(self) -> None:
        """Open this process's context on its card."""
        self.allocate(1).zero_()
        self.synchronize()

    @abstractmethod
    def release_memory(self) -> None:
        """Give the memory that no tensor uses back to the driver."""

    @abstractmethod
    def started(self) -> bool:
        """Whether this process has used a card, which a fork of it then could not."""

    def versions(self) -> dict[str, str | None]:
        """Of its driver and libraries, by name."""
        return {}
