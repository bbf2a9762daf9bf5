"""Watching a point's rounds for other users of its card, and for throttling."""

import logging
import time

from benchsys.devices.device import CardState
from benchsys.worker.card_children import CardChildren
from benchsys.worker.throttling import Throttling

_SPARE_ROUNDS = 3  # for each of the two causes
_log = logging.getLogger(__name__)


class Disturbances:
    """Without a card or a CPU quota there are none."""

    def __init__(self, card: CardChildren | None, paired: bool) -> None:
        self._card, self._noun = card, card.claim.device.noun if card else ""
        self._exclusive = bool(card and paired and card.claim.device.exclusive(card.take()))
        self._shared = self._repeated = 0
        self._seen: list[CardState] = []
        self._marked: list[CardState] = []
        self.quota = Throttling()

    @property
    def hopeless(self) -> bool:
        return self._exclusive or self._shared > _SPARE_ROUNDS

    def begin_round(self) -> bool:
        """Whether the card is free."""
        self._seen = []
        self.look()
        if free := not any(state.processes for state in self._seen):
            self._seen = []  # the clocks of an idle card say nothing
        else:
            self.round_counts()
            time.sleep(1)
        return free

    def look(self) -> None:
        if self._card:
            self._card.take()
            self._seen.append(self._card.claim.state())

    def round_counts(self) -> bool:
        if not self.quota.round_counts():
            return False
        if any(state.processes for state in self._seen):
            _log.info("a round is discarded: another process uses the card")
            self._shared += 1
            return False
        if throttled := next((state for state in self._seen if state.throttled), None):
            if self._repeated < _SPARE_ROUNDS:
                _log.info("a round is repeated: the card is throttled (%s)", throttled.throttled)
                self._repeated += 1
                return False
            self._marked.append(throttled)
        return True

    def notes(self) -> list[str]:
        noun, notes = self._noun, self.quota.notes()
        if self._marked:
            worst = min(self._marked, key=lambda state: state.megahertz)
            clock = f", to {worst.megahertz} MHz" if worst.megahertz else ""
            count = _rounds(len(self._marked))
            notes.append(f"the {noun} was throttled in {count}{clock}: {worst.throttled}")
        if self._shared:
            notes.append(f"{_rounds(self._shared)} discarded: another process was using the {noun}")
        if self._exclusive:
            notes.append(f"the {noun} admits one process at a time, and a comparison needs two")
        return notes


def _rounds(count: int) -> str:
    return f"{count} rounds" if count > 1 else "1 round"
