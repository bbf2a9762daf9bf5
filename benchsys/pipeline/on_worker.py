"""A point's work on one slot: each side is checked, and what is right enough is timed."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchsys.kinds.kind import CheckOptions, JobKind, Split
from benchsys.kinds.registry import KINDS, in_rounds, noise_in_rounds, spec_of
from benchsys.pipeline import compiling, profiling
from benchsys.pipeline.compile_budget import Allowance
from benchsys.spec.case import Case
from benchsys.spec.comparison import BASE, HEAD
from benchsys.spec.metrics import Direction
from benchsys.spec.result import Result
from benchsys.worker.child import ChildError
from benchsys.worker.rounds import time_in_rounds
from benchsys.worker.schedules import (
    Effort,
    FixedRounds,
    Key,
    PairedRounds,
    RoundsRule,
    Schedule,
    Timed,
)
from benchsys.worker.slot import Slot

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PointTask:
    head: tuple[Case, ...]
    base: tuple[Case, ...] = ()
    options: CheckOptions = field(default_factory=CheckOptions)
    effort: Effort | None = None
    """For timing the head's cases side by side, as a sweep does."""
    rules: Mapping[str, RoundsRule] = field(default_factory=dict)
    """By implementation, for timing its base against its head, as a comparison does."""
    compile_times: Mapping[str, Allowance | bool] = field(default_factory=dict)
    """By implementation, whether to time its compilation, if it has any."""
    explains: bool = False
    """Whether both sides of a comparison are profiled where the head is slower."""
    profile_seconds: float = 0.0
    """For profiling the head's one case, or its second against its first, whatever their times."""

    @property
    def kind(self) -> JobKind[Any]:
        return KINDS[self.head[0].kind]

    @property
    def sides(self) -> dict[str, tuple[Case, ...]]:
        return {HEAD: self.head, BASE: self.base} if self.base else {HEAD: self.head}

    def shards(self, split: Split) -> Iterator["PointTask"]:
        for shard in range(split.shards):
            yield replace(self, options=replace(self.options, shard=shard, shards=split.shards))

    def groups(
        self, results: Mapping[Key, Result], fresh: bool = True
    ) -> Iterator[tuple[dict[Key, Case], Schedule]]:
        """Which of the checked cases are timed together, and how, if rounds are `fresh` or not."""
        kind = self.kind
        sound = {k: r.case for k, r in results.items() if r.status.timed and r.case.choices is None}
        if self.effort and sound and (effort := kind.effort([*sound.values()], self.effort)):
            yield sound, FixedRounds(effort, (HEAD, self.head[0].baseline), kind.metrics)
        for impl, rule in self.rules.items():
            pair = {key: sound[key] for key in ((BASE, impl), (HEAD, impl)) if key in sound}
            if len(pair) == 2:
                own = rule.allowing(noise_in_rounds(results[BASE, impl]))
                unjudged = {n for n, s in in_rounds(results[HEAD, impl]).items() if not s.watched}
                yield pair, PairedRounds(own, impl, kind.paired_seconds, fresh, unjudged)


@dataclass(frozen=True)
class Checked:
    evidence: dict[str, Mapping[str, Any]]
    """By side and implementation."""
    timed: dict[Key, Timed] | None
    """None if the coordinator must judge the evidence first."""


def check_point(slot: Slot, task: PointTask) -> Checked | Split:
    _log.info("checking %s", ", ".join(case.label for case in task.head))
    kind, options, evidence = task.kind, task.options, dict[str, Mapping[str, Any]]()
    with _places(slot, task) as places:
        for side, cases in task.sides.items():
            own, folder = places[side]
            same_torch = own.settings.workspace.python == slot.settings.workspace.python
            if side == BASE and same_torch and kind.shares_folder(own, cases[0], places[HEAD][1]):
                places[side] = own, (folder := places[HEAD][1])
            found = kind.check(own, cases, folder, options)
            if isinstance(found, Split):
                return found
            evidence[side] = found
            options = replace(options, shards=options.shards or 1)  # both sides split alike
        results = {(side, impl): e for side, own in evidence.items() for impl, e in own.items()}
        judged = not task.options.shards and all(isinstance(e, Result) for e in results.values())
        return Checked(evidence, _time(task, results, places) if judged else None)


Evidence = dict[str, Sequence[Mapping[str, Any]]]
"""By side, shard and implementation."""


def join_point(slot: Slot, item: tuple[PointTask, Evidence]) -> Evidence:
    task, evidence = item
    with _places(slot, task) as places:
        return {
            side: task.kind.join(own, task.sides[side], folder, evidence[side])
            for side, (own, folder) in places.items()
        }


def time_point(slot: Slot, item: tuple[PointTask, Mapping[Key, Result]]) -> dict[Key, Timed]:
    with _places(slot, item[0]) as places:
        return _time(*item, places)


@contextlib.contextmanager
def _places(slot: Slot, task: PointTask) -> Iterator[dict[str, tuple[Slot, Path]]]:
    """By side, the slot with its code, and a scratch folder."""
    slots = {HEAD: slot, BASE: slot.base or slot}
    with contextlib.ExitStack() as stack:
        yield {
            side: (slots[side], stack.enter_context(slots[side].folder())) for side in task.sides
        }


def _time(
    task: PointTask, results: Mapping[Key, Result], places: Mapping[str, tuple[Slot, Path]]
) -> dict[Key, Timed]:
    kind, timed = task.kind, dict[Key, Timed]()
    for cases, schedule in task.groups(results, fresh=not places[HEAD][0].keeps_children):
        _log.info("timing %s", ", ".join(dict.fromkeys(case.label for case in cases.values())))
        subjects, before = {}, {}
        for key, case in cases.items():
            slot, folder = places[key[0]]
            try:
                before[key] = kind.before_rounds(slot, case, folder, schedule.paired)
                subjects[key] = compiling.Subject(slot, kind.timing, case, folder)
            except ChildError as error:
                timed[key] = Timed(failure=error.failure)
        if len(subjects) <= schedule.paired:
            continue
        starters = {key: subject.for_round for key, subject in subjects.items()}
        start = time.monotonic()
        found = time_in_rounds(places[HEAD][0], starters, schedule)
        took = time.monotonic() - start
        for impl in dict.fromkeys(impl for _, impl in subjects):
            sides = [key for key in subjects if key[1] == impl]
            if not any(found[key].failure for key in sides):
                compiling.measure([subjects[k] for k in sides], bool(task.compile_times.get(impl)))
        for key, own in found.items():
            timed[key] = replace(own, metrics=before[key], compilation=subjects[key].found)
        if not any(timed[key].failure for key in cases):
            _profile(task, [profiling.Side(subjects[k], results[k], timed[k]) for k in cases], took)
    return timed


def _profile(task: PointTask, sides: Sequence[profiling.Side], rounds_took: float) -> None:
    """Leaves the explanations with the last side."""
    head = sides[-1]
    if task.profile_seconds:
        metrics = [m for m in head.timed.samples if all(m in s.timed.samples for s in sides)]
    elif task.explains:
        rule = task.rules[head.result.case.impl].allowing(noise_in_rounds(sides[0].result))
        metrics = rule.grew(head.timed.ratios)
    else:
        return
    specs = {metric: spec_of(head.result, metric) for metric in metrics}
    times = [m for m, s in specs.items() if s and s.unit == "s" and s.direction is Direction.LOWER]
    budget = task.profile_seconds or profiling.SHARE * rounds_took
    head.timed.explanations = profiling.explain(sides, times, budget, rounds_took)


def write_script(slot: Slot, item: tuple[Result, Path]) -> str:
    """Returns what prevented it, if anything."""
    try:
        KINDS[item[0].case.kind].write_script(slot, *item)
    except ChildError as error:
        return str(error)
    return ""
