"""The steps of one point in a sweep."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchsys.cluster.active_nodes import ActiveNodes
from benchsys.cluster.nodes import HardwareClass, Node
from benchsys.cluster.scheduler import Done, Work
from benchsys.pipeline.model_results import result_of
from benchsys.pipeline.plan import Entry
from benchsys.pipeline.steps import Steps
from benchsys.pipeline.summary import summarised
from benchsys.spec.case import Case
from benchsys.spec.result import Attempt, LastResult, Result, Status
from benchsys.worker.kernels import run_kernels
from benchsys.worker.messages import Point
from benchsys.worker.models import Shard, evaluate_shard, time_models
from benchsys.worker.rounds import with_timings

_Stages = Steps[tuple[list[Result], list[Done]]]

SHRUNK_PER_KIND = 3
"""Failures that are shrunk for each job, implementation, dtype and status."""


@dataclass
class Points:
    active: ActiveNodes
    timed: bool
    known: bool = True
    shards: int | None = None
    last_results: Mapping[tuple[str, str], LastResult] = field(default_factory=dict)
    """By case id and hardware class."""
    thorough: bool = False
    """Whether drawn cases get every kind of input, as they do when one is replayed."""
    _shrunk: Counter[tuple[Any, ...]] = field(default_factory=Counter)
    _enough: dict[tuple[str, str], set[tuple[str, str]]] = field(
        default_factory=lambda: defaultdict(set)
    )

    def steps(self, entry: Entry) -> Steps[list[Result]]:
        cases = (*entry.cases, *entry.companions) if self.timed else entry.cases
        results = (yield from self._attempt(entry.hardware, cases, None))[: len(entry.cases)]
        for position, result in enumerate(results):
            if self._suspect(result):
                results[position] = yield from self._second_opinion(entry.hardware, result, cases)
        return results

    def _suspect(self, result: Result) -> bool:
        before = self.last_results.get((result.case.id, result.hardware))
        new = before is None or before.status is not result.status
        return new and result.finding and result.status in (Status.WRONG, Status.CRASH)

    def _second_opinion(
        self, hardware: HardwareClass, first: Result, cases: Sequence[Case]
    ) -> Steps[Result]:
        """Repeat a failure on another node, so that a bad node does not pass for a bad kernel."""
        nodes = {node.name: node for node in self.active.classes.get(hardware, ())}
        others = [
            n for name, n in nodes.items() if name != first.node and n.cores >= first.case.threads
        ]
        if not others:
            return first
        base = [case for case in cases if case.impl == case.baseline != first.case.impl]
        again = (first.case, *base[: self.timed])
        other = others[hash(first.case.id) % len(others)]
        attempts = [first, (yield from self._attempt(hardware, again, other))[0]]
        verdict = first
        if not attempts[1].status.failed and first.node in nodes:
            # Only a failure that the first node repeats is that node's; any other is the kernel's.
            attempts.append((yield from self._attempt(hardware, again[:1], nodes[first.node]))[0])
            if attempts[2].status.failed and attempts[2].node == first.node:
                verdict = attempts[1]
        return replace(
            verdict, attempts=tuple(Attempt(r.node, r.status, r.message) for r in attempts)
        )

    def _attempt(
        self, hardware: HardwareClass, cases: tuple[Case, ...], node: Node | None
    ) -> Steps[list[Result]]:
        """Results in the order of the cases."""
        stages = self._model if cases[0].kind == "model" else self._kernel
        results, done = yield from stages(work_for(self.active, hardware, cases[0], node), cases)
        return [placed(result, done) for result in results]

    def _kernel(self, work: Work, cases: tuple[Case, ...]) -> _Stages:
        kind = cases[0].job, cases[0].dtype
        enough = self._enough[kind]  # shared, so that work still waiting sees what is added
        brief = cases[0].choices is not None and not self.thorough
        done = yield [replace(work, item=Point(cases, brief, self.known, enough))]
        for result in done[0].value:
            failure = result.case.impl, result.status
            self._shrunk[kind, failure] += result.shrunk is not None
            if self._shrunk[kind, failure] >= SHRUNK_PER_KIND:
                enough.add(failure)
        return done[0].value, done

    def _model(self, work: Work, cases: tuple[Case, ...]) -> _Stages:
        done = yield from evaluated(self.active, work, cases, self.shards)
        results = [result_of(case, [part.value for part in done], self.timed) for case in cases]
        timed = tuple(result.case for result in results if result.status.timed)
        lone_checkpoint = len(timed) == 1 and "checkpoint" in cases[0].params
        if self.timed and timed and not lone_checkpoint:
            done += yield [replace(work, function=time_models, item=timed, cores=cases[0].threads)]
            results = [with_timings(result, done[-1].value) for result in results]
        return results, done


def work_for(
    active: ActiveNodes, hardware: HardwareClass, case: Case, node: Node | None = None
) -> Work:
    """A pattern for the work on a case's point: its function and item are yet to be set."""
    widest = max((n.cores for n in active.classes.get(hardware, ())), default=case.threads)
    cores = max(case.threads, min(case.threads + case.loaders, node.cores if node else widest))
    family = f"{case.job} {case.choices is None}"
    return Work(run_kernels, None, hardware, cores, family, node.id if node else None)


def evaluated(
    active: ActiveNodes, work: Work, cases: Sequence[Case], count: int | None
) -> Steps[list[Done]]:
    """A model's shards. Without a `count`, the first worker decides on one."""

    def shards(count: int | None) -> list[Work]:
        items = [Shard(tuple(cases), index, count, slots) for index in range(count or 1)]
        return [replace(work, function=evaluate_shard, item=item) for item in items]

    nodes = active.classes.get(work.hardware, ())
    slots = sum(n.gpus if work.hardware.device == "cuda" else n.cores // work.cores for n in nodes)
    done = yield shards(count)
    return (yield shards(done[0].value)) if isinstance(done[0].value, int) else done


def placed(result: Result, done: Sequence[Done]) -> Result:
    """Summarised, with where the work ran and how long it took."""
    seconds, hardware = sum(part.seconds for part in done), done[0].work.hardware.name
    return replace(summarised(result), duration=seconds, node=done[0].node.name, hardware=hardware)
