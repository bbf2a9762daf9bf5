"""Scanning every series and every status of a project."""

import functools
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from benchsys.revisions.history import arrange
from benchsys.settings import Project
from benchsys.spec.alert import Alert, Change, Extent, Standing, State
from benchsys.spec.metrics import CONTROL, Direction
from benchsys.store import alerts, bulk, histories, scans
from benchsys.store.database import Database
from benchsys.tracking import grouping, matching, related, statuses
from benchsys.tracking.node_events import NodeEvents
from benchsys.tracking.timeline import Timeline
from benchsys.tracking.trends import DetectedChange, Trend

_FRESH = 3  # runs in which a slow node is still news


@dataclass(frozen=True)
class Detected:
    series: int
    runs: int
    new: list[Alert]
    """With those that became graver. Those that are over by now are recorded, and not listed."""
    fixed: list[Alert]
    slow_nodes: Counter[str]
    """By hardware class, the series that lately slowed down along with their control."""


def detect(project: Project, database: Database) -> Detected:
    arrange(project, database)
    name = project.settings.project
    stored, dismissed = alerts.load(database, name), defaultdict(set)
    live = [alert for alert in stored if alert.state.live]
    for change, state in ((c, alert.state) for alert in stored for c in alert.changes):
        triaged = state.settled and change.standing.live
        if change.kind == "status" and (triaged or change.standing is Standing.NOT_REPRODUCED):
            dismissed[change.benchmark.id].add(change.after_run)
    watching = {c.benchmark.id for alert in live for c in alert.changes if c.series_id is None}
    with bulk.snapshot(database) as connection:
        timeline = Timeline(histories.runs(connection, name))
        scanned = scans.marks(connection, name)
        benchmarks = histories.benchmarks(connection, name)
        every = histories.series(connection, name, benchmarks)
        controls = {s.benchmark.id: s.series_id for s in every if s.metric == CONTROL}
        watched = [s for s in every if s.spec.watched and s.spec.direction is not Direction.NONE]
        wanted = {*controls.values(), *(series.series_id for series in watched)}
        points = histories.points(connection, timeline.runs, wanted)
        read = functools.partial(histories.entries, connection)
        detections = list(statuses.disappearances(timeline, benchmarks, read))
        watching |= {detected.change.benchmark.id for detected in detections}
        outcomes = histories.outcomes(connection, name, watching)
    # A case that some other selection has run since is not gone.
    detections = [s for s in detections if not _status_over(s.change, outcomes, timeline)]
    for number in outcomes.keys() & benchmarks.keys():
        detections += statuses.failures(benchmarks[number], outcomes[number], dismissed[number])
    trends = {
        series.series_id: Trend(
            series,
            *points[series.series_id],
            points.get(controls.get(series.benchmark.id, 0)) if series.spec.unit == "s" else None,
            project.settings.threshold,
        )
        for series in watched
        if series.series_id in points
    }
    events = NodeEvents(list(trends.values()), timeline)
    trends = {trend.series.series_id: trend for trend in events.trends}
    in_series, marks, slow_nodes = _scan(events, timeline)
    detections += in_series

    def over(change: Change) -> bool:
        if change.series_id is None:
            return _status_over(change, outcomes, timeline)
        trend = trends.get(change.series_id)
        return trend is not None and trend.is_over(change, timeline)

    with alerts.editing(database, name) as editor:
        known = [change for alert in editor.alerts.values() for change in alert.changes]
        detections += _relapses(known, detections, trends, timeline)
        new = grouping.add(editor, timeline, matching.refresh(editor, timeline, detections, over))
        histories.save_change_points(editor.connection, name, marks)
        scans.save(editor.connection, name, scanned)
    now = (editor.alerts.get(alert.id or 0) for alert in live)
    fixed = [alert for alert in now if alert and alert.state is State.FIXED]
    return Detected(
        len(trends), len(timeline.runs), [a for a in new if a.state.live], fixed, slow_nodes
    )


def _relapses(
    known: list[Change],
    detections: list[DetectedChange],
    trends: dict[int, Trend],
    timeline: Timeline,
) -> list[DetectedChange]:
    """For each series whose latest change is over, and that the detector has nothing newer on."""
    seen = [detected.change for detected in detections]
    fixed = [c for c in (*seen, *known) if c.standing is Standing.FIXED and timeline.holds(c)]
    latest: dict[int | None, Change] = {
        c.series_id: c for c in sorted(fixed, key=timeline.span) if c.series_id in trends
    }
    for change in seen:
        last = latest.get(change.series_id)
        if last and change.standing.live and timeline.span(change)[0] >= timeline.span(last)[1]:
            del latest[change.series_id]
    found = (trends[number or 0].relapse(change, timeline) for number, change in latest.items())
    return list(filter(None, found))


def _status_over(
    change: Change, outcomes: dict[int, list[histories.PastStatus]], timeline: Timeline
) -> bool:
    own = [o for o in outcomes.get(change.benchmark.id, ()) if o.run_id in timeline.place]
    return statuses.recovered(change, own, timeline)


def _scan(
    events: NodeEvents, timeline: Timeline
) -> tuple[list[DetectedChange], list[dict[str, Any]], Counter[str]]:
    """The detections, the charts' marks, and the series in which a slow node is news."""
    trends, watched = events.trends, len(events.trends)

    def stands(detected: DetectedChange) -> bool:
        """The series' own changes were sifted before they were pooled."""
        shared = detected.change.extent is Extent.RELATED and detected.change.standing.live
        return not (shared and events.explain(detected))

    every = (found for trend in trends for _, found in trend.regressions(timeline, watched))
    own = [detected for detected in every if not events.explain(detected)]
    found = list(filter(stands, related.with_shared_changes(own, trends, timeline)))
    parts = list(events.parts(watched))
    pooled = [d.change for d in found if d.change.extent is Extent.RELATED]
    pooled += [part.change for part, _ in parts]
    proven = [part.change for part, sure in parts if sure]
    marks, slow_nodes = _marks(trends, timeline, pooled, proven)
    return found + [part for part, sure in parts if not sure], marks, slow_nodes


def _marks(
    trends: list[Trend], timeline: Timeline, pooled: list[Change], proven: list[Change]
) -> tuple[list[dict[str, Any]], Counter[str]]:
    """`proven` are the changes that a control shows to be the machine's."""
    marks: dict[tuple[int | None, int], tuple[str, float | None, float | None]] = {
        (c.series_id, c.after_run): ("node" if c.of_the_node else c.kind, c.before, c.after)
        for c in pooled
    }
    slowed, slow_nodes = {(c.series_id, c.after_run) for c in proven}, Counter[str]()
    for trend in trends:
        number, runs = trend.series.series_id, timeline.runs
        for step, of_the_node in trend.marks():
            key = number, runs[trend.places[step.index]].id
            marks[key] = "node" if of_the_node else step.kind, step.before, step.after
            if of_the_node and step.after > step.before:
                slowed.add(key)
        if any((number, runs[place].id) in slowed for place in trend.places[-_FRESH:]):
            slow_nodes[trend.series.benchmark.hardware] += 1
    names = "series_id", "run_id", "kind", "before", "after"
    return [dict(zip(names, key + mark, strict=True)) for key, mark in marks.items()], slow_nodes
