"""Comparing tonight's commit with the last one screened, in paired rounds.

One night's time differs from the next by more than most slowdowns, and a new project has no
history at all. Paired rounds need neither a quiet node nor a history.
"""

import math
import time
from dataclasses import replace

from benchsys.spec.alert import Alert, Change, Standing
from benchsys.spec.comparison import Comparison, Row, Verdict
from benchsys.spec.compilation import PastTimes
from benchsys.spec.metrics import COMPILATION, CONTROL
from benchsys.spec.result import Outcome, Result, Status
from benchsys.store import alerts, comparisons, histories, reading
from benchsys.store.histories import HistoryRun
from benchsys.tracking import grouping
from benchsys.tracking.confirmation import timeline_of
from benchsys.tracking.remeasuring import Key, Question, Remeasurer
from benchsys.tracking.timeline import Timeline
from benchsys.tracking.trends import DetectedChange

PURPOSE = "screen"
_UNFINISHED = "unfinished screen"
"""The next screening starts from the same commit again."""
_LONGER = 1.2
_REACH = 100  # measured commits that the first screening looks back


def screen(remeasurer: Remeasurer, tonight: Outcome, minutes: float) -> list[Alert]:
    """The alerts that got a change. It is open: confirmation measures it once more."""
    timeline, name = timeline_of(remeasurer), remeasurer.project.settings.project
    run_id = tonight.run.id or 0
    if not minutes or run_id not in timeline.place or not tonight.run.commit:
        return []
    base = _base(timeline, run_id, comparisons.last_head(remeasurer.database, name, PURPOSE))
    if base is None or len(commits := remeasurer.commits([base.commit, tonight.run.commit])) < 2:
        return []
    earlier = {
        remeasurer.key(r.case, r.hardware): r for r in reading.results(remeasurer.database, base.id)
    }
    compiled = reading.compile_times(remeasurer.database, name)
    asked = {
        key: _question(earlier.get(key), result, compiled.get((result.case.id, result.hardware)))
        for result in tonight.results
        if "seconds" in result.metrics or _maybe_killed(result)
        if (key := remeasurer.key(result.case, result.hardware))
    }
    if not asked:
        return []
    deadline = time.monotonic() + 60 * minutes
    options, database = remeasurer.options_like(run_id), remeasurer.database
    comparison = remeasurer.compare(commits, options, asked, PURPOSE, deadline, save=False)
    unbuilt = any(remeasurer.side(commit, options).unbuilt for commit in commits)
    cut_short = comparison.head.state != "finished" and time.monotonic() < deadline and not unbuilt
    if cut_short or tonight.run.state != "finished" or _disturbed(remeasurer, comparison, earlier):
        comparison = replace(comparison, purpose=_UNFINISHED)
    # Once it is stored these commits are not screened again, so its alerts must be stored too.
    with database.atomic(), alerts.editing(database, name) as editor:
        comparison = comparisons.save(database, comparison)
        changes = _changes(editor, comparison, base.id, run_id, name)
        _close_undone(editor, timeline, [c for c, row in changes if not row.fails(False)])
        worse = [c for c, row in changes if row.fails(False) and not _known(editor, timeline, c)]
        before = dict(editor.alerts)
        grouping.add(editor, timeline, [DetectedChange(change, sharp=True) for change in worse])
        return [alert for number, alert in editor.alerts.items() if alert != before.get(number)]


def _maybe_killed(result: Result) -> bool:
    """So does a case end whose child or worker was killed. It may be slower all the same."""
    usual = result.finding and not result.case.is_file and result.case.choices is None
    return usual and result.status in (Status.CRASH, Status.ERROR)


def _disturbed(remeasurer: Remeasurer, comparison: Comparison, earlier: dict[Key, Result]) -> bool:
    """Whether a case went untimed for a crash that nothing else bears out, as after a kill."""
    name = remeasurer.project.settings.project
    crashing = {
        remeasurer.key(change.benchmark.case, change.benchmark.hardware)
        for alert in alerts.load(remeasurer.database, name)
        for change in alert.live_changes
        if change.status == Status.CRASH
    }
    for key, (row, *_) in remeasurer.rows(comparison).items():
        if row.base and row.head:
            base_sound = key in earlier and earlier[key].status.timed
            head_sound = row.base.status.timed and key not in crashing and not row.head.excuse
            sides = (row.base, base_sound), (row.head, head_sound)
            if any(side.status is Status.CRASH and sound for side, sound in sides):
                return True
    return False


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


def _question(before: Result | None, after: Result, past: PastTimes | None) -> Question:
    """Compilation is timed again only if tonight's time is its first, or is well above the last."""
    times = [own for m, own in past.seconds.items() if m in after.metrics] if past else []
    longer = any(len(own) < 2 or own[-1] > _LONGER * own[-2] for own in times)
    changed = before is not None and any(
        after.metrics.get(name, 0) - old > spec.least_change(old, 0.0)
        for name, spec in COMPILATION.items()
        if spec.watched and (old := before.metrics.get(name)) is not None
    )
    return Question(math.inf if changed else _apparent(before, after), compile_times=longer)


def _apparent(before: Result | None, after: Result) -> float:
    """The slowdown that the two sweeps suggest, which decides which case is compared first."""
    if before is None or not all(
        r.metrics.get(m) for r in (before, after) for m in ("seconds", CONTROL)
    ):
        return -math.inf
    old, new = (result.metrics["seconds"] / result.metrics[CONTROL] for result in (before, after))
    return math.log(new / old)


def _changes(
    editor: alerts.AlertEditor,
    comparison: Comparison,
    before_run: int,
    after_run: int,
    project: str,
) -> list[tuple[Change, Row]]:
    moved = (Verdict.SLOWER, Verdict.FASTER, Verdict.BROKEN, Verdict.FIXED)
    rows = [
        row for row in comparison.rows if row.metric and row.verdict in moved and not row.excuse
    ]
    if not rows:
        return []
    benchmarks = histories.benchmarks(editor.connection, project)
    every = {s.series_id: s for s in histories.series(editor.connection, project, benchmarks)}
    found = []
    for row in rows:
        series = every.get(histories.series_of(editor.connection, row.result.id, row.metric) or 0)
        if series and row.base and row.head:
            before = row.base.metrics[series.metric]
            change = Change(
                benchmark=series.benchmark,
                kind="step",
                before_run=before_run,
                after_run=after_run,
                series_id=series.series_id,
                metric=series.metric,
                unit=series.spec.unit,
                before=before,
                ratio=row.ratio,
                after=before * row.ratio if row.ratio else row.head.metrics[series.metric],
            )
            found.append((change, row))
    return found


def _known(editor: alerts.AlertEditor, timeline: Timeline, seen: Change) -> bool:
    start, end = timeline.span(seen)
    return any(
        change.series_id == seen.series_id
        and change.standing.live
        and timeline.holds(change)
        and start < timeline.span(change)[1] <= end
        for alert in editor.alerts.values()
        for change in alert.changes
    )


def _close_undone(editor: alerts.AlertEditor, timeline: Timeline, better: list[Change]) -> None:
    """An improvement that wins back two thirds of an earlier change fixes it."""
    gains = {change.series_id: change for change in better}

    def undone(change: Change) -> bool:
        gain = gains.get(change.series_id)
        if not (gain and gain.effect and change.effect and timeline.holds(change)):
            return False
        earlier = timeline.span(change)[1] <= timeline.span(gain)[0]
        return earlier and math.log(gain.effect) / math.log(change.effect) <= -2 / 3

    for alert in list(editor.alerts.values()):
        changes = (
            replace(c, standing=Standing.FIXED) if c.standing.live and undone(c) else c
            for c in alert.changes
        )
        editor.put(alert.with_changes(tuple(changes)))
