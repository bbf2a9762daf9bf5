"""Exclusive use of a card, which a task takes only while it has work for one."""

import contextlib
import logging
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from benchsys.devices.device import Accelerator, CardState
from benchsys.worker.claims import claims_folder
from benchsys.worker.locks import try_lock

Waiting = Callable[[], None]
"""Lets a moment pass. It may raise, to give up."""
Offer = Callable[[Waiting], AbstractContextManager[Sequence[str]]]
"""Gives the cards that a task may choose from, for as long as it uses one."""

_log = logging.getLogger(__name__)


def always(cards: Sequence[str]) -> Offer:
    return lambda waiting: contextlib.nullcontext(cards)


class CardClaim:
    """One among all benchsys processes on a machine."""

    def __init__(self, device: Accelerator, offer: Offer, waiting: Waiting) -> None:
        self.device, self._offer, self._waiting = device, offer, waiting
        self.held = ""
        """The card's id; empty while there is none."""
        self.until_released = contextlib.ExitStack()

    def take(self) -> str:
        if not self.held:
            cards = self.until_released.enter_context(self._offer(self._waiting))
            while not any(map(self._try, cards)):
                self._waiting()
            self._since = time.monotonic()
        return self.held

    def _try(self, card: str) -> bool:
        if (lock := try_lock(claims_folder() / f"gpu-{_file_name(card)}")) is not None:
            self.until_released.callback(os.close, lock)
            self.held = card
        return lock is not None

    def release(self) -> None:
        card, self.held = self.held, ""
        if card:
            _log.info("the card %s was held for %.3f s", card, time.monotonic() - self._since)
        self.until_released.close()

    def state(self) -> CardState:
        """Without the processes of benchsys: they are stopped unless their task holds the card."""
        state, ours = self.device.state(self.take()), 0
        for mark in claims_folder().glob(f"context-{_file_name(self.held)}-*"):
            if (lock := try_lock(mark)) is None:
                ours += not _has_died(mark.name.rpartition("-")[2])
            else:  # its process was killed
                os.close(lock)
                with contextlib.suppress(PermissionError):  # another user's, in a sticky folder
                    mark.unlink(missing_ok=True)
        return state._replace(processes=max(state.processes - ours, 0))


@contextlib.contextmanager
def own_context(card: str, pid: int) -> Iterator[None]:
    """Tells every benchsys command that one of the card's processes is a child of ours."""
    mark = claims_folder() / f"context-{_file_name(card)}-{uuid.uuid4().hex}-{pid}"
    lock = try_lock(mark)
    assert lock is not None
    try:
        yield
    finally:
        mark.unlink(missing_ok=True)
        os.close(lock)


def _has_died(pid: str) -> bool:
    """An idle child that is killed stays a zombie, and keeps its mark, until its next case."""
    try:
        return Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()[0] == b"Z"
    except OSError:  # it is in another container, or an earlier release's mark names no process
        return False


def _file_name(card: str) -> str:
    return card.replace("/", "_")
