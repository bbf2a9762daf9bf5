"""The checker in this process, for tests of its verdicts."""

import ctypes
import tempfile
from pathlib import Path

import torch

from benchsys import kernel
from benchsys.check.checker import Checker
from benchsys.check.problem import Problem
from benchsys.check.references import references_for
from benchsys.spec.expansion import expand
from benchsys.spec.request import Request


def verdict_on(job, impl="candidate", seed=0, suite="quick", **params):
    cases = expand(job, "job.py", Request(suite=suite))
    case = next(c for c in cases if c.impl == impl and params.items() <= c.params.items())
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        references = references_for(Problem.of(job, case, seed), Path(folder))
        notes = references.plan.notes
        try:
            verdict = Checker(references, job.impls[impl], lambda activity: None).run()
        finally:
            ctypes.CDLL(None).mallopt(-6, 0)  # the heap is poisoned no longer
    object.__setattr__(verdict, "notes", notes)
    return verdict


def verdict(oracle, candidate, inputs, dtype="float32", impl=None, seed=0, **options):
    job = kernel(name="job", inputs=inputs, dtypes=[dtype], **options)(oracle)
    job.impl("candidate", **impl or {})(candidate)
    return verdict_on(job, seed=seed)


def in_float32(function):
    """As half-precision kernels work: widen, compute, round once."""
    return lambda *xs: function(*(x.float() if x.is_floating_point() else x for x in xs)).to(
        xs[0].dtype
    )
