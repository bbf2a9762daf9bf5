"""What children do for a kernel case: run its oracle, check it, time it."""

from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import torch

from benchsys.check.checker import Checker
from benchsys.check.outputs import digest_of, named
from benchsys.check.references import References
from benchsys.devices import host
from benchsys.kinds.kernel import memory
from benchsys.kinds.kernel.golden import Golden
from benchsys.kinds.kernel.job import Kernel
from benchsys.kinds.kernel.passes import Passes
from benchsys.kinds.kernel.problems import FolderCache, candidate_of, problem_of, references_of
from benchsys.kinds.kernel.reference_cache import ReferenceCache
from benchsys.kinds.kernel.script import write_script
from benchsys.measure.clocks import Call
from benchsys.measure.heap import shift_heap
from benchsys.measure.timer import Timer
from benchsys.measure.trace import Trace
from benchsys.spec.binding import evaluate
from benchsys.spec.case import fingerprint
from benchsys.spec.result import Result
from benchsys.worker.calls import CaseSetup
from benchsys.worker.services import CaseService, Timing
from benchsys.worker.serving import announce


class _KernelService(CaseService):
    job: Kernel

    def __init__(self, setup: CaseSetup) -> None:
        super().__init__(setup)
        self.problem = problem_of(self.job, self.case, self.values, self.seed)

    def references(self) -> References:
        return references_of(self.job, self.problem, FolderCache(self.folder))


class Oracle(_KernelService):
    def prepare(
        self, processes: int, brief: bool, only: str, cache: tuple[Path, int] | None
    ) -> str:
        """`processes` is how many implementations will be timed side by side.

        Returns what became of the references, given a cache's folder and its limit.
        """
        self.problem = replace(self.problem, brief=brief, only=only)
        available = host.memory()[1]  # here, or it would seem to be a file that the oracle reads
        memory.require_for_implementations(self.problem, processes, available)

        def compute() -> object:
            memory.require_for_oracle(references := self.references(), available)
            return references.plan

        if cache and not (isinstance(self.job, Golden) or any(self.folder.iterdir())):
            return ReferenceCache(*cache).fill(self.problem, self.folder, compute)
        compute()
        return ""

    def suited(self) -> bool:
        return References(self.problem, FolderCache(self.folder)).suits()


class Check(_KernelService):
    def __init__(self, setup: CaseSetup) -> None:
        super().__init__(setup)
        self._checker = Checker(self.references(), candidate_of(self.impl, self.values))
        self._checker.watch = self._trace
        self._forward: Trace | None = None

    def _trace(self, call: Call) -> Any:
        """Tracing a checked call spares a very large case two more."""
        self._forward = self.device.trace(call)
        return self._forward.returned

    def run(self) -> Result:
        checker = self._checker
        verdict = checker.run(lambda step: announce(f"on {step}", step=astuple(step)))
        notes = [f"a guard is waived: {name}" for name in self.impl.waived]
        if self.problem.differentiated and not checker.candidate.backward:
            notes.append("forward only")
        if self.problem.tolerance:
            notes.append("pinned tolerance: rtol {:g}, atol {:g}".format(*self.problem.tolerance))
        if self.impl.tf32:
            notes.append("TF32 declared")
        return Result(
            self.case,
            verdict.status,
            verdict.message,
            metrics=verdict.errors,
            tried=tuple(map(str, checker.tried)),
            notes=(*notes, *checker.references.plan.notes, *verdict.caveats),
            caveats=verdict.caveats,
            cause=verdict.cause,
            step=verdict.step,
        )

    @torch.no_grad()
    def traced(self, result: Result) -> Result:
        """The result with what ran, the peak memory, and the work that a forward call does."""
        announce("while tracing a call")
        passes = Passes(self._checker.references, self._checker.candidate)
        forward, self._forward = self._forward, None
        if forward is None:
            passes.forward()()  # a first call may compile or fill caches
            forward = self.device.trace(passes.forward())
        tensors = [*passes.probe.inputs, *named(forward.returned).values()]
        moved = evaluate(self.job.bytes, self.values) or sum(
            x.numel() * x.element_size() for x in tensors
        )
        flops = evaluate(self.job.flops, self.values) or passes.references.plan.flops
        metrics: dict[str, float] = {"peak_memory_bytes": forward.peak_bytes}
        ran, fallback = forward.ran, self.impl.fell_back(forward.ran)
        del forward, tensors
        if passes.has_backward:
            backward = self.device.trace(passes.backward())
            metrics["backward_peak_memory_bytes"] = backward.peak_bytes
            ran += tuple(f"backward:{name}" for name in backward.ran)
        metrics |= {"gflops": flops / 1e9, "gbytes_per_second": moved / 1e9}
        return replace(result, metrics=result.metrics | metrics, ran=ran, fallback=fallback)

    def write_script(self, failure: Result, target: Path) -> None:
        write_script(self._checker, failure, self.module, target)


class KernelTiming(_KernelService, Timing):
    mode = staticmethod(torch.no_grad)

    def timer(self) -> Timer:
        self._passes = Passes(self.references(), candidate_of(self.impl, self.values))
        shift_heap()
        with self.mode():
            self._blocks = self._passes.blocks(self.job.replays(self.values))
        return Timer(self._blocks)

    def verify(self) -> str:
        passes, (forward,) = self._passes, self._blocks["seconds"]
        got = {name: y.detach().cpu() for name, y in passes.candidate.outputs(forward.last).items()}
        bits = fingerprint({name: digest_of(y) for name, y in got.items()}, self.impl.tf32)
        if (accepted := self.folder / f"accepted-{bits}").exists():  # in an earlier round
            return ""
        verdict = passes.references.judge(passes.probe, got, self.impl.tf32, briefly=True)
        if not verdict.status.timed:
            return f"{verdict.message}; after many timed calls"
        accepted.touch()
        return ""
