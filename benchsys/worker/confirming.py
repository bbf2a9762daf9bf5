"""Keeping what one case leaves in a card's long-lived child from being blamed on the next."""

import logging
from collections.abc import Callable
from typing import TypeVar

from benchsys.worker.slot import Slot

T = TypeVar("T")

_ATTEMPTS = 3  # a race may not show at once
_log = logging.getLogger(__name__)


def confirmed(slot: Slot, attempt: Callable[[], T], failure: Callable[[T], str]) -> tuple[T, str]:
    """What `attempt` finds. A failure counts only in a child that has served nothing else.

    `failure` gives its message, or nothing. One that was not confirmed is returned as a note.
    """
    if slot.card is None:
        return attempt(), ""
    slot.card.reused = False
    found = attempt()
    if not (slot.card.reused and (message := failure(found))):
        return found, ""
    _log.info("trying again in a fresh child: %s", first := message.partition("\n")[0])
    slot.card.end_idle("a failure is to be confirmed")
    for _ in range(_ATTEMPTS):
        if failure(found := attempt()):
            return found, ""
    return found, f"it failed once after other cases, and not in a fresh process: {first}"
