"""The points of a sweep: their order, and what follows a new failure."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from benchsys.cluster.nodes import HardwareClass, Node
from benchsys.devices.registry import accelerators
from benchsys.kinds.kind import CheckOptions
from benchsys.kinds.registry import KINDS
from benchsys.pipeline.compile_budget import CompileBudget
from benchsys.pipeline.on_worker import PointTask
from benchsys.pipeline.plan import Entry, Plan
from benchsys.pipeline.point import run_point
from benchsys.pipeline.roofline import Roofline
from benchsys.pipeline.runner import AbandonedError, Runner, Steps
from benchsys.spec.case import Case
from benchsys.spec.result import Attempt, LastResult, Result, Status

SHRUNK_PER_FAILURE = 3
"""Failures that are shrunk for each job, implementation, dtype and status."""


class SweepPoints:
    def __init__(
        self,
        runner: Runner,
        last: Mapping[tuple[str, str], LastResult],
        thorough: bool,
        compile_budget: CompileBudget,
        roofline: Roofline,
    ) -> None:
        """`last` is by case id and hardware class. If `thorough`, drawn cases get every input."""
        self._runner, self._last, self._thorough = runner, last, thorough
        self._compile_budget, self._roofline = compile_budget, roofline
        self._shrunk = Counter[tuple[str, ...]]()
        self._enough: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
        self.stranded = 0
        """Cases that were skipped because their nodes went away."""

    def run(self, plan: Plan) -> Iterator[Result]:
        yield from plan.settled
        yield from self._runner.run(map(self._steps, sorted(plan.entries, key=self._priority)))

    def _priority(self, entry: Entry) -> tuple[str, float, float]:
        """Long points first, so that no core is left alone with one at the end. New ones may be.

        A card's points go file by file, since its child may be able to serve only one.
        """
        case = entry.cases[0]
        file = case.file if case.device in accelerators() else ""
        if case.choices is not None:
            return file, 0.0, 0.0
        before = self._last.get((case.id, entry.hardware.name))
        seconds = before.duration if before else math.inf
        return file, -seconds, -KINDS[case.kind].size(entry.cases)

    def _steps(self, entry: Entry) -> Steps[list[Result]]:
        hardware = entry.hardware
        cases = (*entry.cases, *entry.companions) if self._runner.timed else entry.cases
        try:
            results = (yield from self._attempt(hardware, cases, None))[: len(entry.cases)]
            for position, result in enumerate(results):
                if self._newly_failing(result):
                    results[position] = yield from self._repeat_elsewhere(hardware, result, cases)
        except AbandonedError as error:
            self.stranded += len(entry.cases) * error.no_node
            status = Status.SKIPPED if error.no_node else Status.ERROR
            unmarked = (case.unmarked() for case in entry.cases)
            return [Result(c, status, error.reason, hardware=hardware.name) for c in unmarked]
        return (yield from self._roofline.placed(hardware, results))

    def _newly_failing(self, result: Result) -> bool:
        before = self._last.get((result.case.id, result.hardware))
        new = before is None or before.status is not result.status
        return new and result.finding and result.status in (Status.WRONG, Status.CRASH)

    def _repeat_elsewhere(
        self, hardware: HardwareClass, first: Result, cases: Sequence[Case]
    ) -> Steps[Result]:
        """Repeat a failure on another node, so that a bad node does not pass for a bad kernel."""
        nodes = {node.name: node for node in self._runner.active.classes.get(hardware, ())}
        others = [
            n for name, n in nodes.items() if name != first.node and n.cores >= first.case.threads
        ]
        if not others:
            return first
        base = [case for case in cases if case.impl == case.baseline != first.case.impl]
        again = (first.case, *base[: self._runner.timed])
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
        runner, family = self._runner, (cases[0].job, cases[0].dtype)
        options = CheckOptions(
            brief=cases[0].choices is not None and not self._thorough,
            shrink=True,
            shrunk_enough=self._enough[family],  # shared, so that waiting work sees what is added
            known=runner.options.known,
        )
        effort = runner.options.effort(runner.project.settings) if runner.timed else None
        allowed = {c.impl: self._compile_budget.allows((c.id, hardware.name)) for c in cases}
        task = PointTask(cases, options=options, effort=effort, compile_times=allowed)
        results = [
            m.result for m in (yield from run_point(runner, hardware, task, node=node)).values()
        ]
        for result in results:
            self._compile_budget.spend(result)
            failure = result.case.impl, result.status
            self._shrunk[*family, *failure] += result.shrunk is not None
            if self._shrunk[*family, *failure] >= SHRUNK_PER_FAILURE:
                self._enough[family].add(failure)
        return results
