"""A comparison as the Markdown of a pull-request comment."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchsys.report import causes, markdown, numbers, verdicts, wording
from benchsys.report.mean_changes import worth_showing
from benchsys.spec.comparison import Comparison, Row

_TITLES = {
    "broken": "Broken",
    "slower": "Slower",
    "accepted": "Slower, and accepted",
    "inconclusive": "Inconclusive",
    "fixed": "Fixed",
    "faster": "Faster",
    "removed": "Removed",
    "new": "New",
    "known": "Known defects",
    "already broken": "Already broken on the base",
    "skipped": "Skipped",
    "same": "Unchanged",
}
_IN_FULL = ("broken", "slower", "accepted")
_UNFOLDED = (*_IN_FULL, "fixed", "faster")
_HEADER = "| Case | Metric | Base | Head | Change | 95% interval |\n|---|---|--:|--:|--:|---|"
_PLAIN_HEADER = "| Case | Note |\n|---|---|"
_PROBLEMS, _MEANS = 5, 8
_EXPLAINED = 10  # the slowdowns that keep their causes, where there is no room for all


class _Entry(NamedTuple):
    section: str
    """A `Row.word`, or "blind"."""
    row: Row
    text: str


def marker(name: str) -> str:
    """The first line of a comment, by which it is found again."""
    return f"<!-- {name} -->"


def comment(
    comparison: Comparison, name: str, limit: int, link: str | None, accept_label: str
) -> str:
    """At most `limit` bytes. Whole rows are cut to fit, the least important first."""
    entries, means = _entries(comparison, len(comparison.rows)), _means(comparison)

    def page(count: int) -> str:
        parts = [
            f"{marker(name)}\n## {_icon(comparison)} {name}: {verdicts.tally(comparison)}",
            *(markdown.block(p.splitlines()) for p in comparison.problems[:_PROBLEMS]),
            *means,
            *_sections(entries[:count], comparison),
            *_footer(comparison, len(entries) - count, link, accept_label),
        ]
        return "\n\n".join(parts) + "\n"

    if len((whole := page(len(entries))).encode()) <= limit:
        return whole
    if len(page(sum(entry.section in _IN_FULL for entry in entries)).encode()) > limit:
        entries = _entries(comparison, comparison.counts["broken"] + _EXPLAINED)
        if len((whole := page(len(entries))).encode()) <= limit:
            return whole
    fitting = bisect.bisect(range(len(entries)), limit, key=lambda n: len(page(n).encode()))
    return page(max(fitting - 1, 0))


def _icon(comparison: Comparison) -> str:
    passed = "⚠️" if comparison.blind_count else "✅"
    return {0: passed, 1: "❌"}.get(comparison.exit_code, "⚠️")


def _means(comparison: Comparison) -> list[str]:
    shown = worth_showing(comparison)[:_MEANS]
    lines = [f"- Geometric mean, {markdown.code(name)}: {figures}" for name, figures in shown]
    return ["\n".join(lines)] if lines else []


def _entries(comparison: Comparison, explained: int) -> list[_Entry]:
    """A blind case keeps its verdicts, and is listed once more, right after the findings."""
    entries = [
        _Entry(row.word, row, _entry(row, comparison, with_causes=place < explained))
        for place, row in enumerate(verdicts.by_importance(comparison))
    ]
    blind = [_Entry("blind", row, _blind_entry(row, comparison)) for row in comparison.blind_rows]
    findings = sum(entry.section in _IN_FULL for entry in entries)
    return [*entries[:findings], *blind, *entries[findings:]]


def _blind_entry(row: Row, comparison: Comparison) -> str:
    detail = markdown.block(row.blind, verdicts.command(row, comparison))
    return f"- {markdown.code(verdicts.label(row, comparison))}\n\n{detail}"


def _entry(row: Row, comparison: Comparison, with_causes: bool) -> str:
    label = verdicts.label(row, comparison)
    if row.word in _IN_FULL:
        size = f"**{verdicts.change(row)}** " if row.metric else ""
        detail = markdown.block(verdicts.account(row), verdicts.command(row, comparison))
        if with_causes and (why := causes.account(row.explanation)):
            detail += f"\n\n{markdown.block(why, most=len(why))}"
        return f"- {size}{markdown.code(label)}\n\n{detail}"
    if row.metric is None:
        return f"| {markdown.cell(label)} | {markdown.cell('; '.join(verdicts.account(row)[:3]))} |"
    named = map(markdown.cell, (label, verdicts.metric_name(row.metric)))
    change = verdicts.worded(row)
    cells = (*named, change.before, change.after, change.brief, change.interval)
    return f"| {' | '.join(cells)} |"


def _sections(entries: Sequence[_Entry], comparison: Comparison) -> Iterator[str]:
    counts = comparison.counts
    for word, group in itertools.groupby(entries, lambda entry: entry.section):
        if word == "blind":
            heading = f"### Blind ({comparison.blind_count:,})\n\n{wording.BLIND}."
            yield "\n\n".join([heading, *(entry.text for entry in group)])
            continue
        own, title = list(group), f"{_TITLES[word]} ({counts[word]:,})"
        if word in _IN_FULL:
            body = "\n\n".join(entry.text for entry in own)
        else:
            tables = {
                header: [text for _, row, text in own if (row.metric is None) == plain]
                for header, plain in ((_HEADER, False), (_PLAIN_HEADER, True))
            }
            body = "\n\n".join("\n".join([head, *rows]) for head, rows in tables.items() if rows)
        if word in _UNFOLDED:
            yield f"### {title}\n\n{body}"
        else:
            yield f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _footer(comparison: Comparison, cut: int, link: str | None, label: str) -> Iterator[str]:
    if cut:
        yield f"{numbers.plural(cut, 'more row')} did not fit; the saved report has them all."
    if comparison.counts["slower"]:
        yield f"If the slowdown is intended, add the label {markdown.code(label)}."
    base, head = (markdown.code(verdicts.side_name(r)) for r in (comparison.base, comparison.head))
    more = f" [Samples and history]({link})." if link else ""
    if comparison.unaffected:
        yield "`--changed` skips a case if nothing that it imports, loads or reads differs."
    timed = comparison.rows or not comparison.unaffected
    how = ", timed in alternation on the same worker" if timed else ""
    yield f"{head} against {base}{how}.{more}"
