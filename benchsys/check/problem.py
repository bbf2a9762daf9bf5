"""A kernel job at one point: everything that its implementations are judged on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from benchsys.errors import UsageError
from benchsys.spec.binding import positional_names
from benchsys.spec.case import Case
from benchsys.spec.expansion import values_of
from benchsys.spec.inputs import Input
from benchsys.spec.job import several
from benchsys.spec.kernel import Kernel
from benchsys.spec.sampling import derive_seed

Tensors = dict[str, Tensor]
"""Outputs and gradients, by the names that messages use."""

GRADIENT = "gradient of "


@dataclass(frozen=True)
class Problem:
    job: Kernel
    values: Mapping[str, Any]
    inputs: tuple[Input, ...]
    seed: int
    brief: bool = False
    """Whether it is one of many drawn cases, which share the kinds of input out among them."""
    only: str = ""
    """If given, just the kinds of input that this text names are tried, after the normal one."""

    @staticmethod
    def of(job: Kernel, case: Case, run_seed: int) -> "Problem":
        """Its inputs depend on the run's seed and the point alone, not on what else was run."""
        values = values_of(job, case)
        seed = derive_seed(run_seed, case.job, sorted(case.params.items()), case.dtype)
        return Problem(job, values, job.inputs_for(values), seed)

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = self.values["dtype"]
        return dtype

    @property
    def tolerance(self) -> tuple[float, float] | None:
        return self.job.pinned_tolerance(str(self.dtype).removeprefix("torch."))

    @property
    def terms(self) -> str:
        """All but the oracle that decides its probes and their references."""
        job = self.job
        declared = job.out_dtypes, job.nonfinite, job.statistics, job.observes, type(job)
        return repr((self.seed, self.inputs, self.tolerance, declared))

    @cached_property
    def names(self) -> list[str]:
        """The inputs' names, as the oracle calls them."""
        known = positional_names(self.job.oracle)
        return [known[i] if i < len(known) else f"input {i}" for i in range(len(self.inputs))]

    @property
    def differentiated(self) -> dict[str, int]:
        """The position of each input that gets a gradient, by the gradient's name."""
        return {GRADIENT + self.names[i]: i for i, item in enumerate(self.inputs) if item.grad}

    def dtype_of(self, item: Input) -> torch.dtype:
        return getattr(torch, item.dtype) if item.dtype else self.dtype

    def result_dtypes(self, results: Tensors) -> dict[str, torch.dtype]:
        """The dtype that an implementation must give each of the oracle's results."""
        outputs = [name for name in results if name not in self.differentiated]
        declared = several(self.job.out_dtypes)
        if len(declared) == 1:  # one dtype stands for all floating-point outputs
            floats = [name for name in outputs if results[name].is_floating_point()]
            declared = tuple(declared[0] if n in (floats or outputs) else None for n in outputs)
        if len(declared) != len(outputs):
            raise UsageError(f"out_dtypes has {len(declared)} entries for {len(outputs)} outputs")
        dtypes = {
            name: getattr(torch, str(given).removeprefix("torch.")) if given else self._usual(value)
            for name, given in zip(outputs, declared, strict=True)
            for value in [results[name]]
        }
        return dtypes | {n: self.dtype_of(self.inputs[i]) for n, i in self.differentiated.items()}

    def _usual(self, value: Tensor) -> torch.dtype:
        return self.dtype if value.is_floating_point() else value.dtype
