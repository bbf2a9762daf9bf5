"""Bisecting confirmed alerts, and splitting or merging them until each has one cause."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from benchsys.errors import UsageError
from benchsys.spec.alert import Alert, Change, Standing, State
from benchsys.spec.culprit import Bracket, Finding, Suspect
from benchsys.store import alerts
from benchsys.store.alerts import Book
from benchsys.workflows.tracking import grouping
from benchsys.workflows.tracking.bisection import Bisector
from benchsys.workflows.tracking.confirmation import timeline_of
from benchsys.workflows.tracking.remeasuring import Lab
from benchsys.workflows.tracking.suspects import suspect_of
from benchsys.workflows.tracking.timeline import Timeline


def bisect_alerts(lab: Lab, minutes: float, ids: Collection[int] | None = None) -> list[Alert]:
    """The alerts that it worked on. Each step is stored, so the next night goes on from there."""
    deadline, name = time.monotonic() + 60 * minutes, lab.project.settings.project
    timeline, touched = timeline_of(lab), dict[int | None, Alert]()
    waiting = [
        a for a in alerts.load(lab.database, name, ids) if a.state.live and _pending(a, timeline)
    ]
    while waiting and minutes and (not touched or time.monotonic() < deadline):
        waiting.sort(key=lambda alert: _pending(alert, timeline)[0].severity)
        (alert,) = alerts.load(lab.database, name, [waiting.pop().id or 0])
        changes = [c for c in _pending(alert, timeline) if lab.has(c.benchmark.hardware)]
        if changes and alert.state.live:
            results = _bisect(lab, timeline, alert, changes, deadline)
            touched |= {result.id: result for result in results}
            waiting += [r for r in results if r.id != alert.id and _pending(r, timeline)]
            waiting = list({alert.id: alert for alert in waiting}.values())
    return sorted(touched.values(), key=lambda alert: alert.severity, reverse=True)


def _pending(alert: Alert, timeline: Timeline) -> list[Change]:
    return [c for c in alert.ranked if c.standing is Standing.CONFIRMED and timeline.holds(c)]


def _bisect(
    lab: Lab, timeline: Timeline, alert: Alert, changes: Sequence[Change], deadline: float
) -> list[Alert]:
    lead, name = changes[0], lab.project.settings.project
    suspects = {change.id: suspect_of(lab, change) for change in changes}
    ends = lab.commits(timeline[run].commit for run in (lead.before_run, lead.after_run))
    if len(ends) < 2:
        lab.observer.warn(f"alert {alert.id} cannot be bisected: this clone lacks its commits")
        return []
    whole = bracket = Bracket(ends[0], ends[1])
    following = f"{suspects[lead.id].key[1][:16]} {lead.metric}"
    located = alert.culprit is not None
    # A change that joins a bisected alert is first tried on the culprit that is known.
    kept = lab.commits([alert.last_good, alert.first_bad])
    if (located or alert.lead == following) and len(kept) == 2:
        bracket = Bracket(kept[0], kept[1], alert.skipped)
    bisector = Bisector(lab, lab.options_like(lead.after_run))
    lab.observer.note(f"bisecting alert {alert.id}: {lead.benchmark.case.label}")
    try:
        for narrowed in bisector.steps(whole.good, bracket, suspects[lead.id]):
            bracket = narrowed
            with alerts.editing(lab.database, name, [alert.id or 0]) as book:
                alert = book.put(
                    replace(_within(book.alerts[alert.id or 0], bracket), lead=following)
                )
            if time.monotonic() >= deadline:
                return [alert]
        finding = bisector.conclude(whole, bracket, list(suspects.values()))
    except UsageError as error:
        finding = Finding(whole, None, {suspects[lead.id]: None}, str(error))
    if located and finding.culprit is None:
        finding = replace(finding, explained={})
    with alerts.editing(lab.database, name) as book:
        return _conclude(book, timeline, book.alerts[alert.id or 0], finding, suspects)


def _within(alert: Alert, bracket: Bracket) -> Alert:
    return replace(alert, last_good=bracket.good, first_bad=bracket.bad, skipped=bracket.skipped)


def _conclude(
    book: Book,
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
            kept.append(replace(change, standing=Standing.LOCATED, remark=finding.remark))
        elif change.standing is Standing.CONFIRMED and timeline.holds(change):
            others.append(change)
        else:
            kept.append(change)
    results = []
    if others:
        rest = grouping.opened(others[0], timeline, alert.versions)
        if all(change.told for change in others):
            sent = ("delivered", "failed", "notified_at")
            rest = replace(rest, **{name: getattr(alert, name) for name in sent})
        rest = grouping.with_free_cause(rest, book).with_changes(tuple(others))
        results.append(book.put(rest.moved_to(None, f"split from alert {alert.id}")))
    if finding.explained:
        alert = replace(_within(alert, finding.bracket), culprit=finding.culprit, lead="")
        alert = replace(alert, comparison_id=finding.comparison_id or alert.comparison_id)
    return [_merged(book, book.put(alert.with_changes(tuple(kept)))), *results]


def _merged(book: Book, alert: Alert) -> Alert:
    """Into an alert that already names the same commit."""
    for other in book.alerts.values():
        same = alert.culprit and other.culprit and other.culprit.sha == alert.culprit.sha
        if same and other.id != alert.id and (other.state.live or other.state is State.IGNORED):
            notes = tuple(replace(event, state=None) for event in alert.events if event.note)
            other = replace(other, events=(*other.events, *notes))
            if alert.notified_at and all(change.told for change in alert.changes):
                other = replace(other, notified_at=other.notified_at or alert.notified_at)
            merged = book.put(other.with_changes((*other.changes, *alert.changes)))
            book.remove(alert)
            return merged
    return alert
