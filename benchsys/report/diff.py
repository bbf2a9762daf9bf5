"""A diff of two stored runs: its sentences, on a terminal and as JSON."""

import itertools
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from rich.text import Text

from benchsys.report import comparison, documents, numbers, verdicts, wording
from benchsys.report.terminal import text
from benchsys.spec.comparison import BASE, HEAD, Verdict
from benchsys.spec.diff import Diff, DiffRow, Evidence
from benchsys.spec.result import Run

UNPAIRED = (
    "These runs were not paired: they were measured apart, so each range allows for drift between "
    "runs. `benchsys compare` measures both sides in turns, and resolves far smaller changes."
)
_EVIDENCE = {
    Evidence.HISTORY: "by the series' history",
    Evidence.ROUNDS: "by the rounds and an assumed drift",
    Evidence.INTERVALS: "by the two intervals",
}
_STYLES = {"broken": "bold red", "slower": "bold red", "fixed": "green", "faster": "green"}
_LISTED = {"broken": 30, "slower": 30, "faster": 30, "same": 0, "skipped": 0}
_LISTED_OTHERWISE, _FACTS_LISTED = 10, 8
_ABSENT = "none"


def by_importance(diff: Diff) -> list[DiffRow]:
    return sorted(diff.rows, key=verdicts.importance)


def tally(diff: Diff) -> str:
    counts = diff.counts
    counted = ", ".join(f"{counts[word]:,} {word}" for word in verdicts.WORDS if counts[word])
    return counted if diff.shared else f"the runs have no case in common: {counted or 'no rows'}"


def side_name(run: Run) -> str:
    origin = f"imported from {run.options.get('file')}" if run.kind == "import" else run.suite
    commit = run.commit.short + " dirty" * run.dirty if run.commit else ""
    return f"run {run.id} ({', '.join(filter(None, [origin, commit, f'{run.started:%Y-%m-%d}']))})"


def label(row: DiffRow, named: bool) -> str:
    """`named`: whether the diff has several pairs of hardware classes to tell apart."""
    classes = dict.fromkeys(result.hardware for result in (row.base, row.head) if result)
    name = row.result.case.label or row.result.case.file
    return f"{name} on {', then '.join(classes)}" if named else name


def has_many_classes(diff: Diff) -> bool:
    return any(len(_classes(diff, side)) > 1 for side in (BASE, HEAD))


def account(row: DiffRow) -> list[str]:
    lines = verdicts.account(row)
    if row.evidence in _EVIDENCE:
        lines[0] += f", {_EVIDENCE[row.evidence]}"
    if row.verdict in (Verdict.NEW, Verdict.REMOVED):
        states = (result.status.value if result else "absent" for result in (row.base, row.head))
        lines.insert(0, "{} on the base, {} on the head".format(*states))
    return lines + [f"blind: {cause}" for cause in row.blind]


def mean_text(diff: Diff) -> str:
    if not (mean := diff.mean):
        return ""
    ends = [numbers.with_unit(end, "x") for end in (mean.low, mean.high) if end]
    within = " to ".join(ends) or "no range, as some are single values"
    left = f"; {mean.left_out:,} more have no speed on one side" if mean.left_out else ""
    return (
        f"the head's speed-up, as a geometric mean of {numbers.plural(mean.cases, 'case')}: "
        f"{numbers.with_unit(mean.speedup, 'x')} ({within}){left}"
    )


def resolution_text(diff: Diff) -> str:
    """How much an inconclusive row leaves open."""
    open_rows = [row for row in diff.rows if row.word == "inconclusive" and row.speedup]
    if not (widths := [(r.high / r.low) ** 0.5 for r in open_rows if r.low and r.high]):
        return ""
    share = statistics.median(widths) - 1
    return f"inconclusive does not mean unchanged: the typical range is ±{numbers.share(share)}"


def _classes(diff: Diff, side: str) -> set[str]:
    results = (row.base if side == BASE else row.head for row in diff.rows)
    return {result.hardware for result in results if result and result.status.value != "skipped"}


def _flat(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in facts.items():
        if name == "packages":
            yield from value.items()
        elif name == "memory_bytes" and isinstance(value, int):
            yield "memory", numbers.size(value)
        elif name not in ("cpu", "host") and isinstance(value, str | int | float):
            yield f"has {name}" if isinstance(value, bool) else name, str(value)


def environment(diff: Diff) -> list[dict[str, str]]:
    """What differs between the two sides' machines: the likeliest causes of a change first."""
    sides = []
    for side, run in ((BASE, diff.base), (HEAD, diff.head)):
        facts = {"hardware": _classes(diff, side), "node": set(diff.nodes[side]) - {""}}
        for name, value in (fact for node in diff.nodes[side].values() for fact in _flat(node)):
            facts.setdefault(name, set()).add(str(value))
        sides.append(facts | {"suite": {run.suite} - {""}})
    first = ["hardware", *wording.LIBRARIES, "python", "node", "cores", "memory", "suite"]
    base, head = sides
    names = sorted(base.keys() | head.keys(), key=lambda n: (n not in base or n not in head, n))
    return [
        {"name": name, BASE: before or _ABSENT, HEAD: after or _ABSENT}
        for name in dict.fromkeys([*first, *names])
        for before, after in [["; ".join(sorted(facts.get(name, ()))) for facts in sides]]
        if before != after
    ]


def lines(diff: Diff, verbose: bool) -> Iterator[Text]:
    """The least important come first, so that the findings are what stays on the screen."""
    named = has_many_classes(diff)
    groups = itertools.groupby(by_importance(diff), lambda row: row.word)
    for word, rows in reversed([(word, list(rows)) for word, rows in groups]):
        shown = rows if verbose else rows[: _LISTED.get(word, _LISTED_OTHERWISE)]
        for row in shown:
            style = _STYLES.get(word, "dim" if word in ("same", "skipped") else "yellow")
            yield Text.assemble(Text(word, style), "  ", text(label(row, named)))
            yield from (text(line, indent=" " * 4) for line in account(row))
        if shown and len(shown) < len(rows):
            yield Text(f"{len(rows) - len(shown):,} more {word}; -v lists them", "dim")
        yield from [Text()] if shown else []
    yield text(f"base: {side_name(diff.base)}")
    yield text(f"head: {side_name(diff.head)}")
    facts = environment(diff)
    for fact in facts if verbose else facts[:_FACTS_LISTED]:
        yield text("{name}: {base} -> {head}".format(**fact), indent="  ")
    if not verbose and len(facts) > _FACTS_LISTED:
        yield Text(f"  {len(facts) - _FACTS_LISTED:,} more differences; -v lists them", "dim")
    if not facts:
        yield Text("  nothing that was recorded differs between their environments", "dim")
    yield Text(UNPAIRED, "yellow")
    yield from (text(f"warning: {problem}", "yellow") for problem in diff.problems)
    yield from map(Text, filter(None, [mean_text(diff), resolution_text(diff)]))
    style = (
        "bold red" if diff.exit_code else "bold" if diff.counts["inconclusive"] else "bold green"
    )
    yield Text(tally(diff), style)


def row_fields(row: DiffRow) -> dict[str, Any]:
    """As in a comparison, with the base's hardware class and what the range rests on."""
    return comparison.row_fields(row) | {
        "evidence": row.evidence,
        "base_id": row.base and row.base.id,
        "base_hardware": row.base and row.base.hardware,
        "head_status": row.head and row.head.status.value,
    }


def diff_fields(diff: Diff) -> dict[str, Any]:
    return {
        "paired": False,
        BASE: documents.run_fields(diff.base),
        HEAD: documents.run_fields(diff.head),
        "counts": diff.counts,
        "geometric_mean": diff.mean and asdict(diff.mean),
        "environment": environment(diff),
        "problems": diff.problems,
    }


def print_json(diff: Diff) -> None:
    documents.print_document("results", map(row_fields, by_importance(diff)), **diff_fields(diff))
