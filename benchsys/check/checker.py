"""Putting one implementation through every probe and guard."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from benchsys.check.candidate import Candidate
from benchsys.check.guards import BrokenRuleError, poison_heap
from benchsys.check.judge import Verdict, worst_of
from benchsys.check.plan import UPDATED, ProbePlan
from benchsys.check.references import References
from benchsys.check.session import Session, Step, repeat_and_test
from benchsys.spec.kernel import KernelImpl
from benchsys.spec.result import Status
from benchsys.spec.tracebacks import explain

REPEATED = Step("normal", "repeated")


def steps_for(plan: ProbePlan, impl: KernelImpl, backward: bool) -> list[Step]:
    first, *others = plan.kinds
    steps = [Step(first)]
    if UPDATED in others:
        others.remove(UPDATED)
        steps.append(Step(UPDATED, "updated"))
    if not plan.chunk_rows:
        steps += map(Step, others)
    steps.append(Step((*others, first)[0], "refilled"))
    if not impl.contiguous and not plan.chunk_rows:
        steps += [Step(first, "transposed"), Step(first, "strided")]
    if backward and not plan.chunk_rows:  # often another code path, and the one that is timed
        steps.append(Step(first, "inference"))
    return steps


class Checker:
    def __init__(
        self, references: References, impl: KernelImpl, announce: Callable[[str], None]
    ) -> None:
        """`announce` is told each step before it runs, so that a crash can be placed."""
        self.references, self.impl, self._announce = references, impl, announce
        self.candidate = Candidate(impl, references.problem.values)
        self.tried: list[Step] = []

    def session(self) -> Session:
        return Session(self.candidate, self.references.problem, self.references.plan.differentiable)

    def run(self) -> Verdict:
        poison_heap()
        try:
            return worst_of(self._verdicts())
        except BrokenRuleError as error:
            status, message = Status.WRONG, str(error)
        except (Exception, SystemExit) as error:
            status, message = Status.ERROR, explain(error)
        step = self.tried[-1]
        if step.how in ("transposed", "strided") and status is Status.ERROR:
            message += " (contiguous=True declares that it needs contiguous input)"
        return Verdict(status, f"{message}; on {step}")

    def _verdicts(self) -> Iterator[Verdict]:
        session = self.session()
        for step in steps_for(self.references.plan, self.impl, bool(session.differentiated)):
            self.tried.append(step)
            self._announce(f"on {step}")
            probe = self.references.probe(step.kind)
            got = session.call(step, probe)
            verdict = self.references.judge(probe, got, self.impl.tf32)
            yield replace(verdict, message=verdict.message and f"{verdict.message}; on {step}")
        if self.references.problem.job.statistics is not None:
            yield self._statistics(self.references.problem.job.statistics)

    def _statistics(self, test: Callable[..., object]) -> Verdict:
        self.tried.append(step := REPEATED)
        probe = self.references.probe(step.kind)
        try:
            repeat_and_test(self.candidate, test, probe.inputs, probe.seed)
        except AssertionError as error:
            return Verdict(Status.WRONG, f"{str(error) or explain(error)}; on {step}")
        return Verdict()
