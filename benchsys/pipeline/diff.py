"""Comparing two stored runs, which were not measured in paired rounds."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchsys.errors import UsageError
from benchsys.kinds.registry import KINDS, spec_of, stored_spec
from benchsys.pipeline import matching
from benchsys.pipeline.diff_rows import Values, is_speed, rows_for
from benchsys.pipeline.verdicts import by_status
from benchsys.spec.comparison import BASE, HEAD, Verdict
from benchsys.spec.diff import Diff, DiffRow, Mean
from benchsys.spec.metrics import CONTROL, SECONDS, Direction, MetricSpec
from benchsys.spec.result import Result, Run
from benchsys.spec.selection import Matcher
from benchsys.store import reading, renames
from benchsys.store.database import Database
from benchsys.store.neighbours import values_around

_METRICS_LISTED = 30


@dataclass(frozen=True)
class Question:
    selected: Matcher
    default_threshold: float
    threshold: float | None = None
    """In place of each job's own."""
    metrics: tuple[str, ...] = ()
    """In place of those that are watched."""
    hardware: tuple[str, str] = ("", "")
    strict: bool = False


def diff_runs(database: Database, base: Run, head: Run, question: Question) -> Diff:
    old, new = (
        matching.on_hardware(reading.results(database, run.id), run, name)
        for run, name in zip((base, head), question.hardware, strict=True)
    )
    if base.id == head.id and {r.id for r in old} & {r.id for r in new}:
        raise UsageError(
            f"both sides are run {base.id}: name two runs, or two of its hardware classes with "
            "--base-hardware and --head-hardware"
        )
    known = sorted({name for result in (*old, *new) for name in result.metrics})
    if unknown := [name for name in question.metrics if name not in known]:
        listed = ", ".join(known[:_METRICS_LISTED]) or "none"
        raise UsageError(f"neither run has a metric {unknown[0]!r}; there are {listed}")
    every = list(matching.matched(old, new, renames.known(database, head.project)))
    matches = [pair for pair in every if any(r and question.selected(r.case) for r in pair)]
    found = [part for pair in matches for part in _of_case(*pair, question)]
    measured = [part for part in found if isinstance(part, Values)]
    wanted = {
        (result.id, name)
        for one in measured
        for result in (one.base, one.head)
        for name in (one.metric, CONTROL)
    }
    histories = values_around(database, base, wanted, head)
    histories |= values_around(database, head, wanted, base)
    rows = [part for part in found if isinstance(part, DiffRow)]
    rows += rows_for(measured, histories, every)
    unfinished = (run for run in (base, head) if run.state != "finished")
    return Diff(
        base=base,
        head=head,
        rows=rows,
        nodes={BASE: _nodes(database, base, old), HEAD: _nodes(database, head, new)},
        mean=_mean(rows, len(matches)),
        problems=[f"run {run.id} is {run.state}, so it may lack cases" for run in unfinished],
        strict=question.strict,
    )


def _nodes(database: Database, run: Run, results: Sequence[Result]) -> dict[str, dict[str, Any]]:
    """Those that measured these results, if that is known."""
    every, used = reading.nodes(database, run.id), {result.node for result in results}
    return {name: facts for name, facts in every.items() if name in used} or every


def _of_case(base: Result | None, head: Result | None, asked: Question) -> list[DiffRow | Values]:
    """Its rows, and the values that have yet to be judged."""
    if row := by_status(base, head):
        return [DiffRow(**vars(row))]
    assert base is not None and head is not None

    def unjudged(message: str, verdict: Verdict = Verdict.INCONCLUSIVE) -> DiffRow:
        return DiffRow(base, head, verdict, message=message)

    if problem := matching.mismatch(base, head):
        return [unjudged(problem)]
    threshold = asked.threshold or head.case.threshold or asked.default_threshold
    specs = {name: _spec(head, name) for name in head.metrics if name in base.metrics}
    names = [name for name in specs if name in asked.metrics] if asked.metrics else _watched(specs)
    speeds = (n for n in names if is_speed(specs[n]) and specs[n].direction is not Direction.NONE)
    leading = min(speeds, key=lambda name: name != SECONDS, default=None)
    all_shown = asked.metrics or not KINDS.get(head.case.kind)
    found: list[DiffRow | Values] = []
    for name in names:
        one = Values(base, head, name, specs[name], threshold, name == leading)
        old, new = _spec(base, name).unit or "no unit", one.spec.unit or "no unit"
        if old != new:
            found.append(unjudged(f"{name} is in {old} on the base, and in {new} on the head"))
        elif all_shown or one.changed or is_speed(one.spec):
            found.append(one)
    if asked.metrics:
        return found or [unjudged(f"{' or '.join(asked.metrics)} is not on both sides")]
    if (SECONDS in base.metrics) != (SECONDS in head.metrics):
        found.append(unjudged(f"timed on the {BASE if SECONDS in base.metrics else HEAD} only"))
    elif (base.metrics or head.metrics) and not specs:
        found.append(unjudged("the two sides have no metric in common"))
    return found or [unjudged("checked, and not timed", Verdict.SAME)]


def _spec(result: Result, metric: str) -> MetricSpec:
    stored = spec_of(result, metric) or MetricSpec()
    return stored_spec(result.case, metric, stored.unit, stored.direction)


def _watched(specs: Mapping[str, MetricSpec]) -> list[str]:
    """An import may have none with a direction, and its values are still worth seeing."""
    return [name for name, spec in specs.items() if spec.watched] or list(specs)


def _mean(rows: Sequence[DiffRow], cases: int) -> Mean | None:
    """Drift may move all cases alike, so the range does not shrink with their number."""
    if not (speedups := [row.speedup for row in rows if row.speedup]):
        return None
    value, *ends = map(statistics.geometric_mean, zip(*speedups, strict=False))
    low, high = ends or (None, None)
    return Mean(value, low, high, len(speedups), cases - len(speedups))
