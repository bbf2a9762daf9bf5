"""Alerts on a terminal."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from benchsys.report import alerts as words
from benchsys.report import causes
from benchsys.report.terminal import text
from benchsys.spec.alert import Alert, State

_STYLES = {State.CONFIRMED: "bold red", State.OPEN: "bold yellow", State.FIXED: "green"}
_CHANGES_SHOWN = 3
_INDENT = " " * 4


def listing(alerts: Iterable[Alert], in_full: bool = False) -> Iterator[Text]:
    for alert in alerts:
        yield from _alert(alert, in_full)
        yield Text()


def _alert(alert: Alert, in_full: bool) -> Iterator[Text]:
    where, *rest = words.cause(alert)
    state = Text(words.state_word(alert), _STYLES.get(alert.state, "dim"))
    yield Text.assemble(Text(f"alert {alert.id}", "bold"), "  ", state, "  ", text(where, "bold"))
    if link := words.commits_link(alert):
        yield text(link, "cyan", _INDENT)
    yield from (text(line, indent=_INDENT) for line in rest)
    changes = alert.ranked if in_full else alert.live_changes or alert.ranked
    profiled = alert.profiled
    for change in changes[: None if in_full else _CHANGES_SHOWN]:
        yield text(
            words.subject(change) if in_full else change.benchmark.case.label, indent=_INDENT
        )
        standing = f" [{change.standing}]" if in_full else ""
        yield text(words.what(change) + standing, indent=_INDENT + "  ")
        if in_full or change is profiled:
            yield from causes.lines(change.explanation, in_full, _INDENT + "  ")
    if not in_full and len(changes) > _CHANGES_SHOWN:
        more = f"and {len(changes) - _CHANGES_SHOWN:,} more: `benchsys alerts show {alert.id}`"
        yield text(more, "dim", _INDENT)
    if in_full and alert.versions:
        yield text(f"all versions: {words.versions(alert, None)}", "dim", _INDENT)
    for event in alert.events if in_full else [e for e in alert.events if e.note][-1:]:
        said = ": ".join(filter(None, [event.state, event.note]))
        yield text(f"{event.at:%Y-%m-%d %H:%M} {said}", "dim", _INDENT)
    if alert.state.live and (command := words.command(alert)):
        yield text(command, "cyan", _INDENT)
