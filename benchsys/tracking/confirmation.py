"""Measuring each suspected change again: the last good commit against the first bad one."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from benchsys.errors import UsageError, raise_if_machine_fault
from benchsys.spec.alert import Alert, Change, Reason, Standing
from benchsys.spec.comparison import Comparison, Row
from benchsys.spec.metrics import COMPILATION
from benchsys.spec.result import Commit, Status
from benchsys.store import alerts, histories
from benchsys.tracking.remeasuring import Remeasurer
from benchsys.tracking.suspects import Answer, answers, questions, suspect_of
from benchsys.tracking.timeline import Timeline

_WIDER = 3  # commits on each side, for a step that noise has misplaced


def timeline_of(remeasurer: Remeasurer) -> Timeline:
    with remeasurer.database.transaction() as connection:
        return Timeline(histories.runs(connection, remeasurer.project.settings.project))


def confirm(
    remeasurer: Remeasurer, minutes: float, ids: Collection[int] | None = None
) -> list[Alert]:
    """The alerts that it looked at, the gravest first. What the time does not allow stays open."""
    deadline, name = time.monotonic() + 60 * minutes, remeasurer.project.settings.project
    timeline, seen = timeline_of(remeasurer), []
    for alert in alerts.load(remeasurer.database, name, ids):
        spans = defaultdict(list)
        for change in alert.ranked if alert.state.live else ():
            if change.standing is Standing.OPEN or _may_be_possible_now(change):
                spans[change.before_run, change.after_run].append(change)
        for changes in spans.values():
            for found, comparison in _Attempt(remeasurer, timeline, alert, deadline).on(changes):
                alert = _record(remeasurer, timeline, alert, found, comparison)
        if spans:
            seen.append(alert)
    return seen


def _may_be_possible_now(change: Change) -> bool:
    return change.standing is Standing.UNCONFIRMED and change.reason is not None


def _record(
    remeasurer: Remeasurer,
    timeline: Timeline,
    alert: Alert,
    found: Sequence[Change],
    comparison: Comparison | None,
) -> Alert:
    """On the alert as it is now: somebody may have triaged it meanwhile."""
    with alerts.editing(
        remeasurer.database, remeasurer.project.settings.project, [alert.id or 0]
    ) as editor:
        (alert,), updates = editor.alerts.values(), {change.id: change for change in found}
        proven = [change for change in found if change.standing.proven]
        if proven and comparison and not any(c.standing.proven for c in alert.changes):
            good, bad = (
                timeline[run].commit for run in (proven[0].before_run, proven[0].after_run)
            )
            alert = replace(alert, comparison_id=comparison.id, last_good=good, first_bad=bad)
        changes = (updates.get(c.id, c) if c.standing.live else c for c in alert.changes)
        return editor.put(alert.with_changes(tuple(changes)))


class _Attempt:
    """On changes between the same two runs."""

    def __init__(
        self, remeasurer: Remeasurer, timeline: Timeline, alert: Alert, deadline: float
    ) -> None:
        self._remeasurer, self._timeline, self._deadline = remeasurer, timeline, deadline
        self._new_environment = bool(alert.versions)

    def on(self, changes: list[Change]) -> Iterator[tuple[list[Change], Comparison | None]]:
        if reason := self._obstacle(changes[0]):
            yield [_unconfirmed(change, reason) for change in changes], None
            return
        if time.monotonic() >= self._deadline:
            return
        has = self._remeasurer.has
        yield (
            [_unconfirmed(c, Reason.NO_NODE) for c in changes if not has(c.benchmark)],
            None,
        )
        found, comparison = self._measure([c for c in changes if has(c.benchmark)])
        absent = {c.id: c for c in found if c.standing is not Standing.CONFIRMED and c.metric}
        if absent and (wider := self._wider(changes[0])):
            yield [change for change in found if change.id not in absent], comparison
            found, comparison = self._measure(
                [replace(c, before_run=wider[0], after_run=wider[1]) for c in absent.values()]
            )
        yield found, comparison

    def _obstacle(self, change: Change) -> str:
        if not self._timeline.holds(change):
            return "its commits are no longer on the branch"
        runs = [self._timeline[run] for run in (change.before_run, change.after_run)]
        if any(run.kind == "import" for run in runs):
            return "it was imported"
        if not all(run.commit for run in runs):
            return "its runs name no commit"
        if len(commits := self._commits(change)) < 2:
            return Reason.NO_COMMITS
        unchanged = commits[0] == commits[1] and self._new_environment and change.metric
        return "the environment changed, and the code did not" if unchanged else ""

    def _commits(self, change: Change) -> list[Commit]:
        ends = (change.before_run, change.after_run)
        return self._remeasurer.commits(self._timeline[run].commit for run in ends)

    def _wider(self, change: Change) -> tuple[int, int] | None:
        """Two runs further out, if they have other commits."""
        rank, (start, end) = self._timeline.rank, self._timeline.commits_of(change)
        near = [
            run.id
            for run in self._timeline.runs
            if start - _WIDER <= rank[run.id] <= end + _WIDER and run.kind == "sweep" and run.commit
        ]
        commits = self._commits(replace(change, before_run=near[0], after_run=near[-1]))
        return (
            (near[0], near[-1]) if len(commits) == 2 and commits != self._commits(change) else None
        )

    def _measure(self, changes: list[Change]) -> tuple[list[Change], Comparison | None]:
        """Without those that the deadline or a lost node cut off."""
        if not changes or time.monotonic() >= self._deadline:
            return [], None
        remeasurer, commits = self._remeasurer, self._commits(changes[0])
        if commits[0] == commits[1] and all(change.metric for change in changes):
            return [self._absent(change, "the code is the same") for change in changes], None
        suspects = [suspect_of(remeasurer, change) for change in changes]
        try:
            options = remeasurer.options_like(changes[0].after_run)
            comparison = remeasurer.compare(
                commits,
                options,
                questions(suspects, False),
                "confirm",
                self._deadline,
                explains=True,
            )
        except UsageError as error:
            raise_if_machine_fault(error)
            return [_unconfirmed(change, str(error)) for change in changes], None
        unbuilt = any(remeasurer.side(commit, options).unbuilt for commit in commits)
        rows, cut_short = (
            remeasurer.rows(comparison),
            comparison.head.state != "finished" and not unbuilt,
        )
        found = answers(suspects, rows, False)
        return [
            self._judged(change, *found[suspect], comparison)
            for change, suspect in zip(changes, suspects, strict=True)
            if suspect.key in rows or not cut_short
        ], comparison

    def _judged(self, change: Change, found: Answer, row: Row | None, whole: Comparison) -> Change:
        change = replace(change, remark="", reason=None)
        if row and row.metric == change.metric and found is Answer.PRESENT:
            change = replace(change, ratio=row.ratio, low=row.low, high=row.high)
            change = replace(change, message=row.message) if row.metric in COMPILATION else change
        if found is Answer.PRESENT:
            return replace(change.explained_by(row), standing=Standing.CONFIRMED)
        if found is Answer.OLDER:
            cause = "in today's environment" if self._new_environment else "with this run's seed"
            remark = f"the last good commit fails too, {cause}"
            return replace(change, standing=Standing.LOCATED, remark=remark)
        if found is Answer.ABSENT:
            return self._absent(change, "paired rounds do not show it")
        if found is Answer.UNCLEAR:
            return _unconfirmed(change, "paired rounds were inconclusive")
        if row and any(side and side.status is Status.CRASH for side in (row.base, row.head)):
            return _unconfirmed(change, Reason.CRASHED)  # it may have been killed from outside
        causes = [row.message if row else "", *whole.problems, *(r.message for r in whole.rows)]
        return _unconfirmed(change, next(filter(None, causes), "the case cannot be run again"))

    def _absent(self, change: Change, remark: str) -> Change:
        """Both commits ran in today's environment, so its own effect cancelled."""
        if self._new_environment and change.metric:
            return _unconfirmed(change, "the commits do not differ, but the environment changed")
        return replace(change, standing=Standing.NOT_REPRODUCED, remark=remark, reason=None)


def _unconfirmed(change: Change, why: Reason | str) -> Change:
    remark, reason = why.partition("\n")[0][:300], why if isinstance(why, Reason) else None
    return replace(change, standing=Standing.UNCONFIRMED, remark=remark, reason=reason)
