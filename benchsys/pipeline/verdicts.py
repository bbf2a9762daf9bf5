"""From the two results of a case to the rows of a comparison."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from benchsys.pipeline.pairing import NOT_RUN
from benchsys.spec.case import Case
from benchsys.spec.comparison import Row, Verdict
from benchsys.spec.metrics import Direction, meaning
from benchsys.spec.result import Result, Status
from benchsys.spec.tally import Tally
from benchsys.stats.paired import ALPHA, accuracy_loss
from benchsys.stats.sequential import StoppingRule

_EXACT_FLOOR = 64 << 10  # bytes; a scalar or an index tensor more is no finding
# A model's peak is the size of its process, which varies by this much between equal runs.
_PROCESS_FLOOR, _PROCESS_SHARE = 64 << 20, 0.25
_LOSS_BESIDE_METRICS = 0.10  # a confident model's loss moves by several per cent with rounding


@dataclass(frozen=True)
class Measured:
    base: Result | None
    head: Result | None
    rule: StoppingRule | None = None
    """None if the case was not to be timed."""
    ratios: Mapping[str, Sequence[float]] = field(default_factory=dict)
    tallies: tuple[Tally, Tally] | None = None


def rows_for(measured: Measured, threshold: float) -> list[Row]:
    """A row for each timed metric; memory and a model's scores get one only if they changed."""
    base, head = measured.base, measured.head
    if row := _by_status(base, head):
        return [row]
    assert base is not None and head is not None
    rows = [*_scores(base, head, measured.tallies, threshold)]
    if measured.rule is not None:
        for metric in sorted(measured.ratios, key=len):
            found = measured.rule.judge(ratios := measured.ratios[metric])
            interval = found.ratio, found.low, found.high
            rows.append(Row(base, head, found.verdict, metric, *interval, threshold, (*ratios,)))
        if not measured.ratios:
            message = "; ".join(("not timed", *head.notes[-1:]))
            rows.append(Row(base, head, Verdict.INCONCLUSIVE, message=message))
    rows += _memory(base, head, threshold)
    return rows or [Row(base, head, Verdict.SAME, message="checked, and not timed")]


def _by_status(base: Result | None, head: Result | None) -> Row | None:
    """None if both sides are right enough to be timed."""

    def row(verdict: Verdict, message: str = "", excuse: str = "") -> Row:
        return Row(base, head, verdict, message=message, excuse=excuse)

    before = base.status if base else Status.SKIPPED
    if head is None or head.status is Status.SKIPPED:
        ran = base is not None and (before is not Status.SKIPPED or base.message == NOT_RUN)
        reason = head.message if head else ""
        return row(Verdict.REMOVED if ran or head is None else Verdict.INCONCLUSIVE, reason)
    if base and base.status.failed and not base.status.timed:
        if head.status.timed and not head.finding:
            return row(Verdict.FIXED, base.message)
        return row(Verdict.INCONCLUSIVE, head.message, f"already {before} on the base")
    accepted = head.status is Status.IMPRECISE and (head.excuse or before is Status.IMPRECISE)
    if head.status.failed and not accepted:
        return row(Verdict.BROKEN, head.message, head.excuse)
    if before is Status.SKIPPED:
        return row(Verdict.NEW)
    return row(Verdict.FIXED, base.message) if base and base.finding and not head.finding else None


def memory_margin(case: Case, metric: str, before: float, threshold: float) -> float:
    """The bytes by which a peak must change to count."""
    if case.kind == "model" and case.device == "cpu" and "batch" not in metric:
        return max(max(threshold, _PROCESS_SHARE) * before, _PROCESS_FLOOR)
    return max(threshold * before, _EXACT_FLOOR if case.kind in ("kernel", "model") else 0)


def _memory(base: Result, head: Result, threshold: float) -> Iterator[Row]:
    for metric, after in head.metrics.items():
        if meaning(metric).unit != "B" or (before := base.metrics.get(metric)) is None:
            continue
        if abs(after - before) > memory_margin(head.case, metric, before, threshold):
            verdict = Verdict.SLOWER if after > before else Verdict.FASTER
            yield Row(
                base, head, verdict, metric, after / before if before else None, threshold=threshold
            )


def _scores(
    base: Result, head: Result, tallies: tuple[Tally, Tally] | None, threshold: float
) -> Iterator[Row]:
    if tallies is None:
        return
    before, after = tallies

    def row(verdict: Verdict, metric: str, message: str) -> Row:
        ratio = head.metrics[metric] / base.metrics[metric] if base.metrics[metric] > 0 else None
        excuse = head.case.known if verdict is Verdict.BROKEN else ""
        return Row(base, head, verdict, metric, ratio, message=message, excuse=excuse)

    if before.samples != after.samples:
        message = f"the data differs: {before.samples:,} samples, then {after.samples:,}"
        yield row(Verdict.INCONCLUSIVE, "samples", message)
        return
    for metric in sorted(before.hits.keys() & after.hits.keys()):
        if len(before.hits[metric]) == len(after.hits[metric]):
            old, new = (np.unpackbits(np.frombuffer(t.hits[metric], np.uint8)) for t in tallies)
            lost, gained = int((old > new).sum()), int((new > old).sum())
            p_value = accuracy_loss(max(lost, gained), min(lost, gained), len(old)).p_value
            if p_value < ALPHA:
                message = (
                    f"{lost:,} predictions turned wrong and {gained:,} right (p = {p_value:.1g})"
                )
                yield row(Verdict.BROKEN if lost > gained else Verdict.FIXED, metric, message)
    own = tuple(name for name, _ in head.case.directions)
    for metric in sorted(before.weights.keys() & after.weights.keys()):
        direction = meaning(metric, head.case.directions).direction
        if direction is Direction.NONE or not metric.endswith((*own, "loss")):
            continue
        secondary = not metric.endswith(own) and (own or after.hits)
        share = max(threshold, _LOSS_BESIDE_METRICS) if secondary else threshold
        step = head.metrics[metric] - base.metrics[metric]
        if abs(step) > max(share * abs(base.metrics[metric]), 1e-6):
            worse = (step > 0) == (direction is Direction.LOWER)
            found = row(Verdict.BROKEN if worse else Verdict.FIXED, metric, "on the same samples")
            yield replace(found, threshold=share)
