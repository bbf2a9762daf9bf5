"""What children do for a kernel case: run its oracle, check it, time it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch

from benchsys.check import chunks
from benchsys.check.candidate import Candidate
from benchsys.check.checker import Checker
from benchsys.check.outputs import named
from benchsys.check.problem import Problem
from benchsys.check.references import ChunkedReferences, References, references_for
from benchsys.check.script import write_script
from benchsys.errors import SkipError
from benchsys.measure.heap import steady_allocator
from benchsys.measure.machine import memory
from benchsys.measure.passes import Passes
from benchsys.measure.timer import Timer
from benchsys.measure.trace import trace
from benchsys.spec.binding import evaluate
from benchsys.spec.case import Case
from benchsys.spec.kernel import Kernel
from benchsys.spec.result import Result
from benchsys.worker.services import CaseService
from benchsys.worker.serving import announce

_ORACLE_BYTES_PER_ELEMENT = 100  # a dozen float64 tensors the size of the inputs
_COPIES_PER_PROCESS = 5  # the probe, its copy, the output, the cotangent and the gradient


class _KernelService(CaseService):
    def __init__(self, path: str, case: Case, seed: int, folder: Path) -> None:
        super().__init__(path, case)
        assert isinstance(self.job, Kernel)
        self.problem, self.folder = Problem.of(self.job, case, seed), folder

    def references(self) -> References:
        return references_for(self.problem, self.folder)


class Oracle(_KernelService):
    def prepare(self, processes: int, brief: bool, only: str) -> None:
        """`processes` is how many implementations will be timed side by side."""
        problem = self.problem = replace(self.problem, brief=brief, only=only)
        size = sum(math.prod(i.shape) * problem.dtype_of(i).itemsize for i in problem.inputs)
        _require_memory(size * _COPIES_PER_PROCESS * max(processes, 2))
        references = self.references()
        if not isinstance(references, ChunkedReferences):
            _require_memory(chunks.elements(problem) * _ORACLE_BYTES_PER_ELEMENT)
        _ = references.plan

    def suited(self) -> bool:
        return References(self.problem, self.folder).suits()


def _require_memory(needed: int) -> None:
    if needed > (available := memory()[1]):
        raise SkipError(
            f"needs about {needed / 1e9:,.0f} GB of memory; {available / 1e9:.0f} are free"
        )


class Check(_KernelService):
    def run(self) -> Result:
        self._checker = checker = Checker(self.references(), self.impl, announce)
        verdict = checker.run()
        waived = [f"a guard is waived: {name}" for name in self.impl.waived]
        if self.problem.differentiated and not checker.candidate.backward:
            waived.append("forward only")
        if self.problem.tolerance:
            waived.append("pinned tolerance: rtol {:g}, atol {:g}".format(*self.problem.tolerance))
        return Result(
            self.case,
            verdict.status,
            verdict.message,
            metrics=verdict.errors,
            tried=tuple(map(str, checker.tried)),
            notes=(
                *waived,
                *(["TF32 declared"] if self.impl.tf32 else []),
                *checker.references.plan.notes,
            ),
        )

    @torch.no_grad()
    def traced(self, result: Result) -> Result:
        """The result with what ran, the peak memory, and the work that a forward call does."""
        announce("while tracing a call")
        passes = Passes(self._checker.references, self._checker.candidate)
        passes.forward()()  # a first call may compile or fill caches
        forward = trace(passes.forward(), self.case.device)
        tensors = [*passes.probe.inputs, *named(forward.returned).values()]
        moved = sum(x.numel() * x.element_size() for x in tensors)
        job, values = self.problem.job, self.problem.values
        metrics = {
            "peak_memory_bytes": forward.peak_bytes,
            "work:flops": evaluate(job.flops, values) or passes.references.plan.flops,
            "work:bytes": evaluate(job.bytes, values) or moved,
        }
        ran, fallback = forward.ran, self.impl.fell_back(forward.ran)
        del forward, tensors
        if passes.has_backward:
            backward = trace(passes.backward(), self.case.device)
            metrics["backward_peak_memory_bytes"] = backward.peak_bytes
            ran += tuple(f"backward:{name}" for name in backward.ran)
        return replace(result, metrics=result.metrics | metrics, ran=ran, fallback=fallback)

    def write_script(self, failure: Result, target: Path) -> None:
        write_script(Checker(self.references(), self.impl, announce), failure, self.module, target)


class Timing(_KernelService):
    def start(self) -> None:
        announce("while being timed")
        steady_allocator()
        passes = Passes(self.references(), Candidate(self.impl, self.problem.values))
        self._timer = Timer(passes, graph=self.case.timer == "cuda-graph")

    def warm_up(self) -> dict[str, float]:
        return self._timer.warm_up()

    def pace(self, seconds: Mapping[str, float]) -> None:
        for metric, block in self._timer.blocks.items():
            block.each = seconds[metric]

    def turn(self) -> dict[str, float]:
        return self._timer.turn()

    def verify(self) -> str:
        """What is wrong with the last output, if anything."""
        verdict = self._timer.verify()
        return "" if verdict.status.timed else f"{verdict.message}; after many timed calls"
