"""`--changed`: which cases use nothing that differs between the two sides."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchsys.kinds.kind import Split
from benchsys.kinds.registry import KINDS
from benchsys.pipeline.on_worker import PointTask
from benchsys.pipeline.pairing import Match
from benchsys.pipeline.point import first_work
from benchsys.pipeline.runner import AbandonedError, Runner, Steps
from benchsys.pipeline.sides import Side
from benchsys.pipeline.watched_run import Watched, watch_point
from benchsys.spec.case import Case
from benchsys.spec.comparison import BASE, HEAD
from benchsys.worker.messages import Progress

_log = logging.getLogger(__name__)


def affected(
    runner: Runner, base: Side, head: Side, chosen: Sequence[Match], problems: list[str]
) -> list[Match]:
    """Those of the matches that must be measured, in their order."""
    kept = set()
    for done, (position, reason) in enumerate(_reasons(runner, base, head, chosen, problems), 1):
        label = chosen[position].case.label
        if reason:
            kept.add(position)
            _log.info("%s is measured: %s", label, reason)
        else:
            _log.info("%s is skipped: nothing that it uses differs", label)
        runner.observer.progress(Progress(f"watched {done:,}", done, len(chosen)))
    return [match for position, match in enumerate(chosen) if position in kept]


def _reasons(
    runner: Runner, base: Side, head: Side, chosen: Sequence[Match], problems: list[str]
) -> Iterator[tuple[int, str]]:
    """By position, why a match must be measured; empty if it need not be."""
    workspaces = replace(head.workspace, watched=True), base.workspace

    def watched(own: dict[int, Match]) -> Steps[list[Watched]]:
        task = PointTask(tuple(match.case for match in own.values()))
        hardware = next(iter(own.values())).hardware_class
        work = replace(first_work(runner, hardware, task, workspaces), function=watch_point)
        done = yield [work]
        if isinstance(split := done[0].value, Split):
            done = yield [replace(work, item=part) for part in work.item.shards(split)]
        return [part.value for part in done]

    def steps(own: dict[int, Match]) -> Steps[list[tuple[int, str]]]:
        try:
            shards = yield from watched(own)
        except AbandonedError as error:
            return [(position, f"it could not be watched: {error.reason}") for position in own]
        problems.extend(f"--changed cannot watch cases: {s.problem}" for s in shards if s.problem)
        if not (found := next((shard for shard in shards if shard.reason), None)):
            return [(position, _failure(match.case, shards)) for position, match in own.items()]
        if found.common or len(own) == 1:
            return [(position, found.reason) for position in own]
        reasons = []
        for position, match in own.items():  # each with the oracle or the reference that it needs
            reasons += yield from steps({position: match})
        return reasons

    points: dict[tuple[str, str], dict[int, Match]] = defaultdict(dict)
    for position, match in enumerate(chosen):
        if (reason := _evident(base, head, match)) or base.workspace == head.workspace:
            yield position, reason
        else:
            points[match.hardware, match.case.point][position] = match
    yield from runner.run(map(steps, points.values()))


def _evident(base: Side, head: Side, match: Match) -> str:
    """A reason that needs no run."""
    if base.revision.python != head.revision.python:
        return "the two sides have different interpreters"
    if base.settings != head.settings:
        return "the two sides have different settings"
    if match.base is None or match.head is None:
        return f"the {BASE if match.base is None else HEAD} does not have it"
    if not (isinstance(match.base, Case) and isinstance(match.head, Case)):
        return "it is skipped or does not load on one side at least"
    return "the two sides declare it differently" if match.base != match.head else ""


def _failure(case: Case, shards: Sequence[Watched]) -> str:
    """A case that fails may have stopped short of what differs."""
    result = KINDS[case.kind].judge(case, [shard.evidence for shard in shards], timed=True)
    sound = result.status.timed and not result.finding
    return "" if sound else f"its status on the head is {result.status}"
