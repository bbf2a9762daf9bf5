"""Timing cases in alternation. Each round gives each of them a fresh process."""

import contextlib
import itertools
import logging
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from benchsys.devices.registry import accelerators
from benchsys.measure.control import Control
from benchsys.spec.metrics import CONTROL
from benchsys.spec.result import Failure, Status
from benchsys.worker.child import Child, ChildError
from benchsys.worker.phases import Phase
from benchsys.worker.schedules import Key, Schedule, Timed, Turns
from benchsys.worker.slot import Slot

if TYPE_CHECKING:
    from benchsys.worker.services import Timing

Starter = Callable[[], AbstractContextManager[Child["Timing"]]]

_MIN_TURNS = 3
_ONE_TURN_SECONDS = 2.0  # a turn this slow is a round by itself
_SPARE_ROUNDS = 3  # to make up for those that another process on the card spoils
_log = logging.getLogger(__name__)


def time_in_rounds(
    slot: Slot, starters: Mapping[Key, Starter], schedule: Schedule
) -> dict[Key, Timed]:
    timed = {key: Timed() for key in starters}

    def clock() -> float:
        """It stands still during imports, which must not cost a case its rounds."""
        return time.monotonic() - slot.phases.importing

    start, spoiled, layouts = clock(), 0, itertools.count()
    while spoiled <= _SPARE_ROUNDS and (seconds := schedule.next(timed, clock() - start)):
        alive = {key: starter for key, starter in starters.items() if not timed[key].failure}
        if (
            turns := _Round(slot, timed, schedule.paired).run(alive, seconds, next(layouts))
        ) is None:
            _log.info("a round is discarded: another process uses the card %s", slot.claim.card)
            spoiled += 1
        else:
            schedule.record(timed, turns)
    schedule.finish(timed)
    for own in timed.values() if spoiled else ():
        count = f"{spoiled} rounds" if spoiled > 1 else "1 round"
        card = accelerators()[slot.accelerator].noun
        own.notes.append(f"{count} discarded: another process was using the {card}")
    return timed


class _Round:
    def __init__(self, slot: Slot, timed: Mapping[Key, Timed], paired: bool) -> None:
        """If `paired`, two sides strictly alternate, with nothing in between."""
        self._slot, self._timed, self._paired = slot, timed, paired
        self._control = None if paired else Control()
        self._children: dict[Key, Child[Timing]] = {}

    def run(
        self, starters: Mapping[Key, Starter], seconds: float, layout: int
    ) -> dict[Key, Turns] | None:
        """Each survivor's turns, in the order of starting; None if the card was not ours alone."""
        if self._foreign_process():
            time.sleep(1)
            return None
        during = self._slot.phases.during
        with contextlib.ExitStack() as stack:
            paces: dict[str, float] = defaultdict(float)
            for key in random.sample(list(starters), len(starters)):
                with self._blaming(key):
                    child = stack.enter_context(starters[key]())
                    with during(Phase.PREPARING):
                        child.service.start(layout)
                    with during(Phase.MEASURING):
                        for metric, seconds_each in child.service.warm_up().items():
                            paces[metric] = max(paces[metric], seconds_each)
                    self._children[key] = child
            # Blocks of one shape: a side that chose more calls, or a warming one, would gain by it.
            for key, child in list(self._children.items()) if self._paired else ():
                with self._blaming(key):
                    child.service.pace(paces)
            with during(Phase.MEASURING):
                turns = self._take_turns(seconds)
            if self._foreign_process(ours=len(starters)):
                return None
            for key, child in list(self._children.items()):
                with self._blaming(key), during(Phase.CHECKING):
                    if message := child.service.verify():
                        raise ChildError(Failure(Status.WRONG, message, child.log))
        return {key: turns[key] for key in self._children}

    def _take_turns(self, seconds: float) -> dict[Key, Turns]:
        turns: dict[Key, Turns] = defaultdict(list)
        count, spent = 0, 0.0
        while self._children:
            self._slot.share()
            start = time.monotonic()
            control = {CONTROL: self._control.time()} if self._control else {}
            keys = list(self._children)
            for key in keys if self._paired else random.sample(keys, len(keys)):
                with self._blaming(key):
                    turns[key].append(self._children[key].timed.turn() | control)
            count += 1
            spent += (time.monotonic() - start) / max(len(self._children), 1)
            if spent >= (seconds if count >= _MIN_TURNS else _ONE_TURN_SECONDS):
                break
        return turns

    @contextlib.contextmanager
    def _blaming(self, key: Key) -> Iterator[None]:
        """One implementation's failure leaves the others running."""
        try:
            yield
        except ChildError as error:
            self._timed[key].failure = error.failure
            self._children.pop(key, None)

    def _foreign_process(self, ours: int = 0) -> bool:
        device = accelerators().get(self._slot.accelerator)
        return device is not None and device.state(self._slot.claim.card).processes > ours
