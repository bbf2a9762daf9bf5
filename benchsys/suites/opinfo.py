"""PyTorch's own test samples as kernel jobs: each operator against itself in float64."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor

from benchsys.errors import UsageError
from benchsys.kinds.kernel.job import Kernel, kernel
from benchsys.spec.binding import Function
from benchsys.spec.inputs import FLOAT_DTYPES, Input, dtype_name
from benchsys.spec.job import several
from benchsys.suites import opinfo_operators as operators
from benchsys.suites.opinfo_database import OpInfo, database
from benchsys.suites.opinfo_results import comparable_results
from benchsys.suites.opinfo_samples import Samples, chosen_samples

PREFIX = "opinfo."


def opinfo(
    names: str | Sequence[str] = "*",
    *,
    dtypes: Sequence[Any] = ("float32",),
    device: str = "cpu",
    samples: int | None = 3,
    impls: Mapping[str, Callable[[Function], Function]] | None = None,
    suites: str | Sequence[str] | None = None,
) -> dict[str, Kernel]:
    """Declare a job for each operator that one of `names` matches; see docs/opinfo.md."""
    if samples is not None and not (isinstance(samples, int) and samples > 0):
        raise UsageError(f"samples must be at least 1, or None for all of them: got {samples!r}")
    wanted = [getattr(torch, dtype_name(dtype, FLOAT_DTYPES)) for dtype in several(dtypes)]
    jobs = {}
    for info in _matching(several(names)):
        name, chosen = info.full_name, chosen_samples(info, wanted, device, samples)
        job = jobs[name] = _job(info, chosen, wanted, suites)
        others = {impl: replace(info.op) for impl, replace in (impls or {}).items()}
        for impl, operator in {"stock": info.op, **others}.items():
            declare = job.impl(impl, device=device, contiguous=name in operators.NEED_CONTIGUOUS)
            declare(_on_samples(name, operator, chosen))
    return jobs


def _matching(patterns: Sequence[str]) -> list[OpInfo]:
    known = database()
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in known):
            near = ", ".join(difflib.get_close_matches(pattern, known))
            hint = f"; the nearest are {near}" if near else ""
            raise UsageError(f"no OpInfo of torch {torch.__version__} is named {pattern!r}{hint}")
    return [info for name, info in known.items() if any(fnmatchcase(name, p) for p in patterns)]


def _job(
    info: OpInfo, chosen: Samples, dtypes: list[torch.dtype], suites: str | Sequence[str] | None
) -> Kernel:
    def inputs(sample: int, dtype: torch.dtype) -> list[Input]:
        return [] if chosen.refusal(sample, dtype) else chosen.by_dtype[dtype][sample].inputs

    declare = kernel(
        name=PREFIX + info.full_name,
        inputs=inputs,
        grid={"sample": chosen.numbers},
        dtypes=dtypes,
        suites=suites,
        supports=lambda sample, dtype: chosen.refusal(sample, dtype) or True,
        out_dtypes=operators.RESULT_DTYPES.get(info.full_name),
    )
    return declare(_on_samples(info.full_name, info.op, chosen))


def _on_samples(name: str, operator: Function, chosen: Samples) -> Function:
    def call(*tensors: Tensor, sample: int, dtype: torch.dtype, device: str) -> Any:
        given = chosen.by_dtype[dtype][sample]
        args, kwargs = given.arguments(tensors, device)
        if name in operators.READ_STORAGE:
            args[0] = args[0].clone(memory_format=torch.contiguous_format)
        return comparable_results(name, operator(*args, **kwargs), given, dtype)

    return call
