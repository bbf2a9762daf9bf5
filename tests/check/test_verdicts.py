"""Sound kernels pass and defective ones do not, with no tolerance given."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from benchsys import Input
from benchsys.check import plan
from benchsys.errors import UsageError

from support.checking import in_float32, verdict

DTYPES = ["float32", "bfloat16", "float16"]


def leaf(*shape, **options):
    return Input(*shape, grad=True, **options)


def textbook_softmax(x):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e.sum(-1, keepdim=True)


def rotate(x, angle_dtype=torch.float32):
    angles = (
        (torch.arange(300).float()[:, None] / 100 ** (torch.arange(4) / 4)).to(angle_dtype).float()
    )
    return x * angles.cos().to(x.dtype)


def ten_bits(x):
    return ((x.contiguous().view(torch.int32) + 0x1000) & -0x2000).view(torch.float32)


def causal(q, k, v, lag=1):
    hidden = torch.ones(20, 20).triu(lag).bool()
    return (q @ k.mT / 8**0.5).masked_fill(hidden, -math.inf).softmax(-1) @ v


def fused_causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def rms(x, eps):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()


SOUND = {
    "erf form of gelu": (
        F.gelu,
        in_float32(lambda x: x / 2 * (1 + (x / 2**0.5).erf())),
        [leaf(9, 50)],
    ),
    "default eps": (
        lambda x: F.rms_norm(x, [64]),
        in_float32(lambda x: rms(x, 2**-23)),
        [leaf(4, 64)],
    ),
    "casts": (
        lambda x: rms(x.float(), 1e-6).to(x.dtype),
        lambda x: F.rms_norm(x, [64], eps=1e-6),
        [leaf(4, 64)],
    ),
    "flash attention": (causal, fused_causal, [leaf(1, 2, 20, 8)] * 3),
    "unfused attention": (fused_causal, in_float32(causal), [leaf(1, 2, 20, 8)] * 3),
    "another tie rule": (lambda x: x.amax(-1), lambda x: x.flip(-1).max(-1).values, [leaf(9, 300)]),
    "rounded threshold": (
        lambda x: x.clamp(-0.1, 0.3),
        lambda x: x.clamp(-0.1, 0.3),
        [leaf(64, 64)],
    ),
    "float32 constants": (rotate, rotate, [leaf(300, 4)]),
    "indices": (F.cross_entropy, F.cross_entropy, [leaf(8, 10), Input(8, indices=10)]),
    "several outputs": (
        lambda x: {"mean": x.mean(-1), "var": x.var(-1)},
        lambda x: dict(zip(["var", "mean"], torch.var_mean(x, -1), strict=True)),
        [leaf(4, 30)],
    ),
    "a kink after a product": (
        lambda x, w: (x @ w + 0.1).relu(),
        lambda x, w: (x @ w + 0.1).clamp_min(0),
        [leaf(40, 32), leaf(32, 40)],
    ),
    "a view": (lambda x: x.T, lambda x: x.T, [leaf(3, 5)]),
    "no elements": (lambda x: x.sum(0), lambda x: x.sum(0), [leaf(0, 5)]),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SOUND)
def test_a_sound_kernel_passes(name, dtype):
    found = verdict(*SOUND[name], dtype)
    assert found.status == "pass", found.message


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_textbook_softmax_passes(dtype):
    assert (
        verdict(lambda x: x.softmax(-1), textbook_softmax, [leaf(16, 1000)], dtype).status == "pass"
    )


@settings(max_examples=15)
@given(st.tuples(*[st.integers(1, 200)] * 3), st.integers(1, 64), st.integers(0, 99))
def test_any_order_of_summation_passes(sizes, block, seed):
    m, k, n = sizes

    def split_k(a, b):
        return sum(p @ q for p, q in zip(a.split(block, 1), b.split(block), strict=True))

    assert verdict(torch.mm, split_k, [leaf(m, k), leaf(k, n)], seed=seed).status == "pass"


DEFECTIVE = {
    "one term in 200,000": (
        lambda x: x.sum(),
        lambda x: x.sum() - x[777],
        [Input(200_000)],
        "integers input",
    ),
    "no shift": (
        lambda x: x.logsumexp(-1),
        lambda x: x.exp().sum(-1).log(),
        [leaf(3, 50)],
        "large input",
    ),
    "another eps": (lambda x: rms(x, 1e-6), lambda x: rms(x, 1.5e-6), [Input(4, 64)], "input"),
    "maximum from zero": (
        lambda x: x.amax(-1),
        lambda x: x.amax(-1).clamp_min(0),
        [Input(2, 999)],
        "negative input",
    ),
    "tanh form of gelu": (
        F.gelu,
        lambda x: F.gelu(x, approximate="tanh"),
        [Input(500)],
        "normal input",
    ),
    "gradient only": (
        lambda x: x * 2,
        lambda x: x * 2.01 - x.detach() * 0.01,
        [leaf(50)],
        "gradient of x",
    ),
    "a leak from the future": (
        fused_causal,
        lambda *t: causal(*t, lag=2),
        [leaf(1, 1, 20, 8)] * 3,
        "output",
    ),
    "half-precision angles": (
        rotate,
        lambda x: rotate(x, torch.bfloat16),
        [Input(300, 4)],
        "output",
    ),
    "strict comparison": (lambda x: x >= 0, lambda x: x > 0, [Input(99)], "sparse input"),
    "padding near zero": (
        lambda x: F.pad(x, (0, 1)),
        lambda x: F.pad(x, (0, 1), value=1e-30),
        [Input(4)],
        "expected 0 exactly",
    ),
    "second output": (
        lambda x: (x.min(), x.max()),
        lambda x: (x.min(), x[1:].max()),
        [Input(99)],
        "output[1]",
    ),
}


@pytest.mark.parametrize("name", DEFECTIVE)
def test_a_defect_is_wrong_and_placed(name):
    *job, place = DEFECTIVE[name]
    found = verdict(*job)
    assert found.status == "wrong"
    assert place in found.message


def test_a_failure_gives_the_count_the_place_and_both_values():
    def off_by_one(x):
        y = x.clone()
        y[1, 2] += 1
        return y

    found = verdict(lambda x: x, off_by_one, [Input(2, 3, values=[[0, 1, 2], [3, 4, 5]])])
    assert (
        found.message
        == "output: 1 of 6 elements are off; worst at [1,2]: got 6, expected 5 exactly; "
        "on normal input"
    )


def test_a_half_precision_accumulator_is_imprecise():
    def in_order(x):
        return sum(x.unbind())

    assert verdict(lambda x: x.sum(0), in_order, [Input(150, 64)], "float16").status == "imprecise"


@pytest.mark.parametrize(
    "oracle",
    [
        lambda x: torch.view_as_real(torch.fft.rfft(x)),
        lambda x: torch.linalg.svdvals(x),
        lambda x: torch.from_numpy(np.tanh(x.numpy()).sum(-1)),
    ],
    ids=["fft", "svd", "numpy"],
)
def test_an_operator_that_the_model_has_never_seen(oracle):
    assert verdict(oracle, oracle, [Input(12, 100)]).status == "pass"
    assert (
        verdict(oracle, lambda x: oracle(x.bfloat16().float()), [Input(12, 100)]).status == "wrong"
    )


def test_tf32_is_wrong_until_it_is_declared():
    job = torch.mm, lambda a, b: ten_bits(a) @ ten_bits(b), [Input(20, 200), Input(200, 20)]
    assert verdict(*job).status == "wrong"
    assert verdict(*job, impl={"tf32": True}).status == "pass"


def test_a_pinned_tolerance_replaces_the_error_model():
    job = F.gelu, lambda x: F.gelu(x, approximate="tanh"), [Input(500)]
    assert verdict(*job, tolerance=(0, 1e-3)).status == "pass"
    assert verdict(*job, tolerance={"float32": {"atol": 1e-5}}).status == "wrong"


def test_the_error_metric_follows_a_loss_of_accuracy():
    def error(dtype):
        return verdict(torch.exp, torch.exp, [Input(2000)], dtype).errors["error"]

    assert 6 < error("bfloat16") / error("float16") < 10  # three more bits of mantissa


def test_nan_is_tried_only_where_the_job_promises_it():
    job = torch.relu, lambda x: torch.where(x > 0, x, 0), [Input(20)]
    assert verdict(*job).status == "pass"
    assert "on nonfinite input" in verdict(*job, nonfinite=True).message


def test_an_input_that_overflows_is_scaled_down_or_left_out():
    found = verdict(torch.exp, torch.exp, [Input(500)], "float16")
    assert found.status == "pass"
    assert any(note.startswith("large input scaled by") for note in found.notes)
    assert (
        "sparse input not tried"
        in verdict(torch.reciprocal, torch.reciprocal, [Input(500)]).notes[0]
    )


def test_outputs_of_another_dtype_must_be_declared():
    job = lambda x: x.sum(-1), lambda x: x.float().sum(-1), [Input(4, 50)], "bfloat16"
    assert "out_dtypes" in verdict(*job).message
    assert verdict(*job, out_dtypes="float32").status == "pass"


@pytest.mark.parametrize(
    ("oracle", "cause"),
    [
        (lambda x: (-x.abs() - 1).log(), "only NaN"),
        (F.dropout, "random numbers"),
        (lambda x: None, "nothing"),
    ],
)
def test_an_oracle_that_can_judge_nothing_is_refused(oracle, cause):
    with pytest.raises(UsageError, match=cause):
        verdict(oracle, torch.clone, [Input(9)])


def test_past_the_work_budget_fewer_inputs_are_tried_and_named(monkeypatch):
    monkeypatch.setattr(plan, "WORK_BUDGET", 1)
    found = verdict(torch.tanh, torch.tanh, [Input(9)])
    assert found.status == "pass"
    assert found.notes == [
        "not tried, to stay within the work budget: "
        "positive, integers, zeros, large, tiny, offset, spikes, negative, uneven input"
    ]
