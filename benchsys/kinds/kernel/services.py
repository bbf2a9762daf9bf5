"""What children do for a kernel case: run its oracle, check it, time it."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import torch

from benchsys.check.checker import Checker
from benchsys.check.outputs import digest_of, named
from benchsys.check.promotion import NeedsCpuError
from benchsys.check.references import References
from benchsys.devices import host
from benchsys.devices.cpu import CPU
from benchsys.kinds.kernel import memory
from benchsys.kinds.kernel.counts import backward_counts, declared, forward_counts
from benchsys.kinds.kernel.golden import Golden
from benchsys.kinds.kernel.job import Kernel
from benchsys.kinds.kernel.new_values import NewValues
from benchsys.kinds.kernel.other_shapes import other_shapes
from benchsys.kinds.kernel.passes import Passes
from benchsys.kinds.kernel.problems import (
    FolderCache,
    as_declared,
    candidate_of,
    problem_of,
    references_of,
)
from benchsys.kinds.kernel.real_work import false_time
from benchsys.kinds.kernel.reference_cache import ReferenceCache
from benchsys.kinds.kernel.script import write_script
from benchsys.kinds.kernel.shape_calls import ShapeCalls
from benchsys.measure.clocks import Call
from benchsys.measure.heap import shift_heap
from benchsys.measure.timer import Timer
from benchsys.measure.trace import Trace
from benchsys.spec.binding import evaluate
from benchsys.spec.case import Case, fingerprint
from benchsys.spec.metrics import END_TO_END, SECONDS
from benchsys.spec.result import OF_OFF_ELEMENTS, Result, Status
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


class _ImplService(_KernelService):
    """A lossy implementation has references of its own, which its first child computes."""

    def __init__(self, setup: CaseSetup) -> None:
        super().__init__(setup)
        self.problem = as_declared(self.problem, self.impl)


class Oracle(_KernelService):
    def on_card(self) -> bool:
        """Whether the oracle is to run on the card, as far as is known."""
        return self.references().problem.device is not CPU

    def require_memory(self, processes: int) -> None:
        """`processes` is how many implementations will be timed side by side."""
        self._available = host.memory()[1]  # here, or it would seem a file that the oracle reads
        memory.require_for_implementations(self.problem, processes, self._available)
        if self.on_card():  # this looks for an axis, which is work for the CPU
            memory.require_for_oracle(self.references(), self._available)

    def prepare_on_card(self, brief: bool, only: str) -> str:
        """Returns why that cannot be done, if it cannot."""
        self.problem = replace(self.problem, brief=brief, only=only)
        try:
            self.references().plan  # noqa: B018  (it is computed, and stored)
        except NeedsCpuError as error:
            return str(error)
        return ""

    def prepare(
        self, brief: bool, only: str, cache: tuple[Path, int] | None, why_on_cpu: str
    ) -> str:
        """On the CPU. Returns what became of the references, given a cache's folder and limit."""
        self.problem, outcome = replace(self.problem, brief=brief, only=only, device=CPU), ""

        def compute() -> object:
            memory.require_for_oracle(references := self.references(), self._available)
            return references.plan

        for file in self.folder.iterdir() if why_on_cpu else ():
            file.unlink()
        # In a shared child an earlier case may have read the oracle's files for it, unseen.
        unfit = self.shared or isinstance(self.job, Golden) or any(self.folder.iterdir())
        if cache and not unfit:
            outcome = ReferenceCache(*cache).fill(self.problem, self.folder, compute)
        else:
            compute()
        if why_on_cpu:
            self.references().move_to_cpu(why_on_cpu)
        return outcome

    def other_shapes(self, cases: Sequence[Case]) -> dict[str, list[Case]]:
        """Asking this child spares another where there are none."""
        return other_shapes(self.job, cases)

    def suited(self) -> bool:
        references = References(self.problem, FolderCache(self.folder))
        try:
            return references.suits()
        except NeedsCpuError:
            return False


class Check(_ImplService):
    def __init__(self, setup: CaseSetup) -> None:
        super().__init__(setup)
        self._checker = Checker(self.references(), candidate_of(self.impl, self.problem))
        self._checker.watch = self._trace
        self._forward: Trace | None = None

    def _trace(self, call: Call) -> Any:
        """Tracing a checked call spares a very large case two more."""
        self._forward, self._args = self.device.trace(call), getattr(call, "args", ())
        return self._forward.returned

    def run(self) -> Result:
        checker = self._checker
        verdict = checker.run(lambda step: announce(f"on {step}", step=astuple(step)))
        self._stray_write = verdict.stray_write
        notes = [f"a guard is waived: {name}" for name in self.impl.waived]
        if self.problem.differentiated and not checker.candidate.backward:
            notes.append("forward only")
        if self.problem.tolerance:
            notes.append("pinned tolerance: rtol {:g}, atol {:g}".format(*self.problem.tolerance))
        notes += [f"it rounds {n} to {f}" for n, f in self.impl.formats(self.values).items()]
        if self.impl.tf32:
            notes.append("TF32 declared")
        if reason := checker.references.why_on_cpu:
            notes.append(f"the oracle ran on the CPU: {reason}")
        if verdict.status is Status.WRONG and verdict.errors:
            notes.append(OF_OFF_ELEMENTS)
        notes += [*checker.references.plan.notes, *verdict.notes, *verdict.blind]
        return Result(
            self.case,
            verdict.status,
            verdict.message,
            metrics=verdict.errors,
            power=verdict.power,
            blind=verdict.blind if self.case.choices is None else (),
            tried=tuple(map(str, checker.tried)),
            notes=(*notes, *verdict.caveats),
            caveats=verdict.caveats,
            cause=verdict.cause,
            step=verdict.step,
        )

    def wrote_astray(self) -> bool:
        return self._stray_write

    @torch.no_grad()
    def traced(self, result: Result) -> Result:
        """The result with what ran, the peak memory, and the work that a forward call does."""
        announce("while tracing a call")
        passes = Passes(self._checker.references, self._checker.candidate)
        if self._forward is None:
            passes.forward()()  # a first call may compile or fill caches
            self._trace(passes.forward())
        assert self._forward is not None
        forward, work = self._forward, forward_counts(passes, self._args, self._forward.returned)
        self._forward, self._args = None, ()
        tensors = [*passes.probe.inputs, *named(forward.returned).values()]
        flops, moved = (evaluate(own, self.values) for own in (self.job.flops, self.job.bytes))
        counts = {SECONDS: declared(work, flops, moved)}
        moved = moved or sum(x.numel() * x.element_size() for x in tensors)
        flops = flops or passes.references.plan.needs.flops.written
        metrics: dict[str, float] = {"peak_memory_bytes": forward.peak_bytes}
        ran, fallback = forward.ran, self.impl.fell_back(forward.ran)
        del forward, tensors
        if passes.has_backward:
            backward = self.device.trace(passes.backward())
            counts["backward_seconds"] = backward_counts(passes, backward.returned)
            metrics["backward_peak_memory_bytes"] = backward.peak_bytes
            ran += tuple(f"backward:{name}" for name in backward.ran)
        self.device.synchronize()
        metrics |= {"gflops": flops / 1e9, "gbytes_per_second": moved / 1e9}
        metrics = result.metrics | metrics
        counts = {name: own for name, own in counts.items() if own.bytes or own.flops}
        return replace(result, metrics=metrics, counts=counts, ran=ran, fallback=fallback)

    def write_script(self, failure: Result, target: Path) -> None:
        write_script(self._checker, failure, self.module, target)


class KernelTiming(_ImplService, Timing):
    mode = staticmethod(torch.no_grad)

    def timer(self) -> Timer:
        self._passes = Passes(self.references(), candidate_of(self.impl, self.problem))
        shift_heap()
        with self.mode():
            self._blocks = self._passes.blocks(self.job.replays(self.values))
        return Timer(self._blocks)

    def verify(self) -> str:
        return self._wrong_output() or self._false_time()

    def _false_time(self) -> str:
        """Once for each case and side: the two sides of a comparison may share the folder."""
        side = fingerprint(self.case.id, str(Path.cwd()), str(self.job.origin))
        if (honest := self.folder / f"honest-{side}").exists():
            return ""
        forward = [self._blocks[name][0] for name in (SECONDS, END_TO_END) if name in self._blocks]
        with self.mode():
            message = false_time(NewValues(self._passes, isinstance(self.job, Golden)), forward)
        if message:
            return f"{message} (only a timed run shows this)"
        honest.touch()
        return ""

    def _wrong_output(self) -> str:
        passes, (forward,) = self._passes, self._blocks["seconds"]
        got = {name: y.detach().cpu() for name, y in passes.results(forward.last).items()}
        bits = fingerprint({name: digest_of(y) for name, y in got.items()}, self.impl.tf32)
        if (accepted := self.folder / f"accepted-{bits}").exists():  # in an earlier round
            return ""
        references = passes.references
        verdict = references.or_on_cpu(
            lambda: references.judge(passes.probe, got, self.impl.tf32, briefly=True)
        )
        if not verdict.status.timed:
            return f"{verdict.message}; after many timed calls"
        accepted.touch()
        return ""


class AfterOtherShapes(_ImplService):
    def __init__(self, setup: CaseSetup) -> None:
        super().__init__(setup)
        self._calls = ShapeCalls(self.job, self.case, self.seed)

    def call_other(self, other: Case) -> str:
        return self._calls.other(other)

    def call_own(self) -> Result:
        return self._calls.own(Checker(self.references(), candidate_of(self.impl, self.problem)))

    def wrote_astray(self) -> bool:
        return self._calls.wrote_astray
