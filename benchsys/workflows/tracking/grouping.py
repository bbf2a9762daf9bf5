"""Entering what detection saw in the book of alerts, so that each cause has one and keeps it."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from benchsys.spec.alert import Alert, Change, Standing, State
from benchsys.spec.case import fingerprint
from benchsys.store import histories
from benchsys.store.alerts import Book
from benchsys.workflows.tracking.timeline import Timeline
from benchsys.workflows.tracking.trends import Sighting

Versions = dict[str, tuple[str | None, str | None]]
_SLACK = 3  # commits by which noise may misplace a small step


def enter(
    book: Book, timeline: Timeline, sightings: Sequence[Sighting], over: Callable[[Change], bool]
) -> list[Alert]:
    """The alerts that are new. `over` says whether a change's series has recovered."""
    return add(book, timeline, _refresh(book, timeline, sightings, over))


def add(book: Book, timeline: Timeline, unseen: Sequence[Sighting]) -> list[Alert]:
    """Each joins the alert of its cause, or opens one. Returns those."""
    packages = functools.cache(functools.partial(histories.packages, book.connection))

    def versions(change: Change) -> Versions:
        hardware = change.benchmark.hardware
        old, new = (packages(run, hardware) for run in (change.before_run, change.after_run))
        names = sorted(old.keys() | new.keys()) if old and new else []
        return {n: (old.get(n), new.get(n)) for n in names if old.get(n) != new.get(n)}

    groups = [_Group(alert, timeline) for alert in book.alerts.values()]
    # The surest places come first, for the others to join.
    for sighting in sorted(unseen, key=lambda s: (s.sharp, s.change.severity), reverse=True):
        change = replace(sighting.change, suite=timeline[sighting.change.after_run].suite or "")
        differing = versions(change)
        span = timeline.commits_of(change)
        fitting = [group for group in groups if group.takes(sighting, span, differing)]
        if fitting:
            min(fitting, key=lambda group: group.distance(span)).added.append(change)
        else:
            groups.append(_Group(opened(change, timeline, differing), timeline))
    new = []
    for group in groups:
        alert = group.alert if group.alert.id else with_free_cause(group.alert, book)
        stored = book.put(alert.with_changes((*alert.changes, *group.added)))
        new += [stored] * (alert.id is None)
    return new


def opened(change: Change, timeline: Timeline, versions: Versions) -> Alert:
    good, bad = timeline[change.before_run].commit, timeline[change.after_run].commit
    ends = [commit and commit.sha for commit in (good, bad)]
    cause = fingerprint(ends, versions, None if good and bad else change.after_run)[:16]
    return Alert(cause=cause, changes=(change,), last_good=good, first_bad=bad, versions=versions)


def with_free_cause(alert: Alert, book: Book) -> Alert:
    """One range of commits can hold several causes."""
    taken, stem = {other.cause for other in book.alerts.values()}, alert.cause.partition("-")[0]
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return replace(alert, cause=next(name for name in names if name not in taken))


class _Group:
    def __init__(self, alert: Alert, timeline: Timeline) -> None:
        self.alert, self.added = alert, list[Change]()
        self._first = next((c for c in alert.changes if timeline.holds(c)), None)
        self._span = timeline.commits_of(self._first) if self._first else (-9, -9)

    def distance(self, span: tuple[int, int]) -> int:
        return abs(span[0] - self._span[0]) + abs(span[1] - self._span[1])

    def takes(self, sighting: Sighting, span: tuple[int, int], versions: Versions) -> bool:
        change, (start, end), state = sighting.change, self._span, self.alert.state
        if self._first is None or span[0] > end + _SLACK or span[1] < start - _SLACK:
            return False
        if state is State.NOT_REPRODUCED or (state is State.FIXED and change.standing.live):
            return False  # it would have to be reopened
        if (change.kind == "drift") != (self._first.kind == "drift"):
            return False
        if self.alert.versions == versions and (
            span == self._span or (span[0] < end and start < span[1])
        ):
            return True
        near = self.distance(span) <= 2 * _SLACK
        return (
            near
            and not sighting.sharp
            and all(
                other.series_id != change.series_id for other in (*self.alert.changes, *self.added)
            )
        )


def _refresh(
    book: Book, timeline: Timeline, sightings: Iterable[Sighting], over: Callable[[Change], bool]
) -> list[Sighting]:
    """Update the known changes. Returns the sightings that are none of them."""
    seen, known = defaultdict(list), defaultdict(list)
    for sighting in sightings:
        seen[_subject(sighting.change)].append(sighting)
    for alert in book.alerts.values():
        for change in alert.changes:
            known[_subject(change)].append(change)
    updated: dict[int | None, Change] = {}
    for subject, changes in known.items():
        unmatched = list(filter(timeline.holds, changes))
        for same in (_same_place, _same_step):
            for change in list(unmatched):
                if twins := [s for s in seen[subject] if same(change, s.change, timeline)]:
                    twin = min(twins, key=lambda s: _apart(change, s.change, timeline))
                    seen[subject].remove(twin)
                    unmatched.remove(change)
                    updated[change.id] = _revised(change, twin.change)
        updated |= {c.id: replace(c, strong=False) for c in unmatched if c.series_id}
        for change in changes:  # a force-push that kept the fault has only moved it
            lasting = [s for s in seen[subject] if s.change.standing.live]
            if lasting and change.standing.live and not timeline.holds(change):
                seen[subject].remove(twin := lasting[-1])
                updated[change.id] = replace(twin.change, id=change.id, suite=change.suite)
    for alert in list(book.alerts.values()):
        changes = [updated.get(change.id, change) for change in alert.changes]
        ended = (
            replace(c, standing=Standing.FIXED) if c.standing.live and over(c) else c
            for c in changes
        )
        book.put(alert.with_changes(tuple(ended)))
    return [sighting for own in seen.values() for sighting in own]


def _subject(change: Change) -> tuple[int, int | None, bool]:
    return change.benchmark.id, change.series_id, change.kind == "vanished"


def _apart(known: Change, seen: Change, timeline: Timeline) -> int:
    return abs(timeline.span(known)[1] - timeline.span(seen)[1])


def _same_place(known: Change, seen: Change, timeline: Timeline) -> bool:
    (start, end), (first, last) = timeline.span(known), timeline.span(seen)
    return first < end and start < last


def _same_step(known: Change, seen: Change, timeline: Timeline) -> bool:
    """More points can move a step. One that was dismissed stands only for where it was measured."""
    if known.standing is Standing.NOT_REPRODUCED or known.standing.live != seen.standing.live:
        return False
    if known.before is None or known.after is None or seen.before is None or seen.after is None:
        return False
    middle, sign = (known.before + known.after) / 2, known.after - known.before
    crosses = (seen.before - middle) * sign < 0 < (seen.after - middle) * sign
    return crosses and (seen.standing.live or _apart(known, seen, timeline) <= 2 * _SLACK)


def _revised(known: Change, seen: Change) -> Change:
    """Levels improve with more points, until paired rounds have something better."""
    if known.standing not in (Standing.OPEN, Standing.UNCONFIRMED):
        return known
    return replace(known, strong=seen.strong, before=seen.before, after=seen.after)
