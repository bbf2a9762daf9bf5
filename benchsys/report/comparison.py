"""A comparison on a terminal, and as JSON."""

import itertools
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rich.text import Text

from benchsys.report import causes, documents, verdicts, wording
from benchsys.report.mean_changes import mean_changes, worth_showing
from benchsys.report.terminal import text
from benchsys.spec.comparison import Comparison, Row
from benchsys.spec.phrases import listed

_STYLES = {"broken": "bold red", "slower": "bold red", "fixed": "green", "faster": "green"}
_LISTED = 10
_INDENT = " " * 4


def lines(comparison: Comparison, verbose: bool) -> Iterator[Text]:
    """The least important come first, so that the findings are what stays on the screen."""
    groups = itertools.groupby(verdicts.by_importance(comparison), lambda row: row.word)
    for word, rows in reversed([(word, list(rows)) for word, rows in groups]):
        limit = None if verbose else _LISTED * (1 if word == "skipped" else 3)
        for row in rows[:limit]:
            yield from _row(row, comparison, verbose)
        if limit and len(rows) > limit:
            yield Text(f"{len(rows) - limit:,} more {word}; -v lists them", "dim")
        if not rows[0].fails(False):
            yield Text()
    yield from _blind(comparison, verbose)
    for problem in comparison.problems:
        yield text(f"warning: {problem}", "yellow")
    if versions := list(verdicts.environment_changes(comparison)):
        yield text(f"versions: {listed(versions, 5)}")
    for name, figures in worth_showing(comparison):
        yield text(f"geometric mean, {name}: {figures}")
    yield Text(verdicts.tally(comparison), "bold red" if comparison.exit_code else "bold green")
    sides = " against ".join(map(verdicts.side_name, (comparison.head, comparison.base)))
    stored = f"comparison {comparison.id}, " if comparison.id else ""
    yield text(f"{stored}{sides}, seed {comparison.head.seed}", "dim")
    if comparison.id and any(row.explanation and row.explanation.causes for row in comparison.rows):
        yield Text(f"`benchsys traces {comparison.id}` writes the profiles for Perfetto", "dim")
    if comparison.counts["inconclusive"]:
        yield Text("`benchsys doctor` tells how small a change this machine can resolve", "dim")


def _blind(comparison: Comparison, verbose: bool) -> Iterator[Text]:
    if not (rows := comparison.blind_rows):
        return
    yield Text(f"Blind. {wording.BLIND}", "bold yellow")
    for row in rows if verbose else rows[:_LISTED]:
        yield text(verdicts.label(row, comparison), indent="  ")
        yield from (text(cause, indent=_INDENT) for cause in row.blind)
    if not verbose and len(rows) > _LISTED:
        yield Text(f"  {len(rows) - _LISTED:,} more blind; -v lists them", "dim")
    yield Text()


def _row(row: Row, comparison: Comparison, verbose: bool) -> Iterator[Text]:
    style = _STYLES.get(row.word, "dim" if row.word in ("same", "skipped") else "yellow")
    name = text(verdicts.label(row, comparison), "bold" if row.fails(False) else "")
    yield Text.assemble(Text(row.word, style), "  ", name)
    yield from (text(line, indent=_INDENT) for line in verdicts.account(row))
    yield from causes.lines(row.explanation, verbose, _INDENT)
    if row.fails(False):
        if verbose:
            yield from (text(x, "dim", f"{_INDENT}| ") for x in row.result.log.splitlines())
        yield text(verdicts.command(row, comparison), "cyan", _INDENT)
        yield Text()


def row_fields(row: Row) -> dict[str, Any]:
    """The head's result, if it has the case, with the verdict and the base's figures."""
    figures = ("metric", "ratio", "low", "high", "threshold")
    return documents.result_fields(row.result) | {
        "verdict": row.verdict.value,
        **{name: getattr(row, name) for name in figures},
        "ratios": row.samples,
        "message": row.message,
        "known": bool(row.excuse),
        "known_reason": row.excuse or None,
        "base_status": row.base and row.base.status.value,
        "base_metrics": row.base and row.base.metrics,
        **causes.fields(row.explanation),
    }


def comparison_fields(comparison: Comparison) -> dict[str, Any]:
    sides = {"base": comparison.base, "head": comparison.head}
    return {
        "comparison": comparison.id,
        "seed": comparison.head.seed,
        **{
            side: documents.run_fields(run)
            | {n: run.options.get(n) for n in ("revision", "python")}
            for side, run in sides.items()
        },
        "counts": comparison.counts,
        "unaffected": comparison.unaffected,
        "nodes": comparison.nodes,
        "problems": comparison.problems,
    }


def print_json(comparison: Comparison, **more: Any) -> None:
    rows = map(row_fields, comparison.rows)
    more["means"] = list(map(asdict, mean_changes(comparison)))
    documents.print_document("results", rows, **comparison_fields(comparison), **more)
