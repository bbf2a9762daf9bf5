"""The sentences about a comparison, worded once for every report."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from benchsys.kinds.registry import unit_of
from benchsys.report import changes, numbers, wording
from benchsys.spec.comparison import BASE, BUILD, HEAD, Comparison, Row, Verdict
from benchsys.spec.compilation import NOUNS
from benchsys.spec.metrics import COMPILATION
from benchsys.spec.metrics import metric_name as metric_name
from benchsys.spec.result import Run, Status

WORDS = (
    *("broken", "slower", "accepted", "inconclusive", "fixed", "faster", "removed", "new"),
    *("known", "already broken", "skipped", "same"),
)
"""Every `Row.word`, the most important first."""
_WAYS = {
    **dict.fromkeys([Verdict.BROKEN, Verdict.SLOWER], changes.WORSE),
    **dict.fromkeys([Verdict.FIXED, Verdict.FASTER], changes.BETTER),
}


def by_importance(comparison: Comparison) -> list[Row]:
    return sorted(comparison.rows, key=importance)


def importance(row: Row) -> tuple[int, float]:
    return WORDS.index(row.word), -row.size


def tally(comparison: Comparison) -> str:
    """It holds no text of the user's."""
    counts, finished = comparison.counts, comparison.head.state == "finished"
    parts = [f"{counts[word]:,} {word}" for word in WORDS if counts[word]]
    counted = ", ".join(filter(None, [*parts, unaffected(comparison)]))
    counted += wording.blind_suffix(comparison.blind_count, comparison.strict)
    if finished and comparison.unaffected and not parts:
        return f"{counted}, and none is left to measure"
    if finished and (comparison.measured or comparison.unaffected):
        return counted
    problem = "nothing was measured" if finished else "could not finish"
    problem += " (interrupted)" * (comparison.head.state == "interrupted")
    return f"{problem}: {counted}" if counted else problem


def unaffected(comparison: Comparison) -> str:
    count = comparison.unaffected
    return f"{numbers.plural(count, 'case')} skipped as unaffected" if count else ""


def worded(row: Row) -> changes.Worded:
    """Only a verdict makes it worse or better."""
    metric = row.metric or ""
    base, head = (result.metrics.get(metric) if result else None for result in (row.base, row.head))
    unit, way = unit_of(row.result, metric), _WAYS.get(row.verdict, "") if metric else ""
    return changes.worded(base, head, unit, way, row.ratio, row.low, row.high)


def change(row: Row) -> str:
    """It holds no text of the user's."""
    return worded(row).brief


def figures(metric: str, found: changes.Worded) -> str:
    """A count of graph breaks or the like is small enough to need no percentage."""
    return f"{metric_name(metric)}: {replace(found, size='') if metric in NOUNS else found}"


def account(row: Row) -> list[str]:
    """What happened, a line for each part."""
    if row.metric:
        lines = [figures(row.metric, worded(row)), *row.message.splitlines()]
    elif row.head and row.head.status.failed:
        ran = row.base and row.base.status is not Status.SKIPPED and not row.excuse
        before = f"{row.base.status} on the base, " if row.base and ran else ""
        lines = [f"{before}{row.head.status} on the head", *wording.account(row.head)]
    elif row.verdict is Verdict.FIXED and row.base:
        lines = [f"it was {row.base.status}: {row.message.partition(chr(10))[0]}"]
    else:
        lines = row.message.splitlines()
    return [*lines, row.excuse] if row.excuse else lines


def label(row: Row, comparison: Comparison) -> str:
    several = len({facts.get("cpu") for facts in comparison.nodes.get(HEAD, {}).values()}) > 1
    shown = several or row.result.case.device != "cpu"
    return row.result.case.label + (f" on {row.result.hardware}" if shown else "")


def side_name(run: Run) -> str:
    sha = run.commit.short if run.commit else ""
    name = str(run.options.get("revision") or "")
    python = f" under {run.options['python']}" if run.options.get("python") else ""
    if not name:
        return f"the working tree{python}"
    return (sha if sha.startswith(name[:10]) else f"{name} ({sha})") + python


def command(row: Row, comparison: Comparison) -> str:
    """It repeats this one case, with the same inputs and the same limits."""
    sides = {BASE: comparison.base, HEAD: comparison.head}
    words = ["benchsys", "compare"]
    for run in sides.values():
        if run.commit and run.options.get("revision"):  # the working tree has none
            words.append(run.commit.sha[:12])
    for side, run in sides.items():
        words += (
            [f"--{side}-python", str(run.options["python"])] if run.options.get("python") else []
        )
    case, options = row.result.case, comparison.head.options
    if row.base and row.base.time_limit:
        options = options | {"timeout": row.base.time_limit}
    if options.get("paths") and case != BUILD:
        words += ["--jobs", wording.file_argument(case)]
    if case.is_file:
        words += wording.timeout_arguments(row.result.time_limit or options.get("timeout"))
    else:
        words += ["-k", case.id, "--suite", comparison.head.suite]
        if options.get("random"):
            words += ["--random", str(options.get("random"))]
        words += wording.replay_arguments(row.result, options)
    if row.threshold and row.metric not in COMPILATION:  # those have thresholds of their own
        words += ["--threshold", f"{100 * row.threshold:g}%"]
    if row.fails(comparison.strict) and not row.fails(False):
        words.append("--strict")
    return shlex.join(words)


def environment_changes(comparison: Comparison) -> Iterator[str]:
    """Package versions that differ between the two interpreters of any node, torch first."""
    base, head = (comparison.nodes.get(side, {}) for side in (BASE, HEAD))
    changed = {
        (name, before[name], after[name])
        for node in base.keys() & head.keys()
        for before, after in [[side[node].get("packages", {}) for side in (base, head)]]
        for name in before.keys() & after.keys()
        if before[name] != after[name]
    }
    for name, old, new in sorted(changed, key=lambda change: (change[0] != "torch", change)):
        yield f"{name} {old} to {new}"
