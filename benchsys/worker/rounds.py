"""Timing cases in alternation. Each round gives each of them a fresh process or fresh tensors."""

import contextlib
import functools
import itertools
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from benchsys.measure.control import Control
from benchsys.spec.metrics import CONTROL
from benchsys.spec.result import Failure, Status
from benchsys.worker.child import Child, ChildError
from benchsys.worker.confirming import confirmed
from benchsys.worker.disturbances import Disturbances
from benchsys.worker.phases import Phase
from benchsys.worker.schedules import Key, Schedule, Timed, Turns
from benchsys.worker.slot import Slot

if TYPE_CHECKING:
    from benchsys.worker.services import Timing

_MIN_TURNS = 3
_ONE_TURN_SECONDS = 2.0  # a turn this slow is a round by itself
_TURNS_PER_CONTROL = 16  # on a card, which stands idle while the control workload runs


class Starter(Protocol):
    def __call__(self, *, fresh: bool) -> AbstractContextManager[Child["Timing"]]: ...


@dataclass
class _Outcome:
    turns: dict[Key, Turns] = field(default_factory=dict)
    """Those of the survivors, in the order of starting."""
    failures: dict[Key, Failure] = field(default_factory=dict)

    def message(self) -> str:
        return next((failure.message for failure in self.failures.values()), "")


def time_in_rounds(
    slot: Slot, starters: Mapping[Key, Starter], schedule: Schedule
) -> dict[Key, Timed]:
    timed = {key: Timed() for key in starters}
    disturbances = Disturbances(slot.card, schedule.paired)

    def clock() -> float:
        """It stands still during imports, which must not cost a case its rounds."""
        return time.monotonic() - slot.phases.importing

    start, layouts = clock(), itertools.count()
    while not disturbances.hopeless and (seconds := schedule.next(timed, clock() - start)):
        if not disturbances.begin_round():
            continue
        keys = [key for key in random.sample([*starters], len(starters)) if not timed[key].failure]
        turns, layout = dict[Key, Turns](), next(layouts)
        # A card's child holds one implementation at a time, so that its switches reach no other.
        for group in [[key] for key in keys] if slot.card and not schedule.paired else [keys]:
            own = {key: functools.partial(starters[key], fresh=schedule.fresh) for key in group}
            attempt = _Round(slot, own, schedule.paired, disturbances)
            found, note = confirmed(
                slot, functools.partial(attempt.run, seconds, layout), _Outcome.message
            )
            turns |= found.turns
            for key in group:
                timed[key].failure = found.failures.get(key)
                timed[key].notes += [note] if note and note not in timed[key].notes else []
        if disturbances.round_counts():
            schedule.record(timed, turns)
    schedule.finish(timed)
    for case in timed.values():
        case.notes += disturbances.notes()
    return timed


class _Round:
    def __init__(
        self,
        slot: Slot,
        starters: Mapping[Key, "functools.partial[AbstractContextManager[Child[Timing]]]"],
        paired: bool,
        disturbances: Disturbances,
    ) -> None:
        """If `paired`, two sides strictly alternate, with nothing in between."""
        self._slot, self._starters, self._paired = slot, starters, paired
        self._disturbances, self._control = disturbances, None if paired else Control()

    def run(self, seconds: float, layout: int) -> _Outcome:
        self._children: dict[Key, Child[Timing]] = {}
        self._failures: dict[Key, Failure] = {}
        during = self._slot.phases.during
        with contextlib.ExitStack() as stack:
            paces: dict[str, float] = defaultdict(float)
            for key, starter in self._starters.items():
                with self._blaming(key):
                    child = stack.enter_context(starter())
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
            with during(Phase.MEASURING), self._disturbances.quota.watching():
                turns = self._take_turns(seconds)
            self._disturbances.look()
            for key, child in list(self._children.items()):
                with self._blaming(key), during(Phase.CHECKING):
                    if message := child.service.verify():
                        raise ChildError(Failure(Status.WRONG, message, child.log))
        return _Outcome({key: turns[key] for key in self._children}, self._failures)

    def _take_turns(self, seconds: float) -> dict[Key, Turns]:
        turns: dict[Key, Turns] = defaultdict(list)
        count, spent, control = 0, 0.0, dict[str, float]()
        while self._children:
            self._slot.share()
            start = time.monotonic()
            if self._control and not (self._slot.card and count % _TURNS_PER_CONTROL):
                control = {CONTROL: self._control.time()}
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
            self._failures[key] = error.failure
            self._children.pop(key, None)
