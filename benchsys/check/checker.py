"""Putting one implementation through every probe and guard."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import astuple, replace

from benchsys.check.candidate import Candidate
from benchsys.check.guards import BrokenRuleError, StrayWriteError, poisoned_heap
from benchsys.check.heap import reused_heap
from benchsys.check.judge import Verdict, worst_of
from benchsys.check.large import references_for
from benchsys.check.plan import UPDATED
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem
from benchsys.check.references import References
from benchsys.check.session import Session, Step, Through, repeat_and_test
from benchsys.spec.result import Status
from benchsys.spec.tracebacks import explain

REPEATED = Step("normal", "repeated")


def check(problem: Problem, candidate: Candidate) -> Verdict:
    """To share the oracle's work among candidates, give each a `Checker` on one `References`."""
    return Checker(references_for(problem, {}), candidate).run()


class Checker:
    def __init__(self, references: References, candidate: Candidate) -> None:
        self.references, self.candidate = references, candidate
        self._plan = references.or_on_cpu(lambda: references.plan)
        self.tried: list[Step] = []
        self.watch: Through = lambda call: call()
        """Makes the call of a very large case that is like a timed one, if there is such a call."""
        candidate.device.prepare(candidate.tf32)

    def session(self) -> Session:
        return Session(self.candidate, self.references.problem, self._plan.differentiable)

    def steps(self) -> list[Step]:
        (first, *others), layouts = self._plan.kinds, self._plan.layouts
        steps = [Step(first)]
        if UPDATED in others:
            others.remove(UPDATED)
            steps.append(Step(UPDATED, "updated"))
        if layouts:
            steps += [*map(Step, others), Step((*others, first)[0], "refilled")]
        else:  # a call is costly, so one serves both a kind of input and the guard
            steps += [*map(Step, others[:-1]), Step((first, *others)[-1], "refilled")]
        if layouts and not self.candidate.contiguous:
            steps += [Step(first, "transposed"), Step(first, "strided")]
        if self.session().differentiated:  # often another code path, and the timed one
            steps.append(Step(first, "inference"))
        return [*steps, REPEATED] if self.references.problem.statistics else steps

    def run(self, announce: Callable[[Step], None] = lambda step: None) -> Verdict:
        """`announce` is told each step before it runs, so that a crash can be placed."""
        try:
            with reused_heap() if self._plan.screened else contextlib.nullcontext():
                return worst_of(self._verdicts(announce))
        except BrokenRuleError as error:
            stray = isinstance(error, StrayWriteError)
            return self._placed(Verdict(Status.WRONG, str(error), stray_write=stray))
        except (Exception, SystemExit) as error:
            message = explain(error)
            if self.tried[-1].how in ("transposed", "strided"):
                message += " (contiguous=True declares that it needs contiguous input)"
            return self._placed(Verdict(Status.ERROR, message, cause=type(error).__name__))

    def _verdicts(self, announce: Callable[[Step], None]) -> Iterator[Verdict]:
        session, references, failed = self.session(), self.references, False
        for step in self.steps():
            self.tried.append(step)
            announce(step)
            probe = references.probe(step.kind)
            if step == REPEATED:
                with poisoned_heap():
                    verdict = self._statistics(probe)
            else:
                watched = self._like_a_timed_call(step, session)
                got = (
                    session.call(step, probe, self.watch) if watched else session.call(step, probe)
                )
                verdict = references.or_on_cpu(
                    functools.partial(
                        references.judge, probe, got, self.candidate.tf32, failed=failed
                    )
                )
                del got
            del probe  # a large one should be gone before the next is drawn
            failed |= verdict.status.failed
            yield self._placed(verdict) if verdict.status.failed else verdict

    def _like_a_timed_call(self, step: Step, session: Session) -> bool:
        """It is a second call on the same buffers, with no gradients and no new setup."""
        repeated = step.how == "refilled" and self.candidate.setup is None
        return repeated and not (self._plan.layouts or session.differentiated)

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
