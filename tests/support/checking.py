"""The checker in this process, for tests of its verdicts."""

import torch

from benchsys import kernel
from benchsys.check.checker import Checker
from benchsys.kinds.kernel.problems import as_declared, candidate_of, problem_of, references_of
from benchsys.spec.expansion import expand, values_of
from benchsys.spec.request import Request


def verdict_on(job, impl="candidate", seed=0, suite="quick", **params):
    cases = expand(job, "job.py", Request(suite=suite))
    case = next(c for c in cases if c.impl == impl and params.items() <= c.params.items())
    torch.set_num_threads(1)
    values = values_of(job, case)
    problem = as_declared(problem_of(job, case, values, seed), job.impls[impl])
    references = references_of(job, problem, {})
    verdict = Checker(references, candidate_of(job.impls[impl], problem)).run()
    object.__setattr__(verdict, "notes", [*references.plan.notes, *verdict.notes])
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
