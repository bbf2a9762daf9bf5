"""The checker and the timer on callables and tensors, in this process, with no job and no file."""

import builtins
import io
import os

import pytest
import torch

from benchsys.check import operators
from benchsys.check.candidate import Candidate
from benchsys.check.checker import check
from benchsys.check.problem import Problem
from benchsys.measure.clocks import WallClock
from benchsys.measure.timer import Block, Timer

from support.in_process import InProcess

X = torch.ones(4, 50, dtype=torch.bfloat16, requires_grad=True)


def softmax(x):
    return x.softmax(-1)


def test_callables_are_checked_without_a_process_or_a_file(monkeypatch):
    problem = Problem.like(softmax, X)
    assert check(problem, Candidate(softmax)).status == "pass"  # torch imports on first use
    for module, name in ((builtins, "open"), (io, "open"), (os, "fork"), (torch, "save")):
        monkeypatch.delattr(module, name)
    found = check(problem, Candidate(lambda x: x.exp() / x.exp().sum(-1, keepdim=True)))
    monkeypatch.undo()
    assert (found.status, found.step) == ("wrong", ("large", "contiguous"))


def test_a_failure_names_its_exception_and_its_step():
    found = check(Problem.like(torch.neg, X), Candidate(lambda x: -x.view(-1).view(4, 50)))
    assert (found.cause, found.step) == ("RuntimeError", ("normal", "transposed"))


def test_callables_are_timed_in_turns():
    calls = []
    blocks = [Block.repeating(WallClock(), lambda n=n: calls.append(n) or n) for n in range(2)]
    timer = Timer({"seconds": blocks})
    timer.warm_up()
    timer.pace({"seconds": 0.0001})
    calls.clear()
    assert all(timer.turn()["seconds"] > 0 for _ in range(3))
    assert calls == [0] * 11 + [1] * 11 + [0] * 11  # ten to a block, after one that warms the cache


def test_a_check_that_cannot_follow_the_oracle_says_so(monkeypatch):
    assert check(Problem.like(softmax, X), Candidate(softmax)).caveats == ()
    monkeypatch.setattr(operators, "decomposition", lambda func: lambda *args: 1 / 0)
    (caveat,) = check(Problem.like(softmax, X), Candidate(softmax)).caveats
    assert "allows larger errors" in caveat
    assert "ZeroDivisionError" in caveat


@pytest.mark.parametrize("as_json", [False, True])
def test_the_user_is_told_of_a_coarser_check(project, as_json):
    project.job("""
        import numpy as np
        job = kernel(name="tanh", inputs=[Input(9)])(lambda x: torch.from_numpy(np.tanh(x.numpy())))
        job.impl("stock")(torch.tanh)
    """)
    done = InProcess(project).cli("check", *["--json"] * as_json)
    said = " ".join(done.one()["notes"] if as_json else done.out.split())
    assert (done.code, "modelled for the oracle as a whole" in said) == (0, True)
