"""Alerts as one message to a Slack-compatible incoming webhook."""

import html
from collections.abc import Sequence

import httpx

from benchsys.errors import UsageError
from benchsys.report import alerts as words
from benchsys.report import causes, numbers
from benchsys.settings import Settings
from benchsys.spec.alert import Alert

PER_MESSAGE = 20
"""Slack cuts a text at 40,000 characters, and Mattermost splits one at 16,383."""
_TEXT, _ROOM = 160, 16_000


def check_address(url: str) -> None:
    """The address is a secret, so no message shows it."""
    try:
        if httpx.URL(url).scheme in ("http", "https") and httpx.URL(url).host:
            return
    except httpx.InvalidURL:
        pass
    raise UsageError("the webhook must be an http:// or https:// address")


def _code(text: str) -> str:
    """Slack reads mentions and links in angle brackets, and other markup outside backticks."""
    flat = " ".join(numbers.printable(text).replace("`", "'").split())
    cut = f"{flat[:_TEXT]}…" if len(flat) > _TEXT else flat
    return f"`{html.escape(cut, quote=False)}`"


def _commits(alert: Alert) -> list[str]:
    link = words.commits_link(alert)
    return [f"<{html.escape(link, quote=False)}|see what changed>"] if link else []


def _profile(alert: Alert) -> list[str]:
    if (change := alert.profiled) is None or (found := change.explanation) is None:
        return []
    doubt = [causes.doubt(found)] if causes.doubt(found) else []
    said = [*doubt, *map(causes.brief, found.causes[: causes.TOP]), *causes.remarks(found)[:1]]
    other = change.benchmark != alert.live_changes[0].benchmark
    whose = f" of {_code(change.benchmark.case.label)}" if other else ""
    return [f"Profile{whose}: {' '.join(map(_code, said))}"] if said else []


def message(settings: Settings, alerts: Sequence[Alert]) -> str:
    entries = [
        f"*benchsys*: {numbers.plural(len(alerts), 'new alert')} in {_code(settings.project)}"
    ]
    profiles = []
    for alert in alerts[:PER_MESSAGE]:
        link, (lead, *rest) = settings.link(f"alerts/{alert.id}"), alert.live_changes
        name = f"<{link}|Alert {alert.id}>" if link else f"Alert {alert.id}"
        more = f", and {len(rest):,} more" if rest else ""
        again = " (you may have had this already)" if alert.may_repeat else ""
        lines = [
            f"*{name}*: {words.size(lead)}, {words.state_word(alert)}{again}",
            f"{_code(lead.benchmark.case.label)} {_code(words.what(lead))}{more}",
            " ".join([*map(_code, words.cause(alert)), *_commits(alert)]),
        ]
        entries.append("\n".join(lines))
        profiles.append(_profile(alert))
    for place, profile in enumerate(profiles, 1):  # the gravest first, while there is room
        if sum(map(len, [*entries, *profile])) <= _ROOM:
            entries[place] = "\n".join([entries[place], *profile])
    if len(alerts) > PER_MESSAGE:
        entries.append(
            f"{len(alerts) - PER_MESSAGE:,} lesser ones are listed by `benchsys alerts`."
        )
    return "\n\n".join(entries)
