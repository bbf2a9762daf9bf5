"""Errors are judged together, and a pass says what it would have caught."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from benchsys import Input

from support.checking import in_float32, verdict

INPUTS = [Input(24, 48), Input(40, 48), Input(40, 48)]


def gated(x, gate, up):
    return F.layer_norm(F.silu(x @ gate.T) * (x @ up.T), [40])


def changed(change):
    return in_float32(lambda *inputs: change(gated(*inputs)))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda y: y * 1.02, "it is too large by"),
        (lambda y: y * 0.98, "it is too small by"),
        (lambda y: y + 0.025 * y.abs(), "output"),
        (lambda y: y * (1 + 0.04 * (torch.arange(24) == 17))[:, None], "17"),
    ],
)
def test_an_error_that_does_not_cancel_is_wrong(change, words):
    found = verdict(gated, changed(change), INPUTS, "bfloat16")
    assert (found.status, words in found.message) == ("wrong", True), found.message


@settings(max_examples=4)
@given(st.integers(0, 999), st.sampled_from(["bfloat16", "float16", "float32"]), st.booleans())
def test_a_gain_beyond_the_stated_power_is_caught(seed, dtype, up):
    sound = verdict(gated, gated, INPUTS, dtype, seed=seed)
    assert (sound.status, sound.blind, list(sound.power)) == ("pass", (), ["output"])
    assert 0 < sound.power["output"] < 0.02
    gain = 1 + 1.5 * sound.power["output"] * (1 if up else -1)
    assert verdict(gated, changed(lambda y: y * gain), INPUTS, dtype, seed=seed).status != "pass"


def test_each_output_and_gradient_has_a_power_and_an_exact_one_has_0():
    def both(x):
        return x.exp(), x.argmax(-1)

    power = verdict(both, both, [Input(4, 9, grad=True)]).power
    assert list(power) == ["output[0]", "output[1]", "gradient of x"]
    assert 0 == power["output[1]"] < power["output[0]"] < 1e-5


def test_a_result_that_ordinary_inputs_hide_gets_better_ones():
    def beyond(x):
        return (x - 1000).relu()

    assert verdict(beyond, beyond, [Input(300)], "bfloat16").blind == ()
    found = verdict(beyond, torch.zeros_like, [Input(300)], "bfloat16")
    assert (found.status, found.step[0]) == ("wrong", "huge")


@pytest.mark.parametrize(
    ("oracle", "cause"),
    [
        (lambda x, g: (x - x.mean()).sum(), "smaller than their rounding"),
        (lambda x, g: (-x.abs()).relu(), "every input tried gives zeros"),
        (lambda x, g: x - 1e-4 * g, "the update is below rounding in bfloat16"),
    ],
)
def test_a_pass_that_stays_blind_gives_the_cause(oracle, cause):
    found = verdict(oracle, oracle, [Input(300)] * 2, "bfloat16")
    assert (found.status, len(found.blind), cause in found.blind[0]) == ("pass", 1, True), found


def test_neither_an_empty_result_nor_an_unused_input_is_blind():
    def first(x, unused):
        return x * 2, x[:0]

    assert verdict(first, first, [Input(9, grad=True)] * 2).blind == ()


def test_a_mask_that_is_off_by_one_is_wrong_and_not_imprecise():
    def attention(length):
        hidden = torch.arange(200) >= length
        return lambda q, k, v: (q @ k.mT / 4).masked_fill(hidden, -math.inf).softmax(-1) @ v

    inputs = [Input(8, 16), Input(200, 16), Input(200, 16)]
    assert verdict(attention(180), attention(181), inputs, "bfloat16").status == "wrong"


def test_an_iteration_that_diverges_under_stronger_noise_is_still_judged():
    def orthogonalised(g):
        x = g / (g.norm() + 1e-7)
        for _ in range(5):
            gram = x @ x.T
            x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
        return x

    kernels = orthogonalised, torch.zeros_like, lambda g: 1.3 * orthogonalised(g)
    found = [verdict(orthogonalised, kernel, [Input(6, 20)], "bfloat16") for kernel in kernels]
    assert [each.status for each in found] == ["pass", "wrong", "wrong"]


def test_a_constant_that_rounds_a_whole_tensor_one_way_is_no_fault():
    def divergence(a, b):
        p, q = a.log_softmax(-1), b.log_softmax(-1)
        mixture = torch.stack([p + math.log(0.3), q + math.log(0.7)]).logsumexp(0)
        return (0.3 * p.exp() * (p - mixture) + 0.7 * q.exp() * (q - mixture)).sum()

    found = verdict(divergence, divergence, [Input(16, 200)] * 2, "bfloat16")
    assert found.status == "pass", found.message


def test_an_error_that_repeats_on_nearby_input_is_no_rounding():
    def attention(slope):
        bias = -slope * torch.arange(24) / 8
        return lambda q, k, v: (q @ k.mT / 4 + bias.to(q.dtype)).softmax(-1) @ v

    found = verdict(attention(1), attention(1.12), [Input(2, 24, 16)] * 3, "bfloat16")
    assert found.status == "wrong", found.message
