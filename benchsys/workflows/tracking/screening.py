"""Comparing tonight's commit with the last one screened, in paired rounds.

One night's time differs from the next by more than most slowdowns, and a new project has no
history at all. Paired rounds need neither a quiet node nor a history.
"""

import math
import time
from dataclasses import replace

from benchsys.spec.alert import Alert, Change, Standing
from benchsys.spec.comparison import Comparison, Row, Verdict
from benchsys.spec.metrics import CONTROL
from benchsys.spec.result import Outcome, Result
from benchsys.store import alerts, comparisons, histories, reading
from benchsys.store.histories import HistoryRun
from benchsys.workflows.tracking import grouping
from benchsys.workflows.tracking.confirmation import timeline_of
from benchsys.workflows.tracking.remeasuring import Lab, Question
from benchsys.workflows.tracking.timeline import Timeline
from benchsys.workflows.tracking.trends import Sighting

PURPOSE = "screen"
_REACH = 100  # measured commits that the first screening looks back


def screen(lab: Lab, tonight: Outcome, minutes: float) -> list[Alert]:
    """The alerts that got a change. It is open: confirmation measures it once more."""
    timeline, name = timeline_of(lab), lab.project.settings.project
    run_id = tonight.run.id or 0
    if not minutes or run_id not in timeline.place or not tonight.run.commit:
        return []
    base = _base(timeline, run_id, comparisons.last_head(lab.database, name, PURPOSE))
    if base is None or len(commits := lab.commits([base.commit, tonight.run.commit])) < 2:
        return []
    earlier = {lab.key(r.case, r.hardware): r for r in reading.results(lab.database, base.id)}
    asked = {
        key: Question(_apparent(earlier.get(key), result))
        for result in tonight.results
        if "seconds" in result.metrics and (key := lab.key(result.case, result.hardware))
    }
    if not asked:
        return []
    deadline = time.monotonic() + 60 * minutes
    comparison = lab.compare(commits, lab.options_like(run_id), asked, PURPOSE, deadline)
    with alerts.editing(lab.database, name) as book:
        changes = _changes(book, comparison, base.id, run_id, name)
        _close_undone(book, timeline, [c for c, row in changes if not row.fails(False)])
        worse = [c for c, row in changes if row.fails(False) and not _known(book, timeline, c)]
        before = dict(book.alerts)
        grouping.add(book, timeline, [Sighting(change, sharp=True) for change in worse])
        return [alert for number, alert in book.alerts.items() if alert != before.get(number)]


def _base(timeline: Timeline, run_id: int, screened: str | None) -> HistoryRun | None:
    now = timeline.rank[run_id]
    if timeline[run_id].commit and screened == getattr(timeline[run_id].commit, "sha", None):
        return None
    earlier = [
        run
        for run in timeline.runs
        if run.kind == "sweep" and run.commit and now - _REACH <= timeline.rank[run.id] < now
    ]
    since = [run for run in earlier if run.commit and run.commit.sha == screened]
    return since[-1] if since else next(iter(earlier), None)


def _apparent(before: Result | None, after: Result) -> float:
    """The slowdown that the two sweeps suggest, which decides who goes first."""
    if before is None or not all(
        r.metrics.get(m) for r in (before, after) for m in ("seconds", CONTROL)
    ):
        return -math.inf
    old, new = (result.metrics["seconds"] / result.metrics[CONTROL] for result in (before, after))
    return math.log(new / old)


def _changes(
    book: alerts.Book, comparison: Comparison, before_run: int, after_run: int, project: str
) -> list[tuple[Change, Row]]:
    moved = (Verdict.SLOWER, Verdict.FASTER, Verdict.BROKEN, Verdict.FIXED)
    rows = [
        row for row in comparison.rows if row.metric and row.verdict in moved and not row.excuse
    ]
    if not rows:
        return []
    benchmarks = histories.benchmarks(book.connection, project)
    every = {s.series_id: s for s in histories.series(book.connection, project, benchmarks)}
    found = []
    for row in rows:
        series = every.get(histories.series_of(book.connection, row.result.id, row.metric) or 0)
        if series and row.base and row.head:
            before = row.base.metrics[series.metric]
            change = Change(
                benchmark=series.benchmark,
                kind="step",
                before_run=before_run,
                after_run=after_run,
                series_id=series.series_id,
                metric=series.metric,
                unit=series.unit,
                before=before,
                ratio=row.ratio,
                after=before * row.ratio if row.ratio else row.head.metrics[series.metric],
            )
            found.append((change, row))
    return found


def _known(book: alerts.Book, timeline: Timeline, seen: Change) -> bool:
    start, end = timeline.span(seen)
    return any(
        change.series_id == seen.series_id
        and change.standing.live
        and timeline.holds(change)
        and start < timeline.span(change)[1] <= end
        for alert in book.alerts.values()
        for change in alert.changes
    )


def _close_undone(book: alerts.Book, timeline: Timeline, better: list[Change]) -> None:
    """An improvement that wins back two thirds of an earlier change fixes it."""
    gains = {change.series_id: change for change in better}

    def undone(change: Change) -> bool:
        gain = gains.get(change.series_id)
        if not (gain and gain.effect and change.effect and timeline.holds(change)):
            return False
        earlier = timeline.span(change)[1] <= timeline.span(gain)[0]
        return earlier and math.log(gain.effect) / math.log(change.effect) <= -2 / 3

    for alert in list(book.alerts.values()):
        changes = (
            replace(c, standing=Standing.FIXED) if c.standing.live and undone(c) else c
            for c in alert.changes
        )
        book.put(alert.with_changes(tuple(changes)))
