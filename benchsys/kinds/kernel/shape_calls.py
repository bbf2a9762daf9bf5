"""Calling an implementation on other shapes of its job, and then on a case's own."""

from dataclasses import replace

import torch

from benchsys.check import probes
from benchsys.check.checker import Checker
from benchsys.check.gradients import backward_pass
from benchsys.check.guards import BrokenRuleError, Buffer, StrayWriteError
from benchsys.check.steps import Step
from benchsys.kinds.kernel.golden import Golden
from benchsys.kinds.kernel.job import Kernel
from benchsys.kinds.kernel.problems import candidate_of, problem_of, references_of
from benchsys.spec.case import Case
from benchsys.spec.expansion import values_of
from benchsys.spec.result import Result, Status
from benchsys.spec.tracebacks import explain


class ShapeCalls:
    def __init__(self, job: Kernel, case: Case, seed: int) -> None:
        self._job, self._case, self._seed = job, case, seed
        self.wrote_astray = False

    def other(self, case: Case) -> str:
        """Forward and backward, with no oracle. Returns what went wrong, if anything."""
        try:
            self._call(case)
        except BrokenRuleError as error:
            self.wrote_astray = isinstance(error, StrayWriteError)
            return str(error)
        except (Exception, SystemExit) as error:
            return explain(error)
        return ""

    def _call(self, case: Case) -> None:
        job, values = self._job, values_of(self._job, case)
        problem = problem_of(job, case, values, self._seed)
        # Without the oracle, nothing is known of the inputs that it may write to.
        candidate = replace(candidate_of(job.impls[case.impl], problem), in_place=True)
        if isinstance(job, Golden):
            references = references_of(job, problem, {})
            probe = references.probe(references.plan.kinds[0])
        else:
            probe = probes.draw(problem, "normal")
        candidate.device.prepare(candidate.tf32)
        buffers = [Buffer(x, candidate.device) for x in probe.inputs]
        tensors = [buffer.tensor for buffer in buffers]
        wanted = problem.differentiated.values() if candidate.backward and probe.backward else ()
        tensors = candidate.adopt([x.requires_grad_(i in wanted) for i, x in enumerate(tensors)])
        leaves = [tensors[position] for position in wanted]
        try:
            with torch.set_grad_enabled(bool(leaves)):
                outputs = candidate.outputs(candidate.prepare(tensors)()).values()
                if leaves and (sources := [y for y in outputs if y.requires_grad]):
                    sent = [torch.ones_like(y) for y in sources]
                    backward_pass(sources, leaves)(sent)
        finally:
            candidate.device.synchronize()
            for name, buffer in zip(problem.names, buffers, strict=True):
                buffer.verify(f"its input {name}")

    def own(self, checker: Checker) -> Result:
        """An exception is the status `error`. The result's `step` holds the kind of input."""
        references, tf32 = checker.references, checker.candidate.tf32
        step = (kind := references.plan.kinds[0],)
        probe = references.probe(kind)
        try:
            got = checker.session().call(Step(kind), probe)
        except BrokenRuleError as error:
            self.wrote_astray = isinstance(error, StrayWriteError)
            return Result(self._case, Status.WRONG, str(error), step=step)
        except (Exception, SystemExit) as error:
            return Result(self._case, Status.ERROR, explain(error), step=step)
        verdict = references.or_on_cpu(lambda: references.judge(probe, got, tf32))
        return Result(self._case, verdict.status, verdict.message, verdict.failing, step=step)
