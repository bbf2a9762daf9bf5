"""The long-lived children of a card. Opening a context takes seconds, so one serves many cases."""

import contextlib
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from benchsys.devices.device import Accelerator, CardError
from benchsys.errors import UnfinishedError
from benchsys.worker.calls import Call, CaseSetup, InChild
from benchsys.worker.card_claims import CardClaim, own_context
from benchsys.worker.child import Child, ChildError, Supervisor

if TYPE_CHECKING:
    from benchsys.worker import card_process
else:
    card_process = InChild("benchsys.worker.card_process")

IDLE_SECONDS = 60.0
"""After so long without a claim, a card's children end and give their memory back."""
_MOST = 2  # for the two sides of a comparison
_SECONDS = 60.0  # for opening a context, or for what a case has left in the card's queue
_log = logging.getLogger(__name__)


def open_context(child: Child[Any], device: Accelerator, card: str) -> None:
    """After the job file's import, which may set the driver's environment variables."""
    start = time.monotonic()
    try:
        child.allow(_SECONDS)
        child.send(Call(card_process.open_context, (device.name,)))
    except ChildError as error:
        raise CardError(f"the {device.noun} cannot be opened: {error}") from None
    child.until_ended.enter_context(own_context(card, child.pid))
    seconds = time.monotonic() - start
    _log.info("child %d opens a context on the card %s, in %.1f s", child.pid, card, seconds)


@dataclass(eq=False)
class _Kept:
    child: Child["card_process.CardProcess"]
    identity: Hashable
    served: int = 0
    busy: bool = False

    def process(self) -> "card_process.CardProcess":
        """It takes the place of the case's service, which is freed."""
        self.child.allow(_SECONDS)
        self.child.send(Call(card_process.this_process))
        return self.child.service


@dataclass
class _Card:
    kept: list[_Kept] = field(default_factory=list)
    """The most recently used comes last."""
    claimed: threading.Lock = field(default_factory=threading.Lock)
    timer: threading.Timer | None = None

    def end(self, kept: _Kept, reason: str) -> None:
        _log.info("child %d leaves the card: %s", kept.child.pid, reason)
        self.kept.remove(kept)
        with contextlib.suppress(UnfinishedError):  # its fork server has ended, and taken it along
            kept.child.close()

    def end_idle(self, reason: str, spared: int = 0) -> None:
        idle = [kept for kept in self.kept if not kept.busy]
        for kept in idle[: max(len(self.kept) - spared, 0)]:
            self.end(kept, reason)

    def end_if_unclaimed(self) -> None:
        if self.claimed.acquire(blocking=False):
            try:
                self.end_idle("it has no more work")
            finally:
                self.claimed.release()

    def unclaim(self) -> None:
        self.timer = threading.Timer(IDLE_SECONDS, self.end_if_unclaimed)
        self.timer.daemon = True
        self.timer.start()
        self.claimed.release()


_cards: dict[str, _Card] = defaultdict(_Card)


def end_card_children() -> None:
    for card in list(_cards.values()):
        card.end_if_unclaimed()


class CardChildren:
    """One task's way to the children that this process keeps on the card that it claims."""

    def __init__(self, claim: CardClaim) -> None:
        self.claim = claim
        self.reused = False
        """Set whenever a case gets a child that has served before."""

    def _card(self) -> _Card:
        if not self.claim.held:
            card = _cards[self.claim.take()]
            card.claimed.acquire()
            self.claim.until_released.callback(card.unclaim)
            if card.timer:
                card.timer.cancel()
        return _cards[self.claim.held]

    def take(self) -> str:
        self._card()
        return self.claim.held

    def release(self) -> None:
        self.claim.release()

    def end_idle(self, reason: str) -> None:
        self._card().end_idle(reason)

    def make_room(self) -> None:
        """For a process that is not one of the kept ones."""
        if self.claim.device.exclusive(self.take()):
            self.end_idle("the card admits one process at a time")

    @contextlib.contextmanager
    def child(
        self,
        slot: Supervisor,
        identity: Hashable,
        start: Callable[[], Child[Any]],
        setup: CaseSetup,
        build: Call,
        name: str,
    ) -> Iterator[Child[Any]]:
        """A child that holds the service. Only one of an equal `identity` is used again."""
        card = self._card()
        kept = self._admitted(card, slot, identity, start, setup, name)
        kept.busy, kept.served = True, kept.served + 1
        self.reused |= kept.served > 1
        obstacle = "its task was interrupted"
        try:
            try:
                kept.child.allow(slot.setup_seconds)
                kept.child.send(build)
                kept.child.allow(slot.settings.timeout)
                yield kept.child
            except ChildError:
                obstacle = _tidied(kept)
                raise
            obstacle = _tidied(kept)
        finally:
            kept.busy = False
            if obstacle:
                card.end(kept, obstacle)

    def _admitted(
        self,
        card: _Card,
        slot: Supervisor,
        identity: Hashable,
        start: Callable[[], Child[Any]],
        setup: CaseSetup,
        name: str,
    ) -> _Kept:
        for kept in [k for k in reversed(card.kept) if k.identity == identity and not k.busy]:
            try:
                kept.child.serve(slot, name)
                obstacle = kept.process().admit(setup)
            except (ChildError, UnfinishedError) as error:
                obstacle = str(error)
            if not obstacle:
                card.kept.sort(key=lambda other: other is kept)
                return kept
            card.end(kept, obstacle)
        self.make_room()
        card.end_idle("other code needs its place", spared=_MOST - 1)
        card.kept.append(kept := _Kept(start(), identity))
        try:
            kept.process().admit(setup)
            open_context(kept.child, self.claim.device, self.claim.held)
        except BaseException:
            card.end(kept, "it could not start")
            raise
        return kept


def _tidied(kept: _Kept) -> str:
    """Why the child cannot serve another case, if it cannot."""
    try:
        return kept.child.unsound or kept.process().tidy()
    except ChildError as error:
        return str(error).partition("\n")[0]
