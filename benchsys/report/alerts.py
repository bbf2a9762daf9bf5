"""The sentences about an alert, worded once for every report; and its JSON."""

import shlex
from typing import Any

from benchsys.kinds.registry import KINDS
from benchsys.report import causes, changes, numbers, verdicts, wording
from benchsys.spec.alert import Alert, Change, Extent, Standing, State
from benchsys.spec.compilation import NOUNS
from benchsys.spec.phrases import listed
from benchsys.spec.result import Commit, Result, Status
from benchsys.store.scans import Unscanned

ON_AVERAGE = "on average over related cases"
_FIRST = (*wording.LIBRARIES, "python", "linux", "glibc")
_VERSIONS_SHOWN = 4


def state_word(alert: Alert) -> str:
    """An open alert that cannot be measured again says so."""
    stuck = {change.standing for change in alert.live_changes} == {Standing.UNCONFIRMED}
    return "unconfirmed" if alert.state is State.OPEN and stuck else alert.state.value


def worded(change: Change) -> changes.Worded:
    """For one in a series."""
    paired = change.ratio and change.before and change.ratio * change.before
    figures = change.ratio, change.low, change.high
    after = paired or change.after or 0.0
    return changes.worded(change.before or 0.0, after, change.unit, changes.WORSE, *figures)


def size(change: Change) -> str:
    """It holds no text of the user's."""
    if change.series_id is None:
        return change.status or "vanished"
    if change.metric in NOUNS:
        more = round((change.after or 0) - (change.before or 0))
        return numbers.plural(more, f"more {NOUNS[change.metric]}")
    return worded(change).brief


def what(change: Change) -> str:
    if change.series_id is None:
        happened = f"now {change.status}" if change.status else "no longer run"
        return ": ".join(filter(None, [happened, change.message.partition("\n")[0]]))
    text = verdicts.figures(change.metric or "", worded(change))
    text += ", as a slow drift" if change.kind == "drift" else ""
    text += f", {ON_AVERAGE}" if change.extent is Extent.RELATED else ""
    return "; ".join([text, *change.message.splitlines()[:1]])


def subject(change: Change) -> str:
    return f"{change.benchmark.case.label} on {change.benchmark.hardware}"


def machine(change: Change) -> str:
    hardware, host = change.benchmark.machine
    return host or hardware or "the machine"


def commit_text(commit: Commit) -> str:
    return f"{commit.short} {commit.subject or ''}".strip()


def commits(alert: Alert) -> str:
    good, bad = alert.last_good, alert.first_bad
    if alert.culprit:
        return f"caused by {commit_text(alert.culprit)}"
    if good is None or bad is None:
        if (lead := alert.ranked[0]).of_the_node:
            happened = f"all cases on {machine(lead)} slowed down alike in run {lead.after_run}"
            return f"{happened}: suspect the machine, not a commit"
        return "no commit is known"
    if good.sha == bad.sha:
        return f"at the same commit, {good.short}"
    if alert.commit_count == 1:
        return f"in one commit, {commit_text(bad)}"
    return f"somewhere in {range_name(alert)}, {good.short}..{bad.short}"


def range_name(alert: Alert) -> str:
    return f"a range of {f'{alert.commit_count:,} ' if alert.commit_count else ''}commits"


def commits_link(alert: Alert) -> str | None:
    """To the one commit that is left, or else to the range."""
    good, bad = alert.last_good, alert.culprit or alert.first_bad
    if bad and (alert.culprit or alert.commit_count == 1 or (good and good.sha == bad.sha)):
        return alert.forge.commit(bad.sha)
    return alert.forge.range(good.sha, bad.sha) if good and bad else None


def unscanned(found: Unscanned) -> str:
    if found.runs:
        return f"detection has not seen {numbers.plural(found.runs, 'run')} of the history"
    return f"{numbers.plural(found.removed, 'run')} left the history since the last detection"


def scan_fields(found: Unscanned) -> dict[str, Any]:
    return {"scanned": not found, "unscanned_runs": found.runs}


def versions(alert: Alert, limit: int | None = _VERSIONS_SHOWN) -> str:
    names = sorted(
        alert.versions, key=lambda n: (_FIRST.index(n) if n in _FIRST else len(_FIRST), n)
    )
    shown = [
        f"{name} {alert.versions[name][0] or 'absent'} to {alert.versions[name][1] or 'absent'}"
        for name in names
    ]
    return listed(shown, limit)


def cause(alert: Alert) -> list[str]:
    """What changed between the two runs, and how sure that is."""
    lead = alert.ranked[0]
    lines = [commits(alert)]
    if alert.versions and not alert.culprit:
        lines.append(f"versions: {versions(alert)}")
    if lead.standing is Standing.CONFIRMED:
        lines.append("not yet bisected")
    return [*lines, lead.remark] if lead.remark else lines


def command(alert: Alert) -> str:
    """It measures the gravest change again; empty if nothing can."""
    lead, good, bad = alert.ranked[0], alert.last_good, alert.first_bad
    case = lead.benchmark.case
    if not (good and bad and good.sha != bad.sha and KINDS.get(case.kind)):
        return ""
    words = ["benchsys", "compare", good.sha[:12], bad.sha[:12], "-k", case.id]
    words += ["--suite", lead.suite] if lead.suite else []
    if lead.extent is Extent.RELATED:  # the usual threshold would call it the same
        words += ["--threshold", f"{round(50 * lead.severity[1], 1):g}%"]
    words += [word for path in lead.options.get("paths", ()) for word in ("--jobs", path)]
    if "seed" in lead.options:  # a change that an earlier release stored has no options
        result = Result(case, Status.PASS, seed=lead.options["seed"])
        words += wording.replay_arguments(result, lead.options)
    return shlex.join(words)


def change_fields(change: Change) -> dict[str, Any]:
    case = change.benchmark.case
    own = "kind extent series_id metric unit before after low high strong".split()
    return {
        "case_id": case.id,
        **{name: getattr(case, name) for name in ("job", "impl", "dtype", "params", "device")},
        "hardware": change.benchmark.hardware,
        **{name: getattr(change, name) for name in own},
        "ratio": change.effect,
        "state": change.standing.value,
        "status": change.status or None,
        "message": change.message,
        "remark": change.remark,
        "before_run": change.before_run,
        "after_run": change.after_run,
        **causes.fields(change.explanation),
    }


def fields(alert: Alert) -> dict[str, Any]:
    named = {"last_good": alert.last_good, "first_bad": alert.first_bad, "culprit": alert.culprit}
    return {
        "id": alert.id,
        "state": alert.state.value,
        "summary": f"{subject(alert.ranked[0])}: {what(alert.ranked[0])}",
        **{name: commit and commit.sha for name, commit in named.items()},
        "culprit_subject": alert.culprit and alert.culprit.subject,
        "commit_count": alert.commit_count,
        "commits_url": commits_link(alert),
        "versions": alert.versions,
        "skipped_commits": alert.skipped,
        "comparison": alert.comparison_id,
        "opened": alert.opened_at.isoformat(),
        "notified": alert.notified_at and alert.notified_at.isoformat(),
        "changes": [change_fields(change) for change in alert.ranked],
        "events": [
            {"at": event.at.isoformat(), "state": event.state, "note": event.note}
            for event in alert.events
        ],
    }
