"""The morning's alerts as Markdown."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from benchsys.report import alerts as words
from benchsys.report import causes, markdown, numbers, verdicts, wording
from benchsys.settings import Settings
from benchsys.spec.alert import Alert, Change
from benchsys.spec.compilation import NOUNS
from benchsys.spec.result import Outcome

_CHANGES_SHOWN = 3
_FAILURES_SHOWN = 20


def digest(
    settings: Settings,
    new: Sequence[Alert],
    standing: Sequence[Alert],
    sweep: Outcome | None,
    problems: Sequence[str],
) -> str:
    """`standing` are the alerts that were told before, and that nobody has dealt with."""
    news = numbers.plural(len(new), "new alert") if new else "no new alert"
    parts = [f"# {markdown.code(settings.project)}, {datetime.now(UTC):%Y-%m-%d}: {news}"]
    if problems:
        parts += [
            "## The night did not finish",
            *(markdown.block(p.splitlines()) for p in problems),
        ]
    parts += [part for alert in new for part in _alert(alert, settings)]
    if standing:
        rows = (
            f"| {_name(alert, settings)} | {_size(alert.ranked[0], markdown.cell)} "
            f"| {markdown.cell(alert.ranked[0].benchmark.case.label)} "
            f"| {_linked(markdown.cell(words.commits(alert)), alert)} |"
            for alert in standing
        )
        header = ["| Alert | Change | Case | Cause |", "|---|--:|---|---|"]
        parts += ["## Still open", "\n".join([*header, *rows])]
    return "\n\n".join([*parts, *(_sweep(sweep) if sweep else ())]) + "\n"


def _name(alert: Alert, settings: Settings) -> str:
    link = settings.link(f"alerts/{alert.id}")
    return f"[Alert {alert.id}]({link})" if link else f"Alert {alert.id}"


def _size(change: Change, quoted: Callable[[str], str]) -> str:
    """With its metric, which a count of graph breaks or the like names anyway."""
    if change.metric is None or change.metric in NOUNS:
        return words.size(change)
    return f"{quoted(verdicts.metric_name(change.metric))} {words.size(change)}"


def _linked(text: str, alert: Alert) -> str:
    return f"[{text}]({link})" if (link := words.commits_link(alert)) else text


def _alert(alert: Alert, settings: Settings) -> Iterator[str]:
    changes = alert.live_changes
    size = _size(changes[0], markdown.code) + " on a whole machine" * changes[0].of_the_node
    yield f"## {_name(alert, settings)}: {size}, {words.state_word(alert)}"
    where, *rest = map(markdown.code, words.cause(alert))
    lines = [f"- {line}" for line in (_linked(where, alert), *rest)]
    lines += [
        f"- {markdown.code(words.subject(change))}: {markdown.code(words.what(change))}"
        for change in changes[:_CHANGES_SHOWN]
    ]
    if len(changes) > _CHANGES_SHOWN:
        lines.append(f"- and {len(changes) - _CHANGES_SHOWN:,} more")
    yield "\n".join(lines)
    if (change := alert.profiled) and (why := causes.account(change.explanation)):
        yield f"The profile of {markdown.code(change.benchmark.case.label)}:"
        yield markdown.block(why, most=len(why))
    if command := words.command(alert):
        yield markdown.block([], command)


def _sweep(sweep: Outcome) -> Iterator[str]:
    state = "" if sweep.run.state == "finished" else f", {sweep.run.state}"
    tally = wording.tally_text(wording.count_statuses(sweep.results))
    yield f"## Run {sweep.run.id}{state}: {tally}"
    failing = [result for result in sweep.results if result.finding]
    lines = [f"- {markdown.code(problem)}" for problem in sweep.problems]
    lines += [f"- {r.status}: {markdown.code(r.case.label)}" for r in failing[:_FAILURES_SHOWN]]
    if len(failing) > _FAILURES_SHOWN:
        lines.append(f"- and {len(failing) - _FAILURES_SHOWN:,} more")
    if lines:
        yield "\n".join(lines)
