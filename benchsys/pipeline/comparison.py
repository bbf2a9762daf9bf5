"""A comparison: the cases of two sides are paired, run point by point, and judged."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

from benchsys.devices.registry import accelerators
from benchsys.errors import MachineError, UnfinishedError
from benchsys.kinds.registry import declared_spec
from benchsys.pipeline.on_worker import PointTask
from benchsys.pipeline.pairing import Match, matches
from benchsys.pipeline.plan import Plan, nothing_to_draw, refuse_empty
from benchsys.pipeline.point import Measured, run_point
from benchsys.pipeline.runner import AbandonedError, Runner, Steps
from benchsys.pipeline.sides import Side, load_side
from benchsys.pipeline.unaffected import affected
from benchsys.pipeline.verdicts import despite_gaps, rows_for
from benchsys.revisions.checkouts import Revision
from benchsys.revisions.provenance import pull_request
from benchsys.spec.case import Case
from benchsys.spec.comparison import BASE, BUILD, HEAD, Comparison, Row, Verdict
from benchsys.spec.metrics import Aggregation
from benchsys.spec.result import Result, Run, Status
from benchsys.spec.selection import any_of
from benchsys.stats.sequential import StoppingRule


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Which cases are compared, and how closely."""

    wanted: Callable[[Match], bool]
    purpose: str = "compare"
    explains: bool = True
    """Whether a slower time is profiled. A finding that is yet to be confirmed need not be."""
    threshold: Callable[[Match], float | None] = lambda match: None
    """In place of the job's and the project's."""
    timed: Callable[[Match], bool] = lambda match: True
    compile_times: Callable[[Match], bool] = lambda match: True
    priority: Callable[[Match], float] = lambda match: 0.0
    deadline: float = math.inf
    """By `time.monotonic`. No case is started after it."""
    changed: bool = False
    """Whether to skip the cases that use nothing that differs between the sides."""


def compare_revisions(
    runner: Runner, base: Revision, head: Revision, threshold: float | None, changed: bool = False
) -> Comparison:
    """On the cases that the runner's options select."""
    options = runner.options
    request, selected = options.request(runner.project.settings), any_of(options.select)
    confined = not (base.python != head.python and base.commit == head.commit)
    watched = changed and base.python == head.python
    second = load_side(
        runner, head, request, options.paths, confined=confined, watched=watched, wanted=selected
    )
    first = load_side(runner, base, request, options.paths, second.borrowed, confined)
    if note := nothing_to_draw(second.listings, selected):
        runner.observer.note(note)
    if not second.unbuilt and not any(selected(m.case) for m in matches(first.plan, second.plan)):
        broken = [result for result in second.plan.settled if result.case.is_file]
        if broken and second.gaps:
            raise UnfinishedError("; ".join([*second.warnings, broken[0].message]))
        refuse_empty(Plan(settled=broken), second.listings, request, options.select)
    scope = Scope(
        wanted=lambda match: match.case.is_file or selected(match.case),
        threshold=lambda match: threshold,
        changed=changed,
    )
    return compare(runner, first, second, scope)


def compare(runner: Runner, base: Side, head: Side, scope: Scope) -> Comparison:
    """An interruption ends it early, with what has finished."""
    chosen = [match for match in matches(base.plan, head.plan) if scope.wanted(match)]
    runs = [_run(runner, side, len(chosen)) for side in (base, head)]
    problems, state = [*base.warnings, *head.warnings], "finished"
    found: dict[int, list[Row]] = {}
    unaffected = 0
    if not head.exported:
        problems.append(f"nothing could be compared, since on the head {head.unbuilt}")
        chosen, state = [], "incomplete"
    elif head.unbuilt:
        failed = (Result(BUILD, Status.ERROR, side.unbuilt) for side in (base, head))
        before, after = (Measured(runner.stamped(result)) for result in failed)
        chosen, found = [], {0: rows_for(before if base.unbuilt else None, after, None, 0.0)}
    else:
        runner.observer.begin(runs[1], 0)
        try:
            if scope.changed:
                kept = affected(runner, base, head, chosen, problems)
                chosen, unaffected = kept, len(chosen) - len(kept)
                runs = [replace(run, planned=len(chosen)) for run in runs]
                runner.observer.begin(runs[1], 0)
            for position, rows in _measure(runner, base, head, chosen, scope, problems):
                found[position] = rows
                runner.observer.result(rows[0].result)
        except (KeyboardInterrupt, MachineError) as error:
            problems += runner.interrupted_by(error)
            state = "interrupted"
        except UnfinishedError as error:
            problems.append(str(error))
    rows = [row for _, own in sorted(found.items()) for row in own]
    if (fair := [despite_gaps(row, base.gaps, head.gaps) for row in rows]) != rows:
        problems.append("some cases fail on a side that lacks files, so they were not compared")
        rows, state = fair, "incomplete" if state == "finished" else state
    if base.unbuilt:
        problems.append(f"nothing could be compared, since on the base {base.unbuilt}")
        rows = [_without_base(row) for row in rows]
    if state == "finished" and (base.unbuilt or len(found) < len(chosen)):
        state = "incomplete"
    ended = [replace(run, state=state, finished=datetime.now(UTC)) for run in runs]
    return Comparison(
        base=ended[0],
        head=ended[1],
        rows=rows,
        nodes={BASE: dict(base.nodes), HEAD: dict(head.nodes)},
        problems=[*runner.active.problems, *dict.fromkeys(problems)],
        purpose=scope.purpose,
        unaffected=unaffected,
    )


def _measure(
    runner: Runner,
    base: Side,
    head: Side,
    chosen: Sequence[Match],
    scope: Scope,
    problems: list[str],
) -> Iterator[tuple[int, list[Row]]]:
    """The rows of each match, by its position."""
    usual, compiles = runner.project.settings.threshold, runner.project.settings.compile_minutes > 0
    thresholds = [scope.threshold(match) or match.case.threshold or usual for match in chosen]
    timed = [
        position
        for position, match in enumerate(chosen)
        if isinstance(match.base, Case) and match.case.choices is None and scope.timed(match)
    ]
    count = sum(_judged_metrics(chosen[position].case) for position in timed)
    rules = {position: StoppingRule(thresholds[position], count) for position in timed}

    def rows(position: int, *sides: Measured | Result | None) -> tuple[int, list[Row]]:
        both = (Measured(side) if isinstance(side, Result) else side for side in sides)
        before, after = (m and replace(m, result=runner.stamped(m.result)) for m in both)
        return position, rows_for(before, after, rules.get(position), thresholds[position])

    def steps(own: dict[int, Match]) -> Steps[list[tuple[int, list[Row]]]]:
        lead = next(iter(own.values()))
        task = PointTask(
            tuple(match.case for match in own.values()),
            tuple({m.case.impl: m.base for m in own.values() if isinstance(m.base, Case)}.values()),
            rules={match.case.impl: rules[p] for p, match in own.items() if p in rules},
            explains=scope.explains,
            compile_times={m.case.impl: compiles and scope.compile_times(m) for m in own.values()},
        )
        workspaces = head.workspace, base.workspace if task.base else None
        try:
            found = yield from run_point(runner, lead.hardware_class, task, workspaces)
        except AbandonedError as error:
            problems.append(f"{lead.case.job} was not compared: {error.reason}")
            return []
        return [
            rows(
                position,
                found[BASE, m.case.impl] if isinstance(m.base, Case) else m.base,
                found[HEAD, m.case.impl],
            )
            for position, m in own.items()
        ]

    points: dict[tuple[str, str], dict[int, Match]] = defaultdict(dict)
    for position, match in enumerate(chosen):
        if isinstance(match.head, Case):
            points[match.hardware, match.case.point][position] = match
        else:
            yield rows(position, *match.settled())
    order = sorted(points.values(), key=lambda own: -max(map(scope.priority, own.values())))
    yield from runner.run(map(steps, order), scope.deadline)


def _judged_metrics(case: Case) -> int:
    """It may have a backward pass too, on a card each pass has two times, and it may add more."""
    own = (declared_spec(case, name) for name, _ in case.directions)
    sampled = sum(spec.watched and spec.aggregation is Aggregation.ROUNDS for spec in own)
    return (4 if case.device in accelerators() else 2) + sampled


def _run(runner: Runner, side: Side, planned: int) -> Run:
    revision, settings = side.revision, runner.project.settings
    origin = side.origin or {"commit": revision.commit, "pull_request": pull_request()}
    return Run(
        kind="comparison",
        project=settings.project,
        suite=runner.options.suite_in(settings),
        seed=runner.options.seed,
        options=asdict(runner.options) | {"revision": revision.name, "python": revision.python},
        planned=planned,
        **origin,
    )


def _without_base(row: Row) -> Row:
    """A case is not new just because the base could not say what it holds."""
    if row.verdict is not Verdict.NEW:
        return row
    return replace(row, verdict=Verdict.INCONCLUSIVE, message="the base cannot be run")
