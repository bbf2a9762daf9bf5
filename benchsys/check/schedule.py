"""Ordering a tape's steps so that the independent turns of a loop come side by side."""

from dataclasses import dataclass, field

from benchsys.check.operators import facts
from benchsys.check.tape import Step, Tape

_WINDOW = 1 << 17  # steps overtake only this many elements of results, which bounds the memory


@dataclass
class Level:
    steps: list[Step] = field(default_factory=list)
    """None of them depends on another."""
    finished: list[int] = field(default_factory=list)
    """The storages that nothing needs afterwards."""


def writes(step: Step) -> bool:
    return step.call is not None and facts(step.call.func).mutable


def levels_of(tape: Tape) -> list[Level]:
    """Each step comes as early as the reads and writes of its storages allow."""
    levels: list[Level] = []
    written, used = [-1] * len(tape.slots), [-1] * len(tape.slots)
    first = elements = 0
    for step in tape.steps:
        if elements > _WINDOW:
            first, elements = len(levels), 0
        level = first
        for view in step.operands:
            level = max(level, written[view.slot] + 1)
        for view in step.results:
            level = max(level, used[view.slot] + 1)
            elements += tape.slots[view.slot][0] if used[view.slot] < 0 else 0
        for view in step.operands:
            used[view.slot] = max(used[view.slot], level)
        for view in step.results:
            written[view.slot] = used[view.slot] = level
        if level == len(levels):
            levels.append(Level())
        levels[level].steps.append(step)
    wanted = {view.slot for view in tape.results.values()}
    for slot, level in enumerate(used):
        if level >= 0 and slot not in wanted:
            levels[level].finished.append(slot)
    return levels


def peak_elements(tape: Tape, levels: list[Level]) -> int:
    """The most that the steps' results hold at one time, in one run."""
    held: dict[int, int] = {}
    total = peak = 0
    for level in levels:
        for step in level.steps:
            for view in step.results:
                if view.slot not in held:
                    held[view.slot] = tape.slots[view.slot][0]
                    total += held[view.slot]
        peak = max(peak, total)
        total -= sum(held.get(slot, 0) for slot in level.finished)
    return peak
