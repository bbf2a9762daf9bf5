"""Cases that began to fail, and cases that are no longer there."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from benchsys.kinds.registry import KINDS
from benchsys.pipeline.options import selection
from benchsys.spec.alert import Benchmark, Change, Standing
from benchsys.spec.result import Status
from benchsys.store.histories import Entry, HistoryRun, PastStatus
from benchsys.tracking.timeline import Timeline
from benchsys.tracking.trends import DetectedChange

_RECENT = 8  # occasions in which a disappearance is looked for
_RUNS_AT_MOST = 2000
_IMPORTED_PATIENCE = 3  # other tools' files often hold only part of a suite


def _failing(outcome: PastStatus) -> bool:
    return outcome.status.failed and not outcome.known


def failures(
    benchmark: Benchmark, outcomes: Sequence[PastStatus], dismissed: Collection[int] = ()
) -> Iterator[DetectedChange]:
    """One for each stretch of failures that follows a sound result.

    `dismissed` are the runs whose failure was set aside. It must not hide another kind.
    """
    ran = [outcome for outcome in outcomes if outcome.status is not Status.SKIPPED]
    for position in range(1, len(ran)):
        before, first = ran[position - 1], ran[position]
        sound = before.status is Status.PASS or (before.status.timed and not first.status.timed)
        if not (sound and _failing(first)):
            continue
        stop = next((i for i in range(position, len(ran)) if not _failing(ran[i])), len(ran))
        own = KINDS.get(benchmark.case.kind) is not None  # a sweep has tried a second node
        for first in _first_of_each_status(ran[position:stop]):
            change = Change(
                benchmark=benchmark,
                kind="status",
                before_run=before.run_id,
                after_run=first.run_id,
                status=first.status.value,
                message=first.message[:1000],
                cause=first.cause or "",
                strong=own or stop - position > 1,
                standing=Standing.OPEN if stop == len(ran) else Standing.FIXED,
            )
            yield DetectedChange(change, sharp=True)
            if first.run_id not in dismissed:
                break


def _first_of_each_status(outcomes: Sequence[PastStatus]) -> list[PastStatus]:
    firsts: dict[Status, PastStatus] = {}
    for outcome in outcomes:
        firsts.setdefault(outcome.status, outcome)
    return list(firsts.values())


def recovered(change: Change, outcomes: Sequence[PastStatus], timeline: Timeline) -> bool:
    if not timeline.holds(change):  # its commits were force-pushed away
        return any(o.run_id > change.after_run and o.status.timed for o in outcomes[-1:])
    since = timeline.place[change.after_run]
    later = [
        o for o in outcomes if timeline.place[o.run_id] > since and o.status is not Status.SKIPPED
    ]
    return any(change.kind == "vanished" or not _failing(outcome) for outcome in later)


def disappearances(
    timeline: Timeline,
    benchmarks: Mapping[int, Benchmark],
    read: Callable[[Collection[int]], list[Entry]],
) -> Iterator[DetectedChange]:
    """Only runs that asked for the same cases can be held against each other."""
    scopes: dict[str, dict[int, list[HistoryRun]]] = defaultdict(lambda: defaultdict(list))
    for run in timeline.runs[-_RUNS_AT_MOST:]:
        if run.state == "finished":
            asked = selection(run.suite, run.options)
            scopes[asked][timeline.rank[run.id] if run.kind == "import" else run.id].append(run)
    for scope in scopes.values():
        occasions = list(scope.values())[-_RECENT:]
        if len(occasions) > 1:
            held: dict[int, list[Entry]] = defaultdict(list)
            for entry in read([run.id for occasion in occasions for run in occasion]):
                held[entry.run_id] += [entry] if entry.benchmark_id in benchmarks else []
            contents = [[entry for run in runs for entry in held[run.id]] for runs in occasions]
            yield from _vanished(occasions, contents, benchmarks)


def _vanished(
    occasions: Sequence[Sequence[HistoryRun]],
    contents: Sequence[Sequence[Entry]],
    benchmarks: Mapping[int, Benchmark],
) -> Iterator[DetectedChange]:
    patience = _IMPORTED_PATIENCE if occasions[0][0].kind == "import" else 1
    ran = [{e.benchmark_id: e for e in own if e.status != Status.SKIPPED} for own in contents]
    classes = [{benchmarks[number].hardware for number in own} for own in ran]
    last = {number: position for position, own in enumerate(ran) for number in own}
    for position in set(last.values()) - {len(ran) - 1}:
        skipped = {
            e.case_id: e.message for e in contents[position + 1] if e.status == Status.SKIPPED
        }
        newcomers = {
            _family(benchmarks[number])
            for own in ran[position + 1 :]
            for number in own.keys() - ran[position].keys()
        }
        for number, entry in ran[position].items():
            benchmark = benchmarks[number]
            if last[number] != position or benchmark.case.is_file:
                continue
            # An edited grid, shape or version starts another series on purpose.
            missed = [i for i in range(position + 1, len(ran)) if benchmark.hardware in classes[i]]
            if not missed and entry.case_id in skipped:
                missed = [position + 1]
            regular = sum(number in own for own in ran) >= patience
            if regular and len(missed) >= patience and _family(benchmark) not in newcomers:
                change = Change(
                    benchmark=benchmark,
                    kind="vanished",
                    before_run=entry.run_id,
                    after_run=occasions[missed[0]][-1].id,
                    message=skipped.get(entry.case_id, ""),
                    strong=True,
                )
                yield DetectedChange(change, sharp=True)


def _family(benchmark: Benchmark) -> tuple[str, ...]:
    case = benchmark.case
    return case.job, case.impl, case.dtype, benchmark.hardware
