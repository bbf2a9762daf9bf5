"""`verify` and `assert_correct`: the check of a kernel job, on callables and example tensors."""

import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import torch

from benchsys.check.checker import Checker
from benchsys.check.large import references_for
from benchsys.check.outputs import comparable
from benchsys.check.probes import GIVEN
from benchsys.check.problem import Problem
from benchsys.check.verdict import Verdict
from benchsys.errors import BenchsysError, UsageError
from benchsys.library import domains
from benchsys.library.arguments import Arguments, keywords_for
from benchsys.library.options import Options
from benchsys.library.subject import Subject
from benchsys.library.surroundings import borrowed, for_the_checker
from benchsys.library.verification import Verification, WeakCheckWarning
from benchsys.spec.binding import Function
from benchsys.spec.result import Status
from benchsys.spec.sampling import derive_seed
from benchsys.spec.tracebacks import explain

_OPTIONS = {option.name for option in fields(Options)}
_FIRST_STEP = ("normal", "contiguous")


def verify(
    oracle: Function,
    impl: Function,
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    **named: Any,
) -> Verification:
    """Check `impl` against `oracle`, on the given arguments and on many like them.

    These names are options: seed, backward, contiguous, in_place, reuses_output,
    overwrites_gradient, tf32, rounds, out_dtypes, tolerance, nonfinite, statistics, vary_weights.
    Any other goes to both functions, as do those in `kwargs`. See docs/library.md.
    """
    ours = {name: named.pop(name) for name in _OPTIONS & named.keys()}
    arguments = Arguments(
        oracle, args, keywords_for([oracle, impl], len(args), ours, named, kwargs)
    )
    options = Options(**ours)
    if options.seed is None and (given := os.environ.get("BENCHSYS_SEED", "")):
        if not re.fullmatch(r"-?[0-9]+", given):
            raise UsageError(f"BENCHSYS_SEED must be a whole number: got {given!r}")
        options = replace(options, seed=int(given))
    if options.seed is None:  # so a test that seeds torch always gets the same check
        options = replace(options, seed=derive_seed(torch.get_rng_state().tolist()) % 10**6)
    if not isinstance(options.seed, int):
        raise UsageError(f"seed must be a whole number: got {options.seed!r}")
    with borrowed([oracle, impl], arguments) as around, for_the_checker(around):
        return _Check(Subject(oracle, impl, arguments, options, around)).run()


def assert_correct(
    oracle: Function,
    impl: Function,
    /,
    *args: Any,
    strict: bool = False,
    kwargs: Mapping[str, Any] | None = None,
    **named: Any,
) -> Verification:
    """Like `verify`, but raise `AssertionError` unless it passes.

    A blind pass gives a `WeakCheckWarning`, and fails if `strict`.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    found = verify(oracle, impl, *args, kwargs=kwargs, **named)
    if not found or (found.blind and strict):
        again = f"\n  to repeat it: pass seed={found.seed}" if found else ""
        error = AssertionError(f"{found}{again}")
        vars(error)["benchsys_seed"] = found.seed  # for the pytest plug-in
        raise error
    if found.blind or found.caveats:
        warnings.warn(str(found), WeakCheckWarning, stacklevel=2)
    return found


class _Check:
    """A job declares what a caller leaves open. Where a first guess is refuted, it checks again."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._options = subject, subject.options
        self._problem, self._backward = subject.problem, self._options.backward is not False
        self._domains = domains.needed_by_oracle(self._problem, domains.shown_by(subject.examples))
        self._notes, self._caveats = [*subject.notes], [*subject.caveats]

    def run(self) -> Verification:
        verdict = self._attempt()
        for revised in (self._without_gradients, self._rounded_outputs, self._within_examples):
            if verdict.status.failed and revised(verdict):
                verdict = self._attempt()
        return self._result(verdict)

    def _attempt(self) -> Verdict:
        problem = domains.with_domains(self._problem, self._domains)
        if not self._backward:
            problem = replace(problem, inputs=tuple(i.with_grad(False) for i in problem.inputs))
        try:
            self._checker = Checker(
                references_for(problem, {}), self._subject.candidate(self._backward)
            )
        except BenchsysError:
            raise
        except Exception as error:
            raise UsageError(
                f"the oracle fails in float64, on drawn values: {explain(error)}"
            ) from error
        return self._checker.run()

    def _without_gradients(self, verdict: Verdict) -> bool:
        """An inference kernel need have none, unless an argument asks for one with them enabled."""
        asked = self._options.backward or (
            self._subject.trained and self._subject.around.grad_enabled
        )
        lacking = verdict.no_gradient or (
            verdict.status is Status.ERROR and verdict.step == _FIRST_STEP
        )
        if asked or not (lacking and self._backward and self._problem.differentiated):
            return False
        self._backward = False
        self._notes.append("gradients were not checked, since it gives none")
        return True

    def _rounded_outputs(self, verdict: Verdict) -> bool:
        """An oracle that widens its inputs need not round its results to their dtype again."""
        problem, got = self._problem, tuple(comparable(y).dtype for y in self._subject.outputs())
        if (
            self._options.out_dtypes
            or got == problem.out_dtypes
            or len(got) != len(problem.out_dtypes or ())
        ):
            return False
        if not all(_may_give(problem, *pair) for pair in zip(got, problem.out_dtypes, strict=True)):
            return False
        self._problem = replace(problem, out_dtypes=got)
        return True

    def _within_examples(self, verdict: Verdict) -> bool:
        """NaN or an exception refuses values that no example had. A wrong number is a finding."""
        refuses = verdict.status is Status.ERROR or any(
            comparable(y).isnan().any() for y in self._subject.outputs()
        )
        if verdict.step != _FIRST_STEP or not refuses or not (names := self._one_sided()):
            return False
        self._domains |= {n: domains.within_its_range(self._subject.examples[n]) for n in names}
        self._caveats.append(
            f"it failed on {' and '.join(names)} of both signs, and so was checked only within "
            "the range of the examples; pass an Input(...) to say which values it must take"
        )
        return True

    def _one_sided(self) -> list[str]:
        examples = self._subject.examples.items()
        return [n for n, x in examples if not self._domains[n].restriction and domains.one_sided(x)]

    def _result(self, verdict: Verdict) -> Verification:
        checker, examples, failed = self._checker, self._subject.examples, verdict.status.failed
        plan, restricted = (
            checker.references.plan,
            {n: d.restriction for n, d in self._domains.items() if d.restriction},
        )
        notes = [f"{name} {restriction}" for name, restriction in restricted.items()]
        if failed and verdict.step[0] != GIVEN:
            notes += [
                f"{name} got values of both signs, unlike its example; if that is not allowed, "
                "pass Input(..., positive=True) or Input(..., range=(low, high)) for it"
                for name in self._one_sided()
            ]
        caveats = [*self._caveats, *verdict.caveats]
        kept = [name for name, restriction in restricted.items() if restriction == domains.KEPT]
        if all(item.values is not None for item in checker.references.problem.inputs):
            caveats.append(
                "only the given values were tried; pass an Input(...) to have others drawn"
            )
        caveats += [
            f"all elements of {name} are equal, and no others were tried"
            for name in kept
            if domains.is_constant(examples[name])
        ]
        if examples and not any(kind.startswith(GIVEN) for kind in plan.kinds):
            caveats.append("the given values were not tried")
        return Verification(
            verdict.status,
            verdict.message,
            self._problem.seed,
            tuple(map(str, checker.tried)),
            (*notes, *self._notes, *plan.notes, *verdict.notes),
            () if failed else tuple(caveats),
            () if failed else (*verdict.blind, *self._subject.blind),
            verdict.power,
            verdict.errors,
        )


def _may_give(problem: Problem, got: torch.dtype, written: torch.dtype | None) -> bool:
    wider = written is not None and written.is_floating_point and written.itemsize > got.itemsize
    return got is written or (wider and got is problem.dtype)
