"""Two revisions on one slot: each is checked, then both are timed in paired rounds."""

import functools
import statistics
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from benchsys.spec.case import Case
from benchsys.spec.comparison import BASE, HEAD
from benchsys.spec.result import Result
from benchsys.worker import kernels, models
from benchsys.worker.child import ChildError
from benchsys.worker.rounds import SPARE_ROUNDS, Round, Starter, Timings, with_timings
from benchsys.worker.slot import Slot

_ROUND_SECONDS = {"kernel": 0.07, "model": 0.3}  # for each side; a model's process costs more


class StoppingRule(Protocol):
    def more_rounds(self, ratios: Mapping[str, list[float]], seconds: float) -> int:
        """How many to add to those so far, which took this long."""


@dataclass(frozen=True)
class Pair:
    """The same case on both sides. Without a base, or without a rule, it is only checked."""

    base: Case | None
    head: Case
    rule: StoppingRule | None = None


@dataclass
class Rounds:
    ratios: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """By metric, the head's time over the base's in each round."""
    timings: Timings = field(default_factory=Timings)
    """By side."""

    def into(self, result: Result, side: str) -> Result:
        return with_timings(result, self.timings, side)


Fought = tuple[Result | None, Result, dict[str, list[float]]]
"""The base's result, the head's, and the ratios."""


def duel_kernels(slot: Slot, pairs: tuple[Pair, ...]) -> list[Fought]:
    """The pairs belong to one point."""
    rival = slot.rival
    assert rival is not None
    with rival.folder() as base_folder, slot.folder() as head_folder:
        heads = kernels.check(slot, [pair.head for pair in pairs], head_folder)
        bases = list({pair.base.impl: pair.base for pair in pairs if pair.base}.values())
        if (
            bases
            and rival.server is slot.server
            and kernels.shares_oracle(rival, bases[0], head_folder)
        ):
            base_folder = head_folder
        checked = kernels.check(rival, bases, base_folder) if bases else []
        by_impl = {result.case.impl: result for result in checked}
        fought: list[Fought] = []
        for pair, head in zip(pairs, heads, strict=True):
            base, rounds = by_impl[pair.base.impl] if pair.base else None, Rounds()
            if base and pair.rule and base.status.timed and head.status.timed:
                rounds = _paired(slot, pair, base_folder, head_folder)
                base, head = rounds.into(base, BASE), rounds.into(head, HEAD)
            fought.append((base, head, dict(rounds.ratios)))
        return fought


def duel_models(slot: Slot, pair: Pair) -> tuple[Rounds, dict[str, int]]:
    """Timing alone, since evaluations are spread over the workers; and a batch's peak memory."""
    assert slot.rival is not None and pair.base is not None
    with slot.rival.folder() as base_folder, slot.folder() as head_folder:
        sides = {BASE: (slot.rival, pair.base, base_folder), HEAD: (slot, pair.head, head_folder)}
        peaks = {}
        for side, (own, case, folder) in sides.items():
            try:
                models.save_batches(own, case, folder)
                with _starter(own, case, folder)() as child:
                    peaks[side] = child.call("peak_bytes")
            except ChildError as error:
                return Rounds(timings=Timings(failures={side: error})), {}
        return _paired(slot, pair, base_folder, head_folder), peaks


def _starter(slot: Slot, case: Case, folder: Path) -> Starter:
    return functools.partial(slot.case_child, f"{case.kind}_services:Timing", case, folder)


def _paired(slot: Slot, pair: Pair, base_folder: Path, head_folder: Path) -> Rounds:
    assert slot.rival is not None and pair.base is not None and pair.rule is not None
    starters = {
        BASE: _starter(slot.rival, pair.base, base_folder),
        HEAD: _starter(slot, pair.head, head_folder),
    }
    rounds = Rounds(timings=Timings({side: defaultdict(list) for side in starters}))
    timings, start, spoiled = rounds.timings, time.monotonic(), 0
    wanted, looked = pair.rule.more_rounds({}, 0.0), False
    while wanted and spoiled <= SPARE_ROUNDS:
        one = Round(slot, timings.failures, duel=True)
        # A case that the first look left open is noisy: longer rounds lose less to starting.
        turns = one.run(starters, _ROUND_SECONDS[pair.head.kind] * (2 if looked else 1))
        if timings.failures:
            return Rounds(timings=Timings(failures=timings.failures))
        if turns is None:
            spoiled += 1
            continue
        for metric in turns[HEAD][0].keys() & turns[BASE][0].keys():
            times = {side: [turn[metric] for turn in turns[side]] for side in starters}
            rounds.ratios[metric].append(_ratio(times, first=next(iter(turns))))
            for side in starters:
                timings.samples[side][metric].append(statistics.median(times[side]))
        looked |= wanted == 1
        wanted = wanted - 1 or pair.rule.more_rounds(rounds.ratios, time.monotonic() - start)
    notes = ["another process kept using the GPU"] if spoiled > SPARE_ROUNDS else []
    samples = {side: dict(own) for side, own in timings.samples.items()}
    return replace(rounds, timings=Timings(samples, notes=notes))


def _ratio(times: Mapping[str, list[float]], first: str) -> float:
    """The median over every two neighbouring turns, whichever came first: a trend cancels."""
    base, head = times[BASE], times[HEAD]
    across = (
        zip(base[1:], head, strict=False) if first == BASE else zip(base, head[1:], strict=False)
    )
    return statistics.median(h / b for b, h in (*zip(base, head, strict=True), *across))
