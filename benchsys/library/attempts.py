"""Running the check. What a job would declare is guessed, and a refuted guess is revised."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from benchsys.check.checker import Checker
from benchsys.check.large import references_for
from benchsys.check.probes import GIVEN
from benchsys.check.problem import Problem
from benchsys.check.verdict import Verdict
from benchsys.errors import BenchsysError, UsageError
from benchsys.library import domains
from benchsys.library.subject import Subject, without_gradients
from benchsys.library.verification import Verification, all_equal
from benchsys.spec.phrases import listed
from benchsys.spec.result import Status
from benchsys.spec.tracebacks import explain

_FIRST_STEP = ("normal", "contiguous")


class Attempts:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._options, self._remarks = subject, subject.options, subject.remarks
        problem = subject.problem
        self._problem = without_gradients(problem) if self._options.backward is False else problem
        self._domains = domains.needed_by_oracle(problem, domains.shown_by(subject.examples))

    def run(self) -> Verification:
        verdict = self._attempt()
        for revised in (self._forward_only, self._rounded_outputs, self._within_examples):
            if verdict.status.failed and verdict.step == _FIRST_STEP and revised(verdict):
                verdict = self._attempt()
        if verdict.status is Status.WRONG:
            self._subject.require_repeatable()
        return self._result(verdict)

    def _attempt(self) -> Verdict:
        problem = domains.with_domains(self._problem, self._domains)
        try:
            self._checker = Checker(references_for(problem, {}), self._subject.candidate())
        except BenchsysError:
            raise
        except Exception as error:
            message = f"the oracle fails in float64, on drawn values: {explain(error)}"
            raise UsageError(message) from error
        return self._checker.run()

    def _forward_only(self, verdict: Verdict) -> bool:
        """It must have gradients only if they are enabled and an argument asks for one."""
        subject, enabled = self._subject, self._subject.around.grad_enabled
        asked = self._options.backward or (subject.trained and enabled)
        lacking = verdict.no_gradient or verdict.status is Status.ERROR
        if asked or not (lacking and self._problem.differentiated):
            return False
        self._problem = without_gradients(self._problem)
        remarks = self._remarks.caveats if enabled else self._remarks.notes
        remarks.append(f"gradients were not checked, after this: {verdict.message}")
        return True

    def _rounded_outputs(self, verdict: Verdict) -> bool:
        """An oracle that widens its inputs need not round its results to their dtype again."""
        problem, got = self._problem, tuple(y.dtype for y in self._subject.outputs())
        written = () if self._options.out_dtypes else problem.out_dtypes or ()
        if got == written or len(got) != len(written):
            return False
        if not all(_may_give(problem, *pair) for pair in zip(got, written, strict=True)):
            return False
        self._problem = replace(problem, out_dtypes=got)
        return True

    def _within_examples(self, verdict: Verdict) -> bool:
        """NaN or an exception refuses values that no example had. A wrong number is a finding."""
        subject, names = self._subject, self._one_sided()
        undefined = any(y.isnan().any() for y in subject.outputs())
        if not (names and (undefined or verdict.status is Status.ERROR)):
            return False
        self._domains |= {name: domains.within_its_range(subject.examples[name]) for name in names}
        self._remarks.caveats.append(
            f"it fails when {listed(names)} has both signs, so only the range of the example "
            "was tried: pass an Input(...) to say which values it must take"
        )
        return True

    def _one_sided(self) -> list[str]:
        examples = self._subject.examples.items()
        return [n for n, x in examples if not self._domains[n].restriction and domains.one_sided(x)]

    def _result(self, verdict: Verdict) -> Verification:
        checker, remarks, passed = self._checker, self._remarks, not verdict.status.failed
        notes = [f"{n} {d.restriction}" for n, d in self._domains.items() if d.restriction]
        if not passed and verdict.step[0] != GIVEN and (names := self._one_sided()):
            notes.append(
                f"{listed(names)} got values of both signs, unlike the example: if that is not "
                "allowed, pass Input(..., positive=True) or Input(..., range=(low, high))"
            )
        return Verification(
            verdict.status,
            verdict.message,
            self._problem.seed,
            tuple(map(str, checker.tried)),
            (*notes, *remarks.notes, *checker.references.plan.notes, *verdict.notes),
            (*remarks.caveats, *self._untried(), *verdict.caveats) if passed else (),
            (*verdict.blind, *remarks.blind) if passed else (),
            verdict.power,
            verdict.errors,
        )

    def _untried(self) -> Iterator[str]:
        references, examples = self._checker.references, self._subject.examples
        if examples and all(item.values is not None for item in references.problem.inputs):
            yield "only the given values were tried: pass an Input(...) to have others drawn"
        for name, x in examples.items():
            if self._domains[name].restriction != domains.KEPT:
                continue
            if domains.says_nothing(x):
                yield all_equal([name])
            elif domains.counts_up(x):
                yield (
                    f"{name} only counts up from 0, so a kernel that ignores it would pass: "
                    "shuffle or shift its values"
                )
        if examples and not any(kind.startswith(GIVEN) for kind in references.plan.kinds):
            yield "the given values were not tried"


def _may_give(problem: Problem, got: torch.dtype, written: torch.dtype | None) -> bool:
    wider = written is not None and written.is_floating_point and written.itemsize > got.itemsize
    return got is written or (got is problem.dtype and (wider or written is None))
