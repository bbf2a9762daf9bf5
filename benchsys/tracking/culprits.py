"""Bisecting confirmed alerts, and splitting or merging them until each has one cause."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from benchsys.errors import UsageError, raise_if_machine_fault
from benchsys.revisions.history import arrange
from benchsys.spec.alert import Alert, Change, Standing, State
from benchsys.spec.culprit import Bracket, Finding, Suspect
from benchsys.spec.delivery import DIGEST, WEBHOOK
from benchsys.store import alerts
from benchsys.store.alerts import AlertEditor
from benchsys.tracking import grouping
from benchsys.tracking.bisection import Bisector
from benchsys.tracking.confirmation import timeline_of
from benchsys.tracking.remeasuring import Remeasurer
from benchsys.tracking.suspects import suspect_of
from benchsys.tracking.timeline import Timeline


def bisect_alerts(
    remeasurer: Remeasurer, minutes: float, ids: Collection[int] | None = None
) -> list[Alert]:
    """The alerts that it worked on. Each step is stored, so the next night goes on from there."""
    deadline, name = time.monotonic() + 60 * minutes, remeasurer.project.settings.project
    timeline, touched = timeline_of(remeasurer), set[int | None]()
    waiting = [
        a
        for a in alerts.load(remeasurer.database, name, ids)
        if a.state.live and _pending(a, timeline)
    ]
    while waiting and minutes and (not touched or time.monotonic() < deadline):
        waiting.sort(key=lambda alert: _pending(alert, timeline)[0].severity)
        (alert,) = alerts.load(remeasurer.database, name, [waiting.pop().id or 0])
        changes = [c for c in _pending(alert, timeline) if remeasurer.has(c.benchmark)]
        if changes and alert.state.live:
            results = _bisect(remeasurer, timeline, alert, changes, deadline)
            touched |= {result.id for result in results}
            waiting += [r for r in results if r.id != alert.id and _pending(r, timeline)]
            waiting = list({alert.id: alert for alert in waiting}.values())
    if not touched:
        return []
    arrange(remeasurer.project, remeasurer.database)  # places the narrowed ranges' ends
    return [alert for alert in alerts.load(remeasurer.database, name) if alert.id in touched]


def _pending(alert: Alert, timeline: Timeline) -> list[Change]:
    return [c for c in alert.ranked if c.standing is Standing.CONFIRMED and timeline.holds(c)]


def _bisect(
    remeasurer: Remeasurer,
    timeline: Timeline,
    alert: Alert,
    changes: Sequence[Change],
    deadline: float,
) -> list[Alert]:
    lead, name = changes[0], remeasurer.project.settings.project
    suspects = {change.id: suspect_of(remeasurer, change) for change in changes}
    ends = remeasurer.commits(timeline[run].commit for run in (lead.before_run, lead.after_run))
    if len(ends) < 2:
        remeasurer.observer.warn(
            f"alert {alert.id} cannot be bisected: this clone lacks its commits"
        )
        return []
    whole = bracket = Bracket(ends[0], ends[1])
    following = f"{suspects[lead.id].key[1][:16]} {lead.metric}"
    located = alert.culprit is not None
    # A change that joins a bisected alert is first tried on the culprit that is known.
    kept = remeasurer.commits([alert.last_good, alert.first_bad])
    if (located or alert.lead == following) and len(kept) == 2:
        bracket = Bracket(kept[0], kept[1], alert.skipped)
    bisector = Bisector(remeasurer, remeasurer.options_like(lead.after_run))
    remeasurer.observer.note(f"bisecting alert {alert.id}: {lead.benchmark.case.label}")
    try:
        for narrowed in bisector.steps(whole.good, bracket, list(suspects.values())):
            bracket = narrowed
            with alerts.editing(remeasurer.database, name, [alert.id or 0]) as editor:
                alert = editor.put(
                    replace(_within(editor.alerts[alert.id or 0], bracket), lead=following)
                )
            if time.monotonic() >= deadline:
                return [alert]
        finding = bisector.conclude(whole, bracket, list(suspects.values()))
    except UsageError as error:
        raise_if_machine_fault(error)
        finding = Finding(whole, None, {suspects[lead.id]: None}, str(error))
    if located and finding.culprit is None:
        finding = replace(finding, explained={})
    with alerts.editing(remeasurer.database, name) as editor:
        return _conclude(editor, timeline, editor.alerts[alert.id or 0], finding, suspects)


def _within(alert: Alert, bracket: Bracket) -> Alert:
    return replace(alert, last_good=bracket.good, first_bad=bracket.bad, skipped=bracket.skipped)


def _conclude(
    editor: AlertEditor,
    timeline: Timeline,
    alert: Alert,
    finding: Finding,
    suspects: dict[int | None, Suspect],
) -> list[Alert]:
    """The changes that the finding does not explain have another cause, and so another alert."""
    kept, others = [], []
    for change in alert.changes:
        suspect = suspects.get(change.id)
        if suspect and suspect in finding.explained and change.standing.live:
            profiled = change.explained_by(finding.explained[suspect])
            kept.append(replace(profiled, standing=Standing.LOCATED, remark=finding.remark))
        elif change.standing is Standing.CONFIRMED and timeline.holds(change):
            others.append(change)
        else:
            kept.append(change)
    results = []
    if others:
        rest = grouping.opened(others[0], timeline, alert.versions)
        if all(change.told for change in others):
            sent = ("delivered", "failed", "notified_at", "may_repeat")
            rest = replace(rest, **{name: getattr(alert, name) for name in sent})
        rest = grouping.with_free_cause(rest, editor).with_changes(tuple(others))
        results.append(editor.put(rest.moved_to(None, f"split from alert {alert.id}")))
    if finding.explained:
        alert = replace(_within(alert, finding.bracket), culprit=finding.culprit, lead="")
        alert = replace(alert, comparison_id=finding.comparison_id or alert.comparison_id)
    return [_merged(editor, editor.put(alert.with_changes(tuple(kept)))), *results]


def _merged(editor: AlertEditor, alert: Alert) -> Alert:
    """Into an alert that already names the same commit."""
    for other in editor.alerts.values():
        same = alert.culprit and other.culprit and other.culprit.sha == alert.culprit.sha
        stands = other.state.live or other.state is State.IGNORED
        if same and other.id != alert.id and stands and not _hides(other, alert):
            notes = tuple(replace(event, state=None) for event in alert.events if event.note)
            other = replace(other, events=(*other.events, *notes))
            if all(change.told for change in alert.changes):
                reached = [n for n in (DIGEST, WEBHOOK) if other.reached(n) or alert.reached(n)]
                notified_at = other.notified_at or alert.notified_at
                other = replace(other, delivered=tuple(reached), notified_at=notified_at)
            merged = editor.put(other.with_changes((*other.changes, *alert.changes)))
            editor.remove(alert)
            return merged
    return alert


def _hides(other: Alert, alert: Alert) -> bool:
    news = [change for change in alert.changes if other.state.settled or not change.told]
    return other.quiet and not all(map(other.covers, news))
