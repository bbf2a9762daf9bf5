"""Evaluating a model's implementations on one shard of its data, and timing them."""

import functools
import math
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from benchsys.spec.case import Case
from benchsys.spec.model import REFERENCE
from benchsys.spec.result import Status
from benchsys.spec.tally import Tally
from benchsys.worker.child import Child, ChildError
from benchsys.worker.messages import Effort
from benchsys.worker.phases import Phase
from benchsys.worker.rounds import MIN_ROUNDS, Timings, alternate
from benchsys.worker.slot import SETUP_SECONDS, Slot

SAMPLES_PER_SHARD = 10_000
"""Unless a job or a run says otherwise, data is split among the workers from this size on."""
_SLICE_SECONDS = 0.5


@dataclass(frozen=True)
class Shard:
    cases: tuple[Case, ...]
    index: int = 0
    count: int | None = None
    """None asks the worker to decide, once it knows the size of the data."""
    slots: int = 1
    """How many shards could run at once."""


Evaluated = dict[str, Tally | ChildError]
"""By implementation. The reference is always there."""


def evaluate_shard(slot: Slot, shard: Shard) -> Evaluated | int:
    """An int is the number of shards to split into instead."""
    variants = [case for case in shard.cases if case.impl != REFERENCE]
    with slot.folder() as folder:
        try:
            with _child(
                slot, "Evaluator", replace(shard.cases[0], impl=REFERENCE), folder
            ) as child:
                samples, batches, declared = child.call("open")
                automatic = min(shard.slots, math.ceil(samples / SAMPLES_PER_SHARD))
                count = min(declared or automatic, batches or math.inf)
                if shard.count is None and count > 1:
                    return int(count)
                reference = _evaluate(slot, child, shard, record=bool(variants))
        except ChildError as error:
            return {REFERENCE: error}
        found: Evaluated = {REFERENCE: reference}
        for case in variants:
            try:
                with _child(slot, "Evaluator", case, folder) as child:
                    child.call("open")
                    found[case.impl] = _evaluate(slot, child, shard, record=False)
            except ChildError as error:
                found[case.impl] = error
        return found


def _evaluate(slot: Slot, child: Child, shard: Shard, record: bool) -> Tally:
    with slot.phases.during(Phase.PREPARING):
        child.call("start", shard.index, shard.count or 1, record)
    with slot.phases.during(Phase.CHECKING):
        while (outcome := child.call("advance", _SLICE_SECONDS, timed=True)) is None:
            slot.share()
    if isinstance(outcome, str):
        raise ChildError(Status.WRONG, outcome, child.log)
    tally: Tally = outcome
    return tally


def time_models(slot: Slot, cases: tuple[Case, ...]) -> Timings:
    """A model's processes are slow to start and steadier than a kernel's, so it gets fewer."""
    assert slot.settings.effort is not None
    effort = Effort(
        max(MIN_ROUNDS, slot.settings.effort.rounds // 2), 4 * slot.settings.effort.seconds
    )
    with slot.folder() as folder:
        try:
            save_batches(slot, cases[0], folder)
        except ChildError as error:
            return Timings(failures={case.impl: error for case in cases})
        starters = {c.impl: functools.partial(_child, slot, "Timing", c, folder) for c in cases}
        return alternate(slot, starters, cases[0].baseline, effort)


def save_batches(slot: Slot, case: Case, folder: Path) -> None:
    with _child(slot, "Evaluator", case, folder) as child:
        child.allow(max(slot.settings.timeout, SETUP_SECONDS))
        child.call("open")
        child.call("save_batches")


def _child(slot: Slot, service: str, case: Case, folder: Path) -> AbstractContextManager[Child]:
    return slot.case_child(f"model_services:{service}", case, folder)
