"""Replaying a tape must give the σ of real runs, and must give way to them where it could not."""

import logging
import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from benchsys import Input
from benchsys.check import probes
from benchsys.check.candidate import Candidate
from benchsys.check.checker import check
from benchsys.check.noise import Look
from benchsys.check.oracle import evaluate
from benchsys.check.precision import Precision
from benchsys.check.problem import Problem
from benchsys.check.reference import clean_run, with_error_scale
from benchsys.check.spread import spread
from benchsys.check.tape import Recorder

RUNS = [1.0] * 24
LENGTHS = Input(3, values=[2, 0, 5], dtype=torch.int32)


def paged_attention(q, cache, pages, lengths):
    out, lse = torch.zeros_like(q), torch.full(q.shape[:2], -math.inf)
    for b, length in enumerate(lengths.tolist()):
        k = cache[pages[b, :length].long()].float()
        for h in range(q.shape[1] if length else 0):
            scores = q[b, h] @ k.T / 3
            lse[b, h] = scores.logsumexp(-1)
            out[b, h] = (scores.softmax(-1) @ k).to(torch.bfloat16)
    return out, lse


def textbook_softmax(x):
    exponentials = [(row - row.max()).exp() for row in x + 16]
    return torch.stack([e / e.sum() for e in exponentials])


def recurrence(decay, x):
    state, states = torch.zeros(x.shape[1]), []
    for a, b in zip(decay, x, strict=True):
        state = a.sigmoid() * state + F.silu(b)
        states.append(state)
    return torch.stack(states)


def in_place(x, weight):
    x[0:0] = x[1:1]
    for i in range(1, len(x)):
        x[i].mul_(0.5).addcmul_(x[i - 1], weight)
        x[:, i] += x[i].sum()
    x[2:2] = weight
    return x.T


def experts(x, weights, chosen):
    out = torch.zeros_like(x)
    for expert, weight in enumerate(weights):
        if (mask := chosen == expert).any():
            out.index_add_(0, mask.nonzero()[:, 0], F.gelu(x[mask] @ weight))
    return out


def norms(x, weight):
    return torch.cat([F.layer_norm(row, [8], weight) + F.rms_norm(row, [8]) for row in x])


def thresholds(x):
    return torch.stack([row.clamp(-0.3, 0.3) for row in x])


def convolutions(x, weight):
    return torch.cat([F.avg_pool1d(F.conv1d(item[None], weight), 2).cumsum(-1) for item in x])


def unknown_operator(x):
    return torch.stack([row.cumprod(0) * 4.0**i for i, row in enumerate(x)])


def cancelling(x):
    thirds = [row / 3 for row in x]
    return torch.stack([third * 1.001 - third for third in thirds])


def decomposition_copies(x):
    return torch.stack([item.T.softmax(-1) for item in x])


ORACLES = {
    paged_attention: [Input(3, 4, 8), Input(9, 8), Input(3, 5, indices=9), LENGTHS],
    textbook_softmax: [Input(5, 12)],
    recurrence: [Input(5, 12, grad=True), Input(5, 12, grad=True)],
    in_place: [Input(6, 8), Input(8)],
    experts: [Input(10, 6, grad=True), Input(3, 6, 6, grad=True), Input(10, indices=3)],
    norms: [Input(3, 8, grad=True), Input(8, grad=True)],
    thresholds: [Input(8, 12)],
    convolutions: [Input(3, 2, 12, grad=True), Input(4, 2, 3, grad=True)],
    unknown_operator: [Input(5, 12)],
    cancelling: [Input(5, 12)],
    decomposition_copies: [Input(3, 4, 6)],
}


@pytest.fixture(autouse=True)
def fallbacks(caplog):
    caplog.set_level(logging.DEBUG, "benchsys.check.spread")
    return caplog


def recorded(problem, probe):
    recorder = Recorder()
    return recorder.finish(evaluate(problem, probe, recorder).results)


def sigmas(problem, kind="normal", look=Look.FIRST, amplitudes=RUNS):
    """With a tape, if the oracle leaves one, and without."""
    probe, precision = probes.draw(problem, kind), Precision(problem.dtype)
    return [
        spread(problem, probe, precision, amplitudes, None, look, tape).sigma
        for tape in (recorded(problem, probe), None)
    ]


@pytest.mark.parametrize(
    ("dtype", "kind", "look"),
    [
        (torch.float32, "normal", Look.FIRST),
        (torch.bfloat16, "sparse", Look.SECOND),
        (torch.float16, "positive", Look.WORST),
    ],
)
@pytest.mark.parametrize("oracle", ORACLES, ids=lambda oracle: oracle.__name__)
def test_a_replay_gives_the_sigma_of_real_runs(oracle, dtype, kind, look, fallbacks):
    problem = Problem(oracle, tuple(ORACLES[oracle]), dtype)
    assert recorded(problem, probes.draw(problem, kind)) is not None
    replayed, real = sigmas(problem, kind, look, [1.0, 2.0] * 12)
    assert not fallbacks.messages
    assert replayed.keys() == real.keys()
    for name, sigma in real.items():
        assert torch.equal(sigma == 0, replayed[name] == 0), name
        ratios = (replayed[name] / sigma)[sigma > 0].log()
        # Each ratio is that of two estimates from 24 runs, whose logarithm scatters by 0.2,
        # or by more where the noise has long tails.
        assert ratios.mean().abs() < 0.15 + 0.6 / len(ratios) ** 0.5, name
        assert ratios.abs().quantile(0.9) < 0.7, name


def test_each_run_rounds_a_threshold_its_own_way():
    problem = Problem(thresholds, (Input(8, 12),), torch.bfloat16)
    sigma = sigmas(problem, amplitudes=[1.0] * 64)[0]["output"]
    shares = sigma[sigma > 0] / (0.3 * Precision(torch.bfloat16).u)
    assert 0.7 < shares.min() <= shares.max() < 1.3


def scaled(read):
    return lambda x: torch.stack([row * read(row.sum() / 3) for row in x])


class ReadsInBackward(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 3

    @staticmethod
    def backward(context, g):
        return g * (g.sum() / 3).tolist()


@pytest.mark.parametrize(
    "oracle",
    [
        scaled(float),
        scaled(torch.Tensor.tolist),
        scaled(lambda total: float(total.detach().numpy())),
        scaled(lambda total: torch.tensor([total.detach()])),
        scaled(lambda total: total.detach().view(torch.int64).clone().view(torch.float64)),
        scaled(lambda total: torch.linspace(0, 1, 12)),
        lambda x: torch.stack([torch.fft.fft(row).real for row in x]),
        lambda x: ReadsInBackward.apply(x),
    ],
)
@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")
def test_the_oracle_really_runs_if_a_tape_cannot_follow_it(oracle):
    replayed, real = sigmas(Problem(oracle, (Input(4, 12, grad=True),)), amplitudes=[1.0] * 2)
    assert real
    torch.testing.assert_close(replayed, real, rtol=0, atol=0)


def branching(x):
    return torch.stack([row * 2 if row.sum() > 0 else row * 3 for row in x])


def test_a_branch_is_replayed_only_while_rounding_does_not_change_it(fallbacks):
    sigmas(Problem(branching, (Input(2, 2, values=[[1, 2], [3, -4]]),)))
    assert not fallbacks.messages
    replayed, real = sigmas(Problem(branching, (Input(2, 2, values=[[1, -1], [3, -4]]),)))
    assert "rounding changed its course" in fallbacks.text
    assert torch.equal(replayed["output"], real["output"])
    assert real["output"][0].min() > 0.3


def test_a_closer_look_at_a_branch_takes_real_runs(fallbacks):
    sigmas(Problem(branching, (Input(2, 2, values=[[1, 2], [3, -4]]),)), look=Look.SECOND)
    assert "its course depends on rounded values" in fallbacks.text


def test_a_tape_that_gives_other_results_is_not_used(fallbacks):
    problem = Problem(cancelling, (Input(5, 12),))
    probe = probes.draw(problem, "normal")
    tape = recorded(problem, probe)
    tape = replace(tape, expected={"output": tape.expected["output"] * 1.01})
    spread(problem, probe, Precision(problem.dtype), [1.0], tape=tape)
    assert "its tape gives another output" in fallbacks.text


@pytest.mark.parametrize(("shape", "runs"), [((30, 8), 1), ((2, 8), 6), ((30, 20_000), 10)])
def test_only_an_oracle_of_many_small_steps_runs_once(shape, runs):
    calls = []

    def oracle(x):
        calls.append(x)
        return torch.stack([row * 3 for row in x])

    problem = Problem(oracle, (Input(*shape),))
    probe = probes.draw(problem, "normal")
    reference = with_error_scale(problem, probe, clean_run(problem, probe))
    assert (len(calls), reference.tape) == (runs, None)


@pytest.mark.parametrize(("eps", "status"), [(1e-6, "pass"), (1e-5, "wrong")])
def test_a_replayed_oracle_tells_a_fault_from_rounding(eps, status, fallbacks):
    def oracle(x):
        return torch.stack([row * (row.square().mean() + 1e-6).rsqrt() for row in x])

    problem = Problem(oracle, (Input(16, 32),), torch.bfloat16)
    verdict = check(problem, Candidate(lambda x: F.rms_norm(x.float(), [32], eps=eps).bfloat16()))
    assert (verdict.status.value, fallbacks.messages) == (status, [])
