"""A problem's probes and references, computed once for all of its implementations."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import torch

from benchsys.check import probes
from benchsys.check.judge import Judge
from benchsys.check.plan import ProbePlan, planned_references, wanted_kinds
from benchsys.check.probes import Probe
from benchsys.check.problem import GRADIENT, Problem, Tensors
from benchsys.check.promotion import NeedsCpuError
from benchsys.check.reference import (
    Reference,
    SecondLook,
    clean_run,
    second_look,
    short_look,
    with_error_scale,
)
from benchsys.check.verdict import Verdict
from benchsys.devices.cpu import CPU

T = TypeVar("T")
_WHY_ON_CPU = "why-on-cpu"


class Cache(Protocol):
    """Where the oracle's work is kept. A dict will do."""

    def __contains__(self, key: str, /) -> bool: ...
    def __getitem__(self, key: str, /) -> Any: ...
    def __setitem__(self, key: str, value: Any, /) -> None: ...


def cached(cache: Cache, key: str, compute: Callable[[], T]) -> T:
    if key not in cache:
        cache[key] = compute()
    value: T = cache[key]
    return value


class Prefixed:
    """A part of a cache, for other references on the same point."""

    def __init__(self, cache: Cache, prefix: str) -> None:
        self._cache, self._prefix = cache, prefix

    def __contains__(self, key: str) -> bool:
        return self._prefix + key in self._cache

    def __getitem__(self, key: str) -> Any:
        return self._cache[self._prefix + key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._cache[self._prefix + key] = value


class References:
    """The usual case: the oracle's work is done once, before any implementation runs."""

    def __init__(self, problem: Problem, cache: Cache) -> None:
        self.problem, self._cache = problem, cache
        if self.why_on_cpu:
            self.problem = replace(problem, device=CPU)

    @property
    def why_on_cpu(self) -> str:
        """Empty unless the oracle has had to leave the problem's device."""
        return str(self._cache[_WHY_ON_CPU]) if _WHY_ON_CPU in self._cache else ""

    def move_to_cpu(self, reason: str) -> None:
        self._cache[_WHY_ON_CPU], self.problem = reason, replace(self.problem, device=CPU)

    def or_on_cpu(self, work: Callable[[], T]) -> T:
        """Do work that runs the oracle, and again on the CPU if the problem's device fails it."""
        try:
            return work()
        except NeedsCpuError as error:
            self.move_to_cpu(str(error))
        return work()

    @property
    def plan(self) -> ProbePlan:
        return cached(self._cache, "plan", self._make_plan)

    def _make_plan(self) -> ProbePlan:
        plan = ProbePlan(signature=self.problem.signature)
        for pair in planned_references(self.problem, plan):
            self._cache[pair[0].name] = pair
        return plan

    def _pair(self, kind: str) -> tuple[Probe, Reference]:
        pair: tuple[Probe, Reference] = self._cache[kind]
        return pair

    def suits(self) -> bool:
        """Whether the references that another revision left in the cache hold for this one too.

        They do if its oracle gives the very same results, which takes a ninth of the work.
        """
        if any(item.make for item in self.problem.inputs):  # another revision's may differ
            return False
        if "plan" not in self._cache or self.plan.signature != self.problem.signature:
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
        if probe.name not in self._cache:  # one that is seldom judged
            clean = clean_run(self.problem, probe)
            self._cache[probe.name] = probe, with_error_scale(self.problem, probe, clean)
        plain = self._pair(probe.name)[1]
        if not tf32:
            return plain
        return cached(
            self._cache,
            f"{probe.name}-tf32",
            lambda: with_error_scale(self.problem, probe, plain, tf32),
        )

    def second_look(self, probe: Probe, got: Tensors, tf32: bool) -> SecondLook:
        return cached(
            self._cache,
            f"{probe.name}-look-{tf32}",
            lambda: second_look(self.problem, probe, self.reference(probe, got, tf32), tf32),
        )

    def judge(
        self, probe: Probe, got: Tensors, tf32: bool, briefly: bool = False, failed: bool = False
    ) -> Verdict:
        """`briefly` allows a sample, where judging everything again would be slow.

        `failed` says that the implementation has failed before, so costly evidence may be left out.
        """
        look = functools.partial(self.second_look, probe, got, tf32)
        reference = self.reference(probe, got, tf32)
        more = functools.partial(short_look, self.problem, probe, reference, tf32)
        if not (self.problem.tolerance or self.problem.observes):
            more = functools.partial(cached, self._cache, f"{probe.name}-short-{tf32}", more)
        return Judge(self.problem, probe, reference, look, tf32, short_look=more).verdict(got)


class ObservingReferences(References):
    """A random operator: the oracle sees each output, so nothing can be computed beforehand."""

    def _make_plan(self) -> ProbePlan:
        return ProbePlan(kinds=wanted_kinds(self.problem), broadcasts=False)

    def probe(self, kind: str) -> Probe:
        return cached(self._cache, kind, lambda: probes.draw(self.problem, kind))

    def reference(self, probe: Probe, got: Tensors, tf32: bool) -> Reference:
        clean = clean_run(self.problem, probe, _observed(got))
        return with_error_scale(self.problem, probe, clean, tf32, _observed(got))

    def second_look(self, probe: Probe, got: Tensors, tf32: bool) -> SecondLook:
        reference = self.reference(probe, got, tf32)
        return second_look(self.problem, probe, reference, tf32, _observed(got))


def _observed(got: Tensors) -> Any:
    outputs = tuple(y.double() for name, y in got.items() if not name.startswith(GRADIENT))
    return outputs[0] if len(outputs) == 1 else outputs
