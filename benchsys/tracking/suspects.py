"""Whether a comparison shows a given change."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto

from benchsys.kinds.registry import declared_spec, spec_of
from benchsys.spec.alert import Change, Extent
from benchsys.spec.case import Case
from benchsys.spec.comparison import Row, Verdict
from benchsys.spec.culprit import Suspect
from benchsys.spec.metrics import COLD, WARM, Aggregation, Direction, MetricSpec
from benchsys.spec.result import Cause, Result, Status
from benchsys.stats.ratios import estimate
from benchsys.tracking.related import FEWEST
from benchsys.tracking.remeasuring import Key, Question, Remeasurer

_SURE = 0.25  # of a slowdown, on a log scale: an estimate this near either end decides
_RESOLVED = 1.5  # thresholds, from which paired rounds find a change in one case alone
_WITH_TIMING = Aggregation.ROUNDS, Aggregation.BEFORE_ROUNDS, Aggregation.COMPILATION


class Answer(Enum):
    PRESENT = auto()
    ABSENT = auto()
    UNCLEAR = auto()
    """It was measured, and is too near the line to call."""
    UNKNOWN = auto()
    """It could not be measured."""
    OLDER = auto()
    """The failure is there on both sides."""


def suspect_of(remeasurer: Remeasurer, change: Change) -> Suspect:
    case, hardware = change.benchmark.case, change.benchmark.hardware
    failure = (change.status, change.cause) if change.kind == "status" else None
    key, timed = remeasurer.key(case, hardware), takes_timing(case, change.metric)
    slight = change.severity[1] < _RESOLVED * remeasurer.project.settings.threshold
    shared = change.extent is Extent.RELATED and slight
    return Suspect(key, case.label, change.metric, change.effect, failure, timed, shared)


def takes_timing(case: Case, metric: str | None) -> bool:
    """Whether a comparison that only checks the case would leave the metric out."""
    return metric is not None and declared_spec(case, metric).aggregation in _WITH_TIMING


def questions(suspects: Sequence[Suspect], halfway: bool) -> dict[Key, Question]:
    """Bisection asks on which side of `halfway` a commit is, which takes few rounds.

    A benchmark that is suspected twice is asked once: for its times, if either is about one.
    """
    asked, compiled = [], {suspect.key for suspect in suspects if suspect.metric in (COLD, WARM)}
    for suspect in suspects:
        size = (
            abs(math.log(suspect.effect)) if (suspect.effect or 0) > 0 and suspect.effect else 9.0
        )
        half = min(size, 1.0) / (-2 if 0 < (suspect.effect or 0) < 1 else 2)
        alone = suspect.timed and not suspect.shared  # a pool has the precision without more rounds
        threshold = abs(math.expm1(half)) if alone and halfway else None
        question = Question(size, suspect.timed, threshold, suspect.key in compiled)
        asked.append((question, suspect.key))
    return {key: question for question, key in sorted(asked, key=lambda pair: pair[0].timed)}


def answers(
    suspects: Sequence[Suspect], rows: Mapping[Key, list[Row]], halfway: bool
) -> dict[Suspect, tuple[Answer, Row | None]]:
    """Those that share a small change in one metric are judged together."""
    found = {s: _answer(s, rows.get(s.key, []), halfway) for s in suspects}
    for metric in {suspect.metric for suspect in suspects if suspect.shared}:
        own = {s: found[s][1] for s in suspects if s.shared and s.metric == metric}
        measured = {s: row for s, row in own.items() if row and row.metric == metric and row.ratio}
        found |= {s: (Answer.UNKNOWN, row) for s, row in own.items()} | _pooled(measured, halfway)
    return found


def _pooled(rows: dict[Suspect, Row], halfway: bool) -> dict[Suspect, tuple[Answer, Row | None]]:
    if len(rows) < FEWEST:
        return {}
    whole = estimate([row.ratio or 1 for row in rows.values()])
    low, high = whole.interval or (whole.value, whole.value)
    expected = math.log(estimate([suspect.effect or 1 for suspect in rows]).value)
    least, share, most = sorted(math.log(ratio) / expected for ratio in (low, whole.value, high))
    if least > 0 and share >= 1 / 2:
        found = Answer.PRESENT
    elif most < 1 / 2 or share < _SURE or (halfway and share < 1 / 2 and most < 1):
        found = Answer.ABSENT
    else:
        found = Answer.UNCLEAR
    return {
        suspect: (found, replace(row, ratio=whole.value, low=low, high=high))
        for suspect, row in rows.items()
    }


def _answer(suspect: Suspect, rows: Sequence[Row], halfway: bool) -> tuple[Answer, Row | None]:
    """From the rows of its benchmark."""
    if not rows:
        return Answer.UNKNOWN, None
    row = next((row for row in rows if row.metric == suspect.metric), rows[0])
    if suspect.metric is None:
        return (_failure(row, *suspect.failure) if suspect.failure else _absence(row)), row
    base, head = row.base, row.head
    if not (base and head and base.status.timed and head.status.timed):
        return Answer.UNKNOWN, row
    spec = spec_of(head, suspect.metric) or MetricSpec()
    if spec.aggregation is not Aggregation.ROUNDS:
        judged = row.metric == suspect.metric and row.fails(False) and not halfway
        return Answer.PRESENT if judged else _level(suspect.metric, suspect.effect, base, head), row
    if row.metric != suspect.metric:
        return Answer.UNKNOWN, row
    effect = suspect.effect if halfway else None
    if spec.direction is Direction.HIGHER:  # as the time that such a rate stands for
        ratio, low, high, effect = (x and 1 / x for x in (row.ratio, row.high, row.low, effect))
        return _slowdown(replace(row, ratio=ratio, low=low, high=high), effect), row
    return _slowdown(row, effect), row


def _failure(row: Row, status: str, cause: str) -> Answer:
    def alike(result: Result | None) -> bool:
        """A commit with a syntax error is not the one that made a kernel raise, or go wrong."""
        if result is None or result.status != status:
            return False
        if status == Status.ERROR and not cause:  # it was stored without one
            return result.cause != Cause.NOT_LOADED
        return status != Status.ERROR or result.cause == cause

    if alike(row.head):
        return Answer.OLDER if alike(row.base) else Answer.PRESENT
    return Answer.ABSENT if row.head and row.head.status.timed else Answer.UNKNOWN


def _absence(row: Row) -> Answer:
    """A case also vanishes from a sweep when its file no longer imports."""
    unloaded = row.verdict is Verdict.BROKEN and row.result.status is Status.ERROR
    if row.base and (row.verdict is Verdict.REMOVED or unloaded):
        return Answer.PRESENT
    return Answer.UNKNOWN if row.skipped or row.base is None else Answer.ABSENT


def _slowdown(row: Row, effect: float | None) -> Answer:
    if row.verdict is not Verdict.INCONCLUSIVE:
        return Answer.PRESENT if row.verdict is Verdict.SLOWER else Answer.ABSENT
    if row.ratio is None:
        return Answer.UNCLEAR
    if effect and effect > 1:
        share = math.log(row.ratio) / math.log(effect)
        if share > 1 - _SURE and (row.low or 0) > 1:
            return Answer.PRESENT
        return Answer.ABSENT if share < _SURE else Answer.UNCLEAR
    ruled_out = (row.high or math.inf) < 1 + (row.threshold or 0)
    return Answer.ABSENT if ruled_out or (row.low or 0) <= 1 else Answer.UNCLEAR


def _level(metric: str, effect: float | None, base: Result, head: Result) -> Answer:
    """Memory, scores and rounding error are the same whenever the seed is."""
    before, after = base.metrics.get(metric), head.metrics.get(metric)
    if before is None or after is None:
        return Answer.UNKNOWN
    higher = (spec_of(head, metric) or MetricSpec()).direction is Direction.HIGHER
    if after == before or (after > before) == higher:
        return Answer.ABSENT
    if not effect or min(before, after, effect) <= 0:
        return Answer.PRESENT
    return (
        Answer.PRESENT
        if abs(math.log(after / before)) >= abs(math.log(effect)) / 2
        else Answer.ABSENT
    )
