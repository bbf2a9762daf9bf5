"""Adding detected changes to the stored alerts, so that each cause has exactly one alert."""

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from benchsys.spec.alert import Alert, Change, Extent, State
from benchsys.spec.case import fingerprint
from benchsys.store import histories
from benchsys.store.alerts import AlertEditor
from benchsys.tracking.timeline import Span, Timeline, overlap
from benchsys.tracking.trends import DetectedChange

Versions = dict[str, tuple[str | None, str | None]]
_WHERE = ("last_good", "first_bad", "versions")
_SHAPING = ("seed", "paths", "threads", "overrides", "known", "timeout")
_SLACK = 3  # commits by which noise may misplace a small step
_STRAYS = 20  # with heavy tails, about one series in thirty has its step misplaced


def add(editor: AlertEditor, timeline: Timeline, unseen: Sequence[DetectedChange]) -> list[Alert]:
    """Each joins the alert of its cause, or opens one. Returns those that are new, or graver."""
    packages = functools.cache(functools.partial(histories.packages, editor.connection))

    def versions(change: Change) -> Versions:
        hardware = change.benchmark.hardware
        old, new = (packages(run, hardware) for run in (change.before_run, change.after_run))
        names = sorted(old.keys() | new.keys()) if old and new else []
        return {n: (old.get(n), new.get(n)) for n in names if old.get(n) != new.get(n)}

    groups = [_Group(alert, timeline) for alert in editor.alerts.values()]
    crowd = Counter(timeline.commits_of(detected.change) for detected in unseen)

    def certainty(detected: DetectedChange) -> tuple[int, bool, tuple[int, float]]:
        return crowd[timeline.commits_of(detected.change)], detected.sharp, detected.change.severity

    # The surest places come first, for the others to join.
    for detected in sorted(unseen, key=certainty, reverse=True):
        run = timeline[detected.change.after_run]
        options = {name: run.options[name] for name in _SHAPING if name in run.options}
        change = replace(detected.change, suite=run.suite or "", options=options)
        span, differing = timeline.commits_of(change), versions(change)
        detected = replace(detected, change=change)
        near = (group for group in groups if group.takes(detected, span, differing, crowd[span]))
        if fitting := [group for group in near if not group.would_hide(change, span)]:
            min(fitting, key=lambda group: group.distance(span)).add(change)
        else:
            groups.append(_Group(opened(change, timeline, differing), timeline))
    new = []
    for group in groups:
        alert = group.alert if group.alert.id else with_free_cause(group.alert, editor)
        alert = alert.with_changes((*alert.changes, *group.added))
        shared = (c.extent is Extent.RELATED and timeline.holds(c) for c in alert.live_changes)
        moved = group.added or any(shared)
        if moved and not any(change.standing.proven for change in alert.changes):
            centre = _weightiest(alert, timeline)
            there = opened(centre, timeline, versions(centre))
            alert = replace(alert, **{name: getattr(there, name) for name in _WHERE})
        stored = editor.put(alert)
        if alert.id is None or not all(map(group.alert.covers, group.added)):
            new.append(stored)
    return new


def _weightiest(alert: Alert, timeline: Timeline) -> Change:
    """A change at the place where most got worse: the alert may have begun with a faint one."""
    placed, weights = list(filter(timeline.holds, alert.changes)), defaultdict[Span, float](float)
    for change in placed:
        weights[timeline.commits_of(change)] += (
            min(change.severity[1], 1) if change.series_id else 1
        )
    return max(placed, key=lambda change: weights[timeline.commits_of(change)])


def opened(change: Change, timeline: Timeline, versions: Versions) -> Alert:
    good, bad = timeline[change.before_run].commit, timeline[change.after_run].commit
    if change.of_the_node:
        good = bad = None
    ends = [commit and commit.sha for commit in (good, bad)]
    cause = fingerprint(ends, versions, None if good and bad else change.after_run)[:16]
    return Alert(cause=cause, changes=(change,), last_good=good, first_bad=bad, versions=versions)


def with_free_cause(alert: Alert, editor: AlertEditor) -> Alert:
    """One range of commits can hold several causes."""
    taken, stem = {other.cause for other in editor.alerts.values()}, alert.cause.partition("-")[0]
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return replace(alert, cause=next(name for name in names if name not in taken))


class _Group:
    def __init__(self, alert: Alert, timeline: Timeline) -> None:
        self.alert, self.added = alert, list[Change]()
        self._first = next((c for c in alert.changes if timeline.holds(c)), None)
        self._span = timeline.commits_of(self._first) if self._first else (0, 0)
        self._series = {change.series_id for change in alert.changes}

    def add(self, change: Change) -> None:
        self.added.append(change)
        self._series.add(change.series_id)

    def distance(self, span: Span) -> float:
        return (abs(span[0] - self._span[0]) + abs(span[1] - self._span[1])) / 2

    def would_hide(self, change: Change, span: Span) -> bool:
        alert, state = self.alert, self.alert.state
        if state is State.NOT_REPRODUCED or (state is State.FIXED and change.standing.live):
            return True
        first, last = alert.last_good, alert.first_bad
        if state is State.IGNORED and change.suite and first and last and first != last:
            return True  # it can be bisected, and is merged if the culprit is the same
        if state.settled and change.standing.live and self._stored_since(change, span):
            return True
        return alert.quiet and not alert.covers(change)

    def takes(self, detected: DetectedChange, span: Span, versions: Versions, company: int) -> bool:
        """`company` is the number of detections at the same place as this one."""
        change = detected.change
        if self._first is None or not self._has_the_cause_of(change):
            return False
        overlaps = span == self._span or overlap(span, self._span)
        alike = (change.kind == "drift") == (self._first.kind == "drift")
        if overlaps and alike and self.alert.versions == versions:
            return True
        if change.series_id is None or change.series_id in self._series:
            return False
        if all(c.extent is Extent.RELATED for c in (change, *self.alert.changes)):
            return self.distance(span) <= _SLACK  # one of them may have raised it, a little off
        # Among many series that one cause moved, outliers misplace a few, and some by far.
        outnumbered = (len(self.alert.changes) + len(self.added)) / company
        reach = _SLACK * math.log10(10 * outnumbered) if outnumbered >= _STRAYS else None
        if reach and (overlaps or self.distance(span) <= reach) and self._resembles(change):
            return True
        return alike and not detected.sharp and self.distance(span) <= _SLACK

    def _has_the_cause_of(self, change: Change) -> bool:
        """An event of one machine shares no alert with a commit, or with another machine."""
        own = self._first or change
        if own.of_the_node:
            return change.of_the_node and change.benchmark.machine == own.benchmark.machine
        return not change.of_the_node or own.extent is Extent.NODE

    def _stored_since(self, change: Change, span: Span) -> bool:
        """Whether its results were added to the alert's commits afterwards, as a new case's are."""
        newest = max(max(c.before_run, c.after_run) for c in self.alert.changes)
        return min(change.before_run, change.after_run) > newest and span[0] < self._span[1]

    def _resembles(self, change: Change) -> bool:
        sizes = [c.severity[1] for c in (*self.alert.changes, *self.added) if c.series_id]
        return bool(sizes) and min(sizes) / 1.25 <= change.severity[1] <= max(sizes) * 1.25
