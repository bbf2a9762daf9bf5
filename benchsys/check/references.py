"""A problem's probes and references, shared through a folder by the processes that need them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import torch

from benchsys.check import chunks, golden, probes
from benchsys.check.judge import Verdict, judge, worst_of
from benchsys.check.plan import ProbePlan, forward_flops, references, wanted_kinds
from benchsys.check.probes import Probe
from benchsys.check.problem import GRADIENT, Problem, Tensors
from benchsys.check.reference import Reference, SecondLook, clean_run, second_look, with_error_scale
from benchsys.spec.golden import Golden
from benchsys.spec.result import Status

T = TypeVar("T")


def references_for(problem: Problem, folder: Path) -> "References":
    if isinstance(problem.job, Golden):
        return GoldenReferences(problem, folder)
    if problem.job.observes:
        return ObservingReferences(problem, folder)
    large = chunks.elements(problem) > chunks.WHOLE_LIMIT
    if large and _cached(folder, "rows", lambda: chunks.chunk_rows(problem)):
        return ChunkedReferences(problem, folder)
    return References(problem, folder)


def _cached(folder: Path, key: str, compute: Callable[[], T]) -> T:
    if (folder / key).exists():  # our own file, in a private folder
        value: T = torch.load(folder / key, mmap=True, weights_only=False)
        return value
    value = compute()
    torch.save(value, folder / "partial")
    (folder / "partial").replace(folder / key)
    return value


class References:
    """The usual case: the oracle's work is done once, before any implementation runs."""

    def __init__(self, problem: Problem, folder: Path) -> None:
        self.problem, self.folder = problem, folder
        self._loaded: dict[str, Any] = {}

    def _get(self, key: str, compute: Callable[[], T]) -> T:
        if key not in self._loaded:
            self._loaded[key] = _cached(self.folder, key, compute)
        value: T = self._loaded[key]
        return value

    @property
    def plan(self) -> ProbePlan:
        return self._get("plan", self._make_plan)

    def _make_plan(self) -> ProbePlan:
        plan = ProbePlan(terms=self.problem.terms)
        for pair in references(self.problem, plan):
            torch.save(pair, self.folder / pair[0].kind)
        return plan

    def _pair(self, kind: str) -> tuple[Probe, Reference]:
        def missing() -> tuple[Probe, Reference]:
            raise FileNotFoundError(self.folder / kind)

        return self._get(kind, missing)

    def suits(self) -> bool:
        """Whether the references that another revision left in the folder hold for this one too.

        They do if its oracle gives the very same results, which takes a ninth of the work.
        """
        if not (self.folder / "plan").exists() or self.plan.terms != self.problem.terms:
            return False
        for probe, theirs in map(self._pair, self.plan.kinds):
            ours = clean_run(self.problem, probe).expected
            if ours.keys() != theirs.expected.keys() or not all(
                y.shape == ours[name].shape and torch.allclose(y, ours[name], 0, 0, equal_nan=True)
                for name, y in theirs.expected.items()
            ):
                return False
        return True

    def probe(self, kind: str) -> Probe:
        return self._pair(kind)[0]

    def reference(self, probe: Probe, got: Tensors, tf32: bool) -> Reference:
        plain = self._pair(probe.kind)[1]
        if not tf32:
            return plain
        return self._get(
            f"{probe.kind}-tf32", lambda: with_error_scale(self.problem, probe, plain, tf32)
        )

    def second_look(self, probe: Probe, got: Tensors, tf32: bool) -> SecondLook:
        return self._get(
            f"{probe.kind}-look-{tf32}",
            lambda: second_look(self.problem, probe, self.reference(probe, got, tf32), tf32),
        )

    def judge(self, probe: Probe, got: Tensors, tf32: bool, briefly: bool = False) -> Verdict:
        """`briefly` allows a sample, where judging everything again would be slow."""
        reference = self.reference(probe, got, tf32)
        return judge(
            self.problem, probe.kind, reference, got, lambda: self.second_look(probe, got, tf32)
        )


class ObservingReferences(References):
    """A random operator: the oracle sees each output, so nothing can be computed beforehand."""

    def _make_plan(self) -> ProbePlan:
        return ProbePlan(kinds=wanted_kinds(self.problem))

    def probe(self, kind: str) -> Probe:
        return self._get(kind, lambda: probes.draw(self.problem, kind))

    def reference(self, probe: Probe, got: Tensors, tf32: bool) -> Reference:
        clean = clean_run(self.problem, probe, _observed(got))
        return with_error_scale(self.problem, probe, clean, tf32, _observed(got))

    def second_look(self, probe: Probe, got: Tensors, tf32: bool) -> SecondLook:
        reference = self.reference(probe, got, tf32)
        return second_look(self.problem, probe, reference, tf32, _observed(got))


def _observed(got: Tensors) -> Any:
    outputs = tuple(y.double() for name, y in got.items() if not name.startswith(GRADIENT))
    return outputs[0] if len(outputs) == 1 else outputs


class ChunkedReferences(References):
    """A large problem whose rows are independent: each piece is judged, then forgotten."""

    def _make_plan(self) -> ProbePlan:
        rows = self._get("rows", lambda: chunks.chunk_rows(self.problem))
        probe = chunks.sample(self.problem, rows)
        return ProbePlan(
            kinds=["normal", "positive"],
            notes=[f"the oracle ran on {rows} rows at a time, and on two kinds of input only"],
            differentiable=clean_run(self.problem, probe).differentiable,
            flops=forward_flops(self.problem, probe) * chunks.rows_of(self.problem) // rows,
            chunk_rows=rows,
        )

    def probe(self, kind: str) -> Probe:
        return probes.draw(self.problem, kind)

    def judge(self, probe: Probe, got: Tensors, tf32: bool, briefly: bool = False) -> Verdict:
        total, step = chunks.rows_of(self.problem), self.plan.chunk_rows
        for name, y in got.items():
            if y.shape[:1] != (total,) and not name.startswith(GRADIENT):
                return Verdict(
                    Status.WRONG, f"{name}: the shape {list(y.shape)} lacks {total} rows"
                )
        probe = replace(probe, backward=any(name.startswith(GRADIENT) for name in got))

        def judge_rows(start: int) -> Verdict:
            rows = slice(start, start + step)
            part = chunks.part(self.problem, probe, rows)
            reference = with_error_scale(self.problem, part, clean_run(self.problem, part), tf32)
            return judge(
                self.problem,
                probe.kind,
                reference,
                {name: y[rows] for name, y in got.items()},
                lambda: second_look(self.problem, part, reference, tf32),
                first_row=start,
            )

        starts = range(0, total, step)
        return worst_of(map(judge_rows, (starts[0], starts[-1]) if briefly else starts))


class GoldenReferences(References):
    """Files in place of an oracle."""

    def _make_plan(self) -> ProbePlan:
        golden.read_probe(self.problem)  # a missing or short file is no implementation's fault
        return ProbePlan(kinds=[golden.KIND])

    def probe(self, kind: str) -> Probe:
        return golden.read_probe(self.problem)

    def reference(self, probe: Probe, got: Tensors, tf32: bool) -> Reference:
        return golden.read_reference(self.problem, probe, got)

    def second_look(self, probe: Probe, got: Tensors, tf32: bool) -> SecondLook:
        return SecondLook({}, self.reference(probe, got, tf32).sigma, {})

    def judge(self, probe: Probe, got: Tensors, tf32: bool, briefly: bool = False) -> Verdict:
        verdict = super().judge(probe, got, tf32)
        if verdict.status is Status.PASS or not verdict.errors:
            return verdict
        around = golden.first_mismatch(self.reference(probe, got, tf32), got["output"])
        return replace(verdict, message=f"{verdict.message}; {around}")
