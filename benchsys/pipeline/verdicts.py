"""From the two results of a case to the rows of a comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchsys.kinds.registry import KINDS, noise_in_rounds, spec_of
from benchsys.pipeline.compile_rows import compile_rows
from benchsys.pipeline.point import Measured
from benchsys.revisions.exporting import Gap
from benchsys.spec.comparison import Row, Verdict
from benchsys.spec.metrics import Direction, MetricSpec
from benchsys.spec.result import Cause, Result, Status
from benchsys.stats.sequential import StoppingRule

_REVERSED = {Verdict.SLOWER: Verdict.FASTER, Verdict.FASTER: Verdict.SLOWER}


def rows_for(
    before: Measured | None, after: Measured | None, rule: StoppingRule | None, threshold: float
) -> list[Row]:
    """A row for each timed metric, if there is a `rule`; others get one only if they changed."""
    if row := by_status(before.result if before else None, after.result if after else None):
        return [row]
    assert before is not None and after is not None
    base, head = before.result, after.result
    rows = [*KINDS[head.case.kind].compare((base, head), (before.shards, after.shards), threshold)]
    if rule is not None:
        rule = rule.allowing(noise_in_rounds(base))
        for metric in sorted(after.ratios, key=len):
            row = _sampled(base, head, metric, after.ratios[metric], rule.of(metric))
            rows.append(replace(row, explanation=after.explanations.get(metric)))
        if not after.ratios:
            message = "; ".join(("not timed", *head.notes[-1:]))
            rows.append(Row(base, head, Verdict.INCONCLUSIVE, message=message))
    rows += _single_values(base, head, threshold)
    rows += compile_rows(base, head, before.compilation, after.compilation)
    return rows or [Row(base, head, Verdict.SAME, message="checked, and not timed")]


def _sampled(
    base: Result, head: Result, metric: str, ratios: Sequence[float], rule: StoppingRule
) -> Row:
    """`slower` stands for worse, whichever way that is."""
    found = rule.judge(ratios)
    higher = (spec_of(head, metric) or MetricSpec()).direction is Direction.HIGHER
    verdict = _REVERSED.get(found.verdict, found.verdict) if higher else found.verdict
    if any(value <= 0 for side in (base, head) for value in side.samples.get(metric, ())):
        return Row(base, head, verdict, metric, threshold=rule.threshold)
    interval = found.ratio, found.low, found.high
    return Row(base, head, verdict, metric, *interval, rule.threshold, (*ratios,))


def by_status(base: Result | None, head: Result | None) -> Row | None:
    """None if both sides are right enough to be timed."""

    def row(verdict: Verdict, message: str = "", excuse: str = "") -> Row:
        return Row(base, head, verdict, message=message, excuse=excuse)

    before = base.status if base else Status.SKIPPED
    if head is None or head.status is Status.SKIPPED:
        ran = base is not None and (before is not Status.SKIPPED or base.cause == Cause.NOT_RUN)
        reason = head.message if head else ""
        return row(Verdict.REMOVED if ran or head is None else Verdict.INCONCLUSIVE, reason)
    if base and base.status.failed and not base.status.timed:
        if head.status.timed and not head.finding:
            return row(Verdict.FIXED, base.message)
        if not _excuses(base, head):
            return row(Verdict.BROKEN, head.message, head.excuse)
        return row(Verdict.INCONCLUSIVE, head.message, f"already {before} on the base")
    accepted = head.status is Status.IMPRECISE and (head.excuse or before is Status.IMPRECISE)
    if head.status.failed and not accepted:
        return row(Verdict.BROKEN, head.message, head.excuse)
    if before is Status.SKIPPED:
        return row(Verdict.NEW)
    return row(Verdict.FIXED, base.message) if base and base.finding and not head.finding else None


def _excuses(base: Result, head: Result) -> bool:
    """A base that never got as far as the head's failure says nothing about it.

    Any error may be a failed import or build, since a kernel may load its code when it is called.
    """
    if base.cause in (Cause.NOT_LOADED, Cause.NO_REFERENCE):
        return head.cause in (Cause.NOT_LOADED, Cause.NO_REFERENCE)
    return not (base.status is Status.ERROR and head.status is Status.WRONG)


def despite_gaps(row: Row, base: frozenset[Gap], head: frozenset[Gap]) -> Row:
    """A failure may be due to what its side lacks. Then it neither excuses nor accuses the head."""
    doubtful = bool(base and row.base and row.base.finding)
    error = row.head and row.head.finding and row.head.status is Status.ERROR
    if row.head and error and head and (doubtful or not head <= base):
        skipped = replace(row.head, status=Status.SKIPPED)
        return Row(row.base, skipped, Verdict.INCONCLUSIVE, message=skipped.message)
    if not (doubtful and row.head) or row.skipped or row.verdict is Verdict.REMOVED:
        return row
    if row.head.finding:
        message = f"{row.head.message}\nthe base fails too, but it lacks files"
        return Row(row.base, row.head, Verdict.BROKEN, message=message)
    return Row(row.base, row.head, Verdict.INCONCLUSIVE, message="the base fails, and lacks files")


def _single_values(base: Result, head: Result, threshold: float) -> Iterator[Row]:
    for metric, after in head.metrics.items():
        spec, before = spec_of(head, metric), base.metrics.get(metric)
        if spec is None or not spec.compared or before is None:
            continue
        if abs(after - before) > spec.least_change(before, threshold):
            worse = (after > before) == (spec.direction is Direction.LOWER)
            verdict = Verdict.SLOWER if worse else Verdict.FASTER
            yield Row(
                base, head, verdict, metric, after / before if before else None, threshold=threshold
            )
