"""A kernel job's case in the checker's terms, and the folder that its children share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from benchsys.check.candidate import Candidate
from benchsys.check.large import references_for
from benchsys.check.problem import Problem
from benchsys.check.references import Cache, References
from benchsys.devices.cpu import CPU
from benchsys.devices.registry import DEVICES
from benchsys.kinds.kernel.golden import Golden
from benchsys.kinds.kernel.golden_references import GoldenReferences
from benchsys.kinds.kernel.job import Kernel, KernelImpl
from benchsys.spec.binding import evaluate
from benchsys.spec.case import Case
from benchsys.spec.sampling import derive_seed


def problem_of(job: Kernel, case: Case, values: Mapping[str, Any], run_seed: int) -> Problem:
    """Its inputs depend on the run's seed and the point alone, not on what else was run."""
    return Problem(
        job.oracle,
        job.inputs_for(values),
        values["dtype"],
        derive_seed(run_seed, case.job, sorted(case.params.items()), case.dtype),
        values,
        job.out_dtypes,
        job.pinned_tolerance(case.dtype),
        job.nonfinite_for(values),
        job.statistics,
        device=CPU if job.cpu_oracle or isinstance(job, Golden) else DEVICES[values["device"]],
    )


def references_of(job: Kernel, problem: Problem, cache: Cache) -> References:
    if isinstance(job, Golden):
        return GoldenReferences(problem, cache, job)
    return references_for(problem, cache)


def candidate_of(impl: KernelImpl, values: Mapping[str, Any]) -> Candidate:
    return Candidate(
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
    )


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
