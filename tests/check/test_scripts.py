"""A script repeats each kind of failure, and stops failing once the kernel is mended."""

import os
import runpy
import sys

import pytest

from benchsys.check.checker import Checker
from benchsys.kinds.kernel.problems import candidate_of, problem_of, references_of
from benchsys.kinds.kernel.script import write_script
from benchsys.spec.expansion import expand, values_of
from benchsys.spec.request import Request
from benchsys.spec.result import Result

SOURCE = """
import ctypes, os, torch
from benchsys import Input, kernel

def broken():
    return "MENDED" not in os.environ

def oracle(x, w, cache):
    cache[0] = w.detach()
    return (x * w).tanh() * w, x.topk(2).indices

def faulty(fault):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.x, ctx.w, Product.latest = x.detach().clone(), w.detach().clone(), ctx
            return x * w

        @staticmethod
        def backward(ctx, g):
            saved = Product.latest if on("interleaved") else ctx
            dw = (ctx.x.mul_(g) if on("twice") else ctx.x * g).sum(0)
            return g * saved.w, dw * (ctx.needs_input_grad[0] or not on("frozen"))

    def on(name):
        return fault == name and broken()

    def kernel(x, w, cache):
        cache[int(on("state"))] = w.detach()
        if on("layout") and 0 in x.stride():
            x = x.as_strided(x.shape, (16, 1))
        scratch = torch.empty(3)
        ctypes.memset(scratch.data_ptr(), 0, 12 + on("stray"))
        y = (Product.apply(x, w).tanh().float() * w * (1.02 if on("gain") else 1)).to(x.dtype)
        top = x.topk(2)
        repeated = (x[:, None] == top.values[..., None]).int().argmax(-1)
        return y * (1 + (on("far") and x.stride(0) > 2**20)), repeated if on("choice") else top[1]

    return kernel

inputs = [Input(12, 16, grad=True), Input(16, grad=True), Input(2, 16)]
job = kernel(name="job", inputs=inputs, dtypes=["bfloat16"])(oracle)
for name in FAULTS:
    job.impl(name)(faulty(name))
"""
FAULTS = ["state", "stray", "gain", "choice", "layout", "far", "frozen", "interleaved", "twice"]


def succeeds(script, **variables):
    if (child := os.fork()) == 0:
        try:
            os.environ.update(variables)
            runpy.run_path(str(script), run_name="__main__")
            os._exit(0)
        finally:
            os._exit(1 if sys.exc_info()[0] is AssertionError else 2)
    return {0: True, 1: False}[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_script_fails_until_the_kernel_is_mended(fault, tmp_path, monkeypatch):
    source = f"FAULTS = {FAULTS}\n{SOURCE}"
    monkeypatch.setattr("benchsys.kinds.kernel.script._users_sources", lambda: {"ours.py": source})
    exec(source, names := {})
    job = names["job"]
    case = next(case for case in expand(job, "ours.py", Request()) if case.impl == fault)
    values = values_of(job, case)
    references = references_of(job, problem_of(job, case, values, 0), {})
    checker = Checker(references, candidate_of(job.impls[fault], references.problem))
    found = checker.run()
    assert found.status == "wrong"
    failure = Result(case, found.status, found.message, step=found.step)
    write_script(checker, failure, "ours", script := tmp_path / "bug.py")
    assert [succeeds(script), succeeds(script, MENDED="1")] == [False, True], found.message
