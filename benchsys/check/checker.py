"""Putting one implementation through every probe and guard."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, replace

from benchsys.check.candidate import Candidate
from benchsys.check.guards import BrokenRuleError, poisoned_heap
from benchsys.check.judge import Verdict, worst_of
from benchsys.check.plan import UPDATED
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem
from benchsys.check.references import References, references_for
from benchsys.check.session import Session, Step, repeat_and_test
from benchsys.spec.result import Status
from benchsys.spec.tracebacks import explain

REPEATED = Step("normal", "repeated")


def check(problem: Problem, candidate: Candidate) -> Verdict:
    """To share the oracle's work among candidates, give each a `Checker` on one `References`."""
    return Checker(references_for(problem, {}), candidate).run()


class Checker:
    def __init__(self, references: References, candidate: Candidate) -> None:
        self.references, self.candidate, self._plan = references, candidate, references.plan
        self.tried: list[Step] = []
        candidate.device.prepare(candidate.tf32)

    def session(self) -> Session:
        return Session(self.candidate, self.references.problem, self._plan.differentiable)

    def steps(self) -> list[Step]:
        (first, *others), whole = self._plan.kinds, not self._plan.chunk_rows
        steps = [Step(first)]
        if UPDATED in others:
            others.remove(UPDATED)
            steps.append(Step(UPDATED, "updated"))
        if whole:
            steps += map(Step, others)
        steps.append(Step((*others, first)[0], "refilled"))
        if whole and not self.candidate.contiguous:
            steps += [Step(first, "transposed"), Step(first, "strided")]
        if whole and self.session().differentiated:  # often another code path, and the timed one
            steps.append(Step(first, "inference"))
        return [*steps, REPEATED] if self.references.problem.statistics else steps

    def run(self, announce: Callable[[Step], None] = lambda step: None) -> Verdict:
        """`announce` is told each step before it runs, so that a crash can be placed."""
        try:
            with poisoned_heap():
                return worst_of(self._verdicts(announce))
        except BrokenRuleError as error:
            return self._placed(Verdict(Status.WRONG, str(error)))
        except (Exception, SystemExit) as error:
            message = explain(error)
            if self.tried[-1].how in ("transposed", "strided"):
                message += " (contiguous=True declares that it needs contiguous input)"
            return self._placed(Verdict(Status.ERROR, message, cause=type(error).__name__))

    def _verdicts(self, announce: Callable[[Step], None]) -> Iterator[Verdict]:
        session, references = self.session(), self.references
        for step in self.steps():
            self.tried.append(step)
            announce(step)
            probe = references.probe(step.kind)
            if step == REPEATED:
                verdict = self._statistics(probe)
            else:
                verdict = references.judge(probe, session.call(step, probe), self.candidate.tf32)
            yield self._placed(verdict) if verdict.status.failed else verdict

    def _statistics(self, probe: Probe) -> Verdict:
        test = self.references.problem.statistics
        assert test is not None
        try:
            repeat_and_test(self.candidate, test, probe.inputs, probe.seed)
        except AssertionError as error:
            return Verdict(Status.WRONG, str(error) or explain(error))
        return Verdict()

    def _placed(self, verdict: Verdict) -> Verdict:
        step = self.tried[-1]
        return replace(verdict, message=f"{verdict.message}; on {step}", step=astuple(step))
