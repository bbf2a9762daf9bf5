"""Telling which detected changes the stored alerts already hold."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from benchsys.spec.alert import Change, Extent, Reason, Standing
from benchsys.store.alerts import AlertEditor
from benchsys.tracking.timeline import Timeline, overlap
from benchsys.tracking.trends import DetectedChange

_PATIENCE = 5  # runs for which a suspect stands although detection no longer sees it
_NEAR = 6  # runs by which more points may move a change that is over


def refresh(
    editor: AlertEditor,
    timeline: Timeline,
    detections: Iterable[DetectedChange],
    over: Callable[[Change], bool],
) -> list[DetectedChange]:
    """Update the known changes; `over` says if one has recovered. Returns the other detections."""
    seen, known = defaultdict(list), defaultdict(list)
    for detected in detections:
        seen[_subject(detected.change)].append(detected)
    for alert in editor.alerts.values():
        for change in alert.changes:
            known[_subject(change)].append(change)
    quiet = {c.id for alert in editor.alerts.values() if alert.quiet for c in alert.changes}
    twins: dict[int | None, Change] = {}
    held: set[int | None] = set()  # they keep the size that people saw, so that growth shows
    for subject, changes in known.items():
        for same in (_same_place, _same_step, _rewritten):
            for change in (change for change in changes if change.id not in twins):
                found = [s for s in seen[subject] if same(change, s.change, timeline)]
                found = [s for s in found if _same_cause(change, s.change, change.id in quiet)]
                if found and change.id in quiet:
                    found = [s for s in found if not _outgrows(s.change, change, timeline)]
                    held.add(change.id)
                if found:
                    twin = min(found, key=lambda s: _apart(change, s.change, timeline))
                    seen[subject].remove(twin)
                    twins[change.id] = twin.change

    def updated(change: Change) -> Change:
        twin = twins.get(change.id)
        if twin and not timeline.holds(change):
            return replace(twin, id=change.id, suite=change.suite, options=change.options)
        if not change.standing.live:
            return change
        pooled = twin if twin and twin.extent is not Extent.OWN else None
        if (not pooled.standing.live) if pooled else over(change):
            return replace(change, standing=Standing.FIXED)
        if change.id in held:
            return replace(change, strong=change.strong or bool(twin and twin.strong))
        return _revised(change, twin, timeline)

    for alert in list(editor.alerts.values()):
        editor.put(alert.with_changes(tuple(map(updated, alert.changes))))
    return [detected for own in seen.values() for detected in own]


def _subject(change: Change) -> tuple[int, int | None, bool]:
    return change.benchmark.id, change.series_id, change.kind == "vanished"


def _apart(known: Change, seen: Change, timeline: Timeline) -> int:
    return abs(timeline.place.get(known.after_run, len(timeline.runs)) - timeline.span(seen)[1])


def _same_cause(known: Change, seen: Change, triaged: bool) -> bool:
    """More results may show a suspect to be the machine's, or clear the machine."""
    if known.of_the_node:
        return seen.of_the_node
    return not seen.of_the_node or triaged or known.strong or known.ratio is not None


def _outgrows(seen: Change, known: Change, timeline: Timeline) -> bool:
    """Paired rounds have the say on the size of a step, but only where they measured it."""
    if known.ratio is not None and seen.kind == "step" and _same_place(known, seen, timeline):
        return False
    sizes = known, replace(known, ratio=None)
    return seen.standing.live and all(map(seen.outweighs, sizes))


def _same_place(known: Change, seen: Change, timeline: Timeline) -> bool:
    """A suspect that was withdrawn too early gets a second chance once the evidence is strong."""
    if not timeline.holds(known) or (known.reason is Reason.WITHDRAWN and seen.strong):
        return False
    return overlap(timeline.span(known), timeline.span(seen))


def _same_step(known: Change, seen: Change, timeline: Timeline) -> bool:
    """More points can move a step. One that was dismissed stands only for where it was measured."""
    if known.standing is Standing.NOT_REPRODUCED or not timeline.holds(known):
        return False
    if known.before is None or known.after is None or seen.before is None or seen.after is None:
        return False
    if seen.extent is not Extent.OWN and known.standing.live:  # its levels are a pool's
        return overlap(timeline.span(known), timeline.span(seen), _NEAR)
    near = _apart(known, seen, timeline) <= _NEAR
    middle, sign = (known.before + known.after) / 2, known.after - known.before
    crosses = (seen.before - middle) * sign < 0 < (seen.after - middle) * sign
    if known.standing.live and seen.standing.live:
        return crosses or (near and known.ratio is not None)  # paired levels are another hour's
    return crosses and near and not seen.standing.live


def _rewritten(known: Change, seen: Change, timeline: Timeline) -> bool:
    """A force-push that kept the fault has only moved it."""
    return not timeline.holds(known) and known.standing.live and seen.standing.live


def _revised(known: Change, seen: Change | None, timeline: Timeline) -> Change:
    """Detection has the say on a suspect, until paired rounds have measured it."""
    if known.standing.proven or known.ratio is not None or not timeline.holds(known):
        return known
    if seen:
        if seen.extent is Extent.RELATED or known.of_the_node:  # each night places it better
            runs = seen.before_run, seen.after_run
            known = replace(known, before_run=runs[0], after_run=runs[1], kind=seen.kind)
        extent = known.extent if seen.of_the_node else seen.extent  # its alert may name commits
        return replace(
            known, strong=seen.strong, before=seen.before, after=seen.after, extent=extent
        )
    if known.series_id is None:
        return known
    if len(timeline.runs) - timeline.span(known)[1] <= _PATIENCE:
        return replace(known, strong=False)
    withdrawn = replace(known, remark=Reason.WITHDRAWN.value, reason=Reason.WITHDRAWN)
    return replace(withdrawn, strong=False, standing=Standing.NOT_REPRODUCED)
