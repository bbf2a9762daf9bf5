"""A kernel job's case in the checker's terms, and the folder that its children share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from benchsys.check import probes
from benchsys.check.candidate import Candidate
from benchsys.check.float8 import HOLDERS
from benchsys.check.large import references_for
from benchsys.check.made import with_made_dtypes
from benchsys.check.modules import ModuleOracle, with_uneven_weights
from benchsys.check.problem import Problem
from benchsys.check.references import Cache, References
from benchsys.devices.cpu import CPU
from benchsys.devices.registry import DEVICES
from benchsys.kinds.kernel.golden import Golden
from benchsys.kinds.kernel.golden_references import GoldenReferences
from benchsys.kinds.kernel.job import Kernel, KernelImpl
from benchsys.kinds.kernel.module_job import Module
from benchsys.kinds.kernel.modules import with_copy, with_module
from benchsys.spec.binding import evaluate
from benchsys.spec.case import Case
from benchsys.spec.sampling import derive_seed


def problem_of(job: Kernel, case: Case, values: Mapping[str, Any], run_seed: int) -> Problem:
    """Its inputs depend on the run's seed and the point alone, not on what else was run."""
    (inputs, template), dtype, out_dtypes = (
        job.arguments_for(values),
        values["dtype"],
        job.out_dtypes,
    )
    if dtype in HOLDERS:  # it is that of the tensors, and nothing is computed in it
        inputs = tuple(i if i.dtype else i.replaced(dtype=dtype) for i in inputs)
        dtype, out_dtypes = torch.bfloat16, out_dtypes or dtype
    problem = Problem(
        job.oracle,
        inputs,
        dtype,
        derive_seed(run_seed, case.job, sorted(case.params.items()), case.dtype),
        values,
        out_dtypes,
        job.pinned_tolerance(case.dtype),
        job.nonfinite_for(values),
        job.statistics,
        device=CPU if job.cpu_oracle or isinstance(job, Golden) else DEVICES[values["device"]],
        arguments=template,
    )
    if isinstance(job, Module):
        problem = with_module(job, problem)
    if any(item.make and not item.dtype for item in inputs):
        problem = with_made_dtypes(problem, probes.draw(problem, "normal").inputs)
    return problem


def as_declared(problem: Problem, impl: KernelImpl) -> Problem:
    """With the formats that this implementation rounds its inputs to."""
    problem, oracle = problem.rounding(impl.formats(problem.values)), problem.oracle
    if problem.rounds and isinstance(oracle, ModuleOracle):
        return with_uneven_weights(problem, oracle)
    return problem


def references_of(job: Kernel, problem: Problem, cache: Cache) -> References:
    if isinstance(job, Golden):
        return GoldenReferences(problem, cache, job)
    return references_for(problem, cache)


def candidate_of(impl: KernelImpl, problem: Problem) -> Candidate:
    values = problem.values
    candidate = Candidate(
        impl.function,
        DEVICES[impl.device],
        values,
        impl.setup,
        backward=bool(evaluate(impl.backward, values)),
        tf32=impl.tf32,
        contiguous=bool(impl.contiguous),
        reuses_output=bool(impl.reuses_output),
        in_place=impl.changeable,
        overwrites_gradient=bool(impl.overwrites_gradient),
        arguments=problem.arguments,
    )
    oracle = problem.oracle
    return with_copy(candidate, oracle) if isinstance(oracle, ModuleOracle) else candidate


class FolderCache:
    """Each entry is a file, which readers map into memory and so share."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._loaded = folder, dict[str, Any]()

    def __contains__(self, key: str) -> bool:
        return key in self._loaded or (self._folder / key).exists()

    def __getitem__(self, key: str) -> Any:
        if key not in self._loaded:  # our own file, in a private folder
            self._loaded[key] = torch.load(self._folder / key, mmap=True, weights_only=False)
        return self._loaded[key]

    def __setitem__(self, key: str, value: Any) -> None:
        torch.save(value, self._folder / "partial")
        (self._folder / "partial").replace(self._folder / key)
