"""Timing implementations in alternation. Each round gives each of them a fresh process."""

import contextlib
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from benchsys.measure.control import Control
from benchsys.measure.machine import gpu_processes
from benchsys.spec.metrics import CONTROL
from benchsys.spec.result import Result, Status
from benchsys.worker.child import Child, ChildError
from benchsys.worker.messages import Effort
from benchsys.worker.phases import Phase
from benchsys.worker.slot import Slot

Starter = Callable[[], AbstractContextManager[Child]]
"""Starts a child whose service has `start`, `warm_up`, `pace`, `turn` and `verify`."""

MIN_ROUNDS = 3
_ENOUGH_SECONDS = 60.0  # a point this slow stops after MIN_ROUNDS
_MIN_TURNS = 3
_ONE_TURN_SECONDS = 2.0  # a turn this slow is a round by itself
SPARE_ROUNDS = 3  # to make up for those that a foreign process on the GPU spoils


@dataclass
class Timings:
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    """By implementation and metric, one value per round."""
    failures: dict[str, ChildError] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def alternate(
    slot: Slot, starters: Mapping[str, Starter], baseline: str, effort: Effort
) -> Timings:
    timings = Timings({name: defaultdict(list) for name in starters})
    start, rounds, spoiled = time.monotonic(), 0, 0
    while rounds < effort.rounds and spoiled <= SPARE_ROUNDS:
        if rounds >= MIN_ROUNDS and time.monotonic() - start > _ENOUGH_SECONDS:
            break
        alive = {name: s for name, s in starters.items() if name not in timings.failures}
        turns = Round(slot, timings.failures).run(alive, effort.seconds)
        if turns is None:
            spoiled += 1
            continue
        rounds += 1
        for name, own in turns.items():
            for metric, value in _summary(own, turns.get(baseline) if name != baseline else None):
                timings.samples[name][metric].append(value)
    if spoiled:
        count = f"{spoiled} rounds" if spoiled > 1 else "1 round"
        timings.notes.append(f"{count} discarded: another process was using the GPU")
    for name, samples in timings.samples.items():
        kept = rounds >= min(MIN_ROUNDS, effort.rounds) and name not in timings.failures
        timings.samples[name] = {
            metric: values
            for metric, values in samples.items()
            if kept and not (metric.endswith("speedup") and baseline in timings.failures)
        }
    return timings


Turns = list[dict[str, float]]


def _summary(own: Turns, base: Turns | None) -> Iterator[tuple[str, float]]:
    """A round's medians. A speed-up pairs turns that were taken moments apart."""
    for metric in own[0]:
        yield metric, statistics.median(turn[metric] for turn in own)
        if base and metric in base[0] and metric != CONTROL:
            ratios = (b[metric] / turn[metric] for b, turn in zip(base, own, strict=True))
            yield metric.replace("seconds", "speedup"), statistics.median(ratios)


class Round:
    def __init__(self, slot: Slot, failures: dict[str, ChildError], duel: bool = False) -> None:
        """In a `duel`, two sides strictly alternate, with nothing in between."""
        self._slot, self._failures, self._duel = slot, failures, duel
        self._control = None if duel else Control()
        self._children: dict[str, Child] = {}

    def run(self, starters: Mapping[str, Starter], seconds: float) -> dict[str, Turns] | None:
        """Each survivor's turns, in the order of starting; None if the GPU was not ours alone."""
        if self._foreign_process():
            time.sleep(1)
            return None
        during = self._slot.phases.during
        with contextlib.ExitStack() as stack:
            paces: dict[str, float] = defaultdict(float)
            for name in random.sample(list(starters), len(starters)):
                with self._blaming(name):
                    child = stack.enter_context(starters[name]())
                    with during(Phase.PREPARING):
                        child.call("start")
                    with during(Phase.MEASURING):
                        for metric, seconds_each in child.call("warm_up").items():
                            paces[metric] = max(paces[metric], seconds_each)
                    self._children[name] = child
            # Blocks of one shape: a side that chose more calls, or a warming one, would gain by it.
            for name, child in list(self._children.items()) if self._duel else ():
                with self._blaming(name):
                    child.call("pace", paces)
            with during(Phase.MEASURING):
                turns = self._take_turns(seconds)
            if self._foreign_process(ours=len(starters)):
                return None
            for name, child in list(self._children.items()):
                with self._blaming(name), during(Phase.CHECKING):
                    if message := child.call("verify"):
                        raise ChildError(Status.WRONG, message, child.log)
        return {name: turns[name] for name in self._children}

    def _take_turns(self, seconds: float) -> dict[str, Turns]:
        turns: dict[str, Turns] = defaultdict(list)
        count, spent = 0, 0.0
        while self._children:
            self._slot.share()
            start = time.monotonic()
            control = {CONTROL: self._control.time()} if self._control else {}
            names = list(self._children)
            for name in names if self._duel else random.sample(names, len(names)):
                with self._blaming(name):
                    times = self._children[name].call("turn", timed=True)
                    turns[name].append(times | control)
            count += 1
            spent += (time.monotonic() - start) / max(len(self._children), 1)
            if spent >= (seconds if count >= _MIN_TURNS else _ONE_TURN_SECONDS):
                break
        return turns

    @contextlib.contextmanager
    def _blaming(self, name: str) -> Iterator[None]:
        """One implementation's failure leaves the others running."""
        try:
            yield
        except ChildError as error:
            self._failures[name] = error
            self._children.pop(name, None)

    def _foreign_process(self, ours: int = 0) -> bool:
        gpu = self._slot.claim.gpu
        return gpu is not None and gpu_processes(gpu) > ours


def with_timings(result: Result, timings: Timings, name: str = "") -> Result:
    """`name` is what the result was timed as, if not its implementation's."""
    name = name or result.case.impl
    if failure := timings.failures.get(name):
        return replace(result, status=failure.status, message=failure.message, log=failure.log)
    if name not in timings.samples:
        return result
    return replace(result, samples=timings.samples[name], notes=(*result.notes, *timings.notes))
