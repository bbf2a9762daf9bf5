"""Putting one implementation through every probe and guard."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import astuple, replace

from benchsys.check import layouts
from benchsys.check.candidate import Candidate
from benchsys.check.compiling import without_compiling
from benchsys.check.guards import BrokenRuleError, NoGradientError, StrayWriteError, poisoned_heap
from benchsys.check.heap import reused_heap
from benchsys.check.large import references_for
from benchsys.check.power import Power
from benchsys.check.probes import BROADCAST, GIVEN, Probe
from benchsys.check.problem import Problem, Tensors, is_output
from benchsys.check.references import References
from benchsys.check.session import Session, Through, repeat_and_test
from benchsys.check.state import same_values
from benchsys.check.steps import AS_GIVEN, REPEATED, Step, steps_of
from benchsys.check.structure import Structure
from benchsys.check.systematic import repeating_result
from benchsys.check.verdict import Verdict, worst_of
from benchsys.spec.result import Status
from benchsys.spec.tracebacks import explain

_UNCOMPILED = "not tried: the layouts and frozen inputs for which it would compile again"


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
        self._notes: list[str] = []
        self._failed = False
        self._judged: dict[str, Tensors] = {}
        """The results of the first probe, which many steps give again bit for bit."""
        candidate.device.prepare(candidate.tf32)

    def session(self) -> Session:
        return Session(self.candidate, self.references.problem, self._plan.differentiable)

    def steps(self) -> list[Step]:
        return steps_of(self.references.problem, self._plan, self.candidate)

    def between(self, step: Step) -> Probe | None:
        """That of the forward pass which comes between this step's two passes, if any does."""
        if step.how != "interleaved":
            return None
        others = (kind for kind in self._plan.kinds[1:] if ":" not in kind and kind != GIVEN)
        return self.references.probe(next(others, step.kind))

    def run(self, announce: Callable[[Step], None] = lambda step: None) -> Verdict:
        """`announce` is told each step before it runs, so that a crash can be placed."""
        session, power = self.session(), Power(self.references.problem)
        try:
            with reused_heap(bool(self._plan.screened) and self.references.problem.owns_process):
                verdict = worst_of(self._verdicts(session, power, announce))
        except BrokenRuleError as error:
            stray, flat = isinstance(error, StrayWriteError), isinstance(error, NoGradientError)
            verdict = Verdict(Status.WRONG, str(error), stray_write=stray, no_gradient=flat)
            return self._placed(verdict)
        except (Exception, SystemExit) as error:
            message = explain(error)
            if self.tried[-1].how in layouts.DESCRIPTIONS:
                message += " (contiguous=True declares that it needs contiguous input)"
            return self._placed(Verdict(Status.ERROR, message, cause=type(error).__name__))
        if changed := ", ".join(session.changed):
            self._notes.append(f"it changed these inputs, as it may: {changed}")
        elif self.candidate.in_place and not session.wrote_state:
            self._notes.append("it declares in_place, but changed none of its inputs")
        verdict = replace(verdict, notes=tuple(self._notes), leans={}, sensitivity={})
        if verdict.status is Status.WRONG:  # what it got right before would hide the fault
            return replace(verdict, errors=verdict.failing)
        if verdict.status is not Status.PASS:
            return verdict
        blind = (*power.blind().values(), *self._plan.blind)
        return replace(verdict, power=power.by_result(), blind=blind)

    def _verdicts(
        self, session: Session, power: Power, announce: Callable[[Step], None]
    ) -> Iterator[Verdict]:
        structure, steps, seen = Structure(), self.steps(), set()
        # A costly case cannot spare a call, so there the guard shares one with a kind of input.
        guarded = steps[0 if self._plan.layouts else min(1, len(steps) - 1)]
        for step in steps:
            self.tried.append(step)
            announce(step)
            for verdict in self._of_step(session, step, step is guarded):
                if step.kind not in seen and verdict.status is not Status.WRONG:
                    seen.add(step.kind)
                    power.add(step.kind, verdict.sensitivity)
                    if message := structure.add(step.kind.partition(":")[0], verdict.leans):
                        verdict = replace(verdict, status=Status.WRONG, message=message)
                if verdict.status is Status.IMPRECISE:
                    verdict = self._imprecise_or_wrong(session, step, verdict)
                self._failed |= verdict.status.failed
                verdict = replace(verdict, leans={})
                yield self._placed(verdict) if verdict.status.failed else verdict

    def _imprecise_or_wrong(self, session: Session, step: Step, verdict: Verdict) -> Verdict:
        references, problem = self.references, self.references.problem
        if problem.observes or step.kind in self._plan.screened or step.how != "contiguous":
            return verdict
        probe, call = references.probe(step.kind), functools.partial(session.call, step)
        got = call(probe)
        reference = references.reference(probe, got, self.candidate.tf32)
        if name := references.or_on_cpu(
            lambda: repeating_result(references.problem, probe, reference, got, call)
        ):
            cause = f"the errors of {name} repeat on nearby input, as rounding errors would not"
            return replace(verdict, status=Status.WRONG, message=f"{verdict.message}; {cause}")
        return verdict

    def _of_step(self, session: Session, step: Step, guarded: bool) -> Iterator[Verdict]:
        probe = self.references.probe(step.kind)
        if step == REPEATED:
            with poisoned_heap():
                yield self._statistics(probe)
            return
        if step.how == BROADCAST:
            yield self._broadcast(session, step, probe)
            return
        unguarded = ""
        if guarded:  # before any other call, whose stray write would land on something that matters
            try:
                got = without_compiling(functools.partial(session.call, step, probe, guarded=True))
            except BrokenRuleError:
                raise
            except Exception as error:  # if it is the kernel's own, the next call raises it again
                got, unguarded = None, type(error).__name__
            if got is not None:
                yield self._judge(probe, got)
                if not self._plan.layouts:
                    return
            del got
        if (found := self._call(session, step, probe)) is not None:
            yield self._judge(probe, found)
        if unguarded:
            self._notes.append(f"its own buffers were not guarded, since that raised {unguarded}")

    def _call(self, session: Session, step: Step, probe: Probe) -> Tensors | None:
        """None if the step does not apply, or if the implementation clearly refuses it."""
        if step.how in ("twice", AS_GIVEN) and session.changed:
            self.tried.pop()  # it may overwrite what it has saved, or what shares its memory
            return None
        if self._like_a_timed_call(step, session):
            return session.call(step, probe, self.watch)
        try:
            return self._called(session, step, probe)
        except Exception as error:
            if isinstance(error, BrokenRuleError) or not step.may_be_refused:
                raise
            self.candidate.device.synchronize()  # a card's fault is no refusal
            self._notes.append(f"it refuses {step}: {explain(error).splitlines()[0]}")
            return None

    def _called(self, session: Session, step: Step, probe: Probe) -> Tensors | None:
        call = functools.partial(session.call, step, probe, other=self.between(step))
        got = call() if step.may_recompile else without_compiling(call)
        if got is None:
            self.tried.pop()
            self._notes += [] if _UNCOMPILED in self._notes else [_UNCOMPILED]
        return got

    def _judge(self, probe: Probe, got: Tensors) -> Verdict:
        references = self.references
        if _repeats(got, self._judged.get(probe.name, {})):
            return Verdict()
        work = functools.partial(
            references.judge, probe, got, self.candidate.tf32, failed=self._failed
        )
        verdict = references.or_on_cpu(work)
        if not self._judged and self._plan.layouts:
            self._judged[probe.name] = {name: y.clone() for name, y in got.items()}
        return verdict

    def _broadcast(self, session: Session, step: Step, normal: Probe) -> Verdict:
        """The oracle is asked only if copies of the same values give other results."""
        probe = session.broadcast(normal)
        try:
            copied = session.call(Step(step.kind, "copied"), probe)
        except BrokenRuleError:
            raise
        except Exception:  # it takes no equal rows, as in a singular matrix
            self.tried.pop()
            return Verdict()
        copied = {name: y.clone() for name, y in copied.items()}
        got = self._called(session, step, probe)
        if got is None or _repeats(got, copied):
            return Verdict()
        verdict = self._judge(probe, got)
        if verdict.status.failed and not self._judge(probe, copied).status.failed:
            return verdict
        return Verdict()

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


def _repeats(got: Tensors, earlier: Tensors) -> bool:
    """Whether they are the earlier results, though perhaps without some gradients."""
    missing = [name for name in earlier if name not in got and is_output(name)]
    alike = (name in earlier and same_values(y, earlier[name]) for name, y in got.items())
    return bool(earlier) and not missing and all(alike)
