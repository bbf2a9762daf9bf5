"""The allowance follows the dtypes in which the oracle is written."""

import pytest
import torch
import torch.nn.functional as F

from benchsys import Input
from benchsys.jobs.llm_attention import causal_attention

from support.checking import in_float32, verdict

POSITIONS = [Input(48, 16), Input(48, indices=30_000)]


def embedded(x, positions):
    angles = positions[:, None] / 500 ** (torch.arange(16) / 16)
    return x + angles.sin().to(x.dtype)


def embedded_in_double(x, positions):
    dtype = x.dtype
    angles = positions.to(torch.float64)[:, None] / 500 ** (torch.arange(16).double() / 16)
    return x + angles.sin().to(dtype)


@pytest.mark.parametrize("oracle", [embedded, embedded_in_double])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_what_comes_from_integers_gets_no_half_precision_noise(oracle, dtype):
    assert verdict(oracle, embedded, POSITIONS, dtype).status == "pass"
    for fault in (lambda p: p + 1, lambda p: p.to(getattr(torch, dtype)).float()):
        found = verdict(oracle, lambda x, p, fault=fault: embedded(x, fault(p)), POSITIONS, dtype)
        assert found.status == "wrong"


def test_what_the_oracle_computes_in_float32_may_not_be_rounded():
    def router(x, w):
        return (x.float() @ w.float()).softmax(-1)

    job = [Input(8, 64), Input(64, 16)], "bfloat16"
    assert verdict(router, router, *job, out_dtypes="float32").status == "pass"
    rounded = verdict(router, lambda x, w: (x @ w).float().softmax(-1), *job, out_dtypes="float32")
    assert rounded.status in ("imprecise", "wrong")


@pytest.mark.parametrize(
    "back",
    [
        lambda y, x: y.to(x.dtype),
        lambda y, x: y.type_as(x),
        lambda y, x: y.to(x),
        lambda y, x: torch.empty_like(x).copy_(y),
        lambda y, x: torch.zeros(x.shape, dtype=x.dtype).add_(y),
    ],
)
def test_every_way_back_to_the_input_s_dtype_rounds(back):
    def oracle(x, z):
        return (back(x.float().exp2().log2() / 3, x) - z / 3).float().tanh().to(x.dtype)

    for kernel in (oracle, in_float32(oracle)):
        found = verdict(oracle, kernel, [Input(40, 50, range=(-4, 4))] * 2, "bfloat16")
        assert found.status == "pass", found.message


def test_a_half_precision_part_of_a_float32_case_has_its_own_noise():
    def oracle(x, w):
        return (x.bfloat16() @ w.bfloat16()).float()

    inputs = [Input(8, 64, grad=True), Input(64, 8, grad=True)]
    assert [verdict(oracle, f, inputs).status for f in (oracle, torch.mm)] == ["pass", "pass"]


def test_flash_attention_passes_against_an_oracle_in_float32():
    oracle = in_float32(lambda q, k, v: (q @ k.mT / 4).softmax(-1) @ v)
    inputs = [Input(1, 2, 24, 16, grad=True)] * 3
    found = verdict(oracle, F.scaled_dot_product_attention, inputs, "bfloat16")
    assert found.status == "pass", found.message


def test_scores_that_rounding_makes_equal_may_share_their_weight():
    def eager(q, k, v):
        return (q @ k.mT * 0.25).softmax(-1, dtype=torch.float32).to(q.dtype) @ v

    found = verdict(eager, eager, [Input(8, 24, 16, grad=True)] * 3, "bfloat16")
    assert found.status == "pass", found.message


def test_an_oracle_that_widens_gets_values_whose_squares_overflow_float16():
    def rms(x, square):
        return (x.float() * (square(x).mean(-1, keepdim=True) + 1e-5).rsqrt()).to(x.dtype)

    def oracle(x):
        return rms(x, lambda x: x.float().square())

    found = verdict(
        oracle, lambda x: rms(x, lambda x: x.square().float()), [Input(4, 200)], "float16"
    )
    assert found.status == "wrong"


def test_a_kernel_may_underflow_where_the_oracle_s_own_code_does():
    def naive(x):
        return x.softmax(-1).log()

    assert verdict(naive, naive, [Input(6, 50)]).status == "pass"
    assert verdict(lambda x: x.log_softmax(-1), naive, [Input(6, 50)]).status == "wrong"


def test_the_oracle_still_sees_float64():
    def oracle(x):
        assert x.dtype is x.float().dtype is torch.float64
        return x * 2

    assert verdict(oracle, lambda x: x * 2, [Input(5)], "bfloat16").status == "pass"


def test_flash_attention_may_take_its_row_sums_from_its_rounded_output():
    def attention(q, k, v):
        return (q.float() @ k.float().mT / 16).softmax(-1).to(v.dtype) @ v

    inputs = [Input(1, 1, 64, 256, grad=True)] * 3
    found = verdict(attention, F.scaled_dot_product_attention, inputs, "bfloat16")
    assert found.status == "pass", found.message


def test_scores_that_are_summed_again_for_the_backward_pass_are_at_worst_imprecise():
    inputs = [Input(1, heads, 32, 128, grad=True) for heads in (4, 1, 1)]
    found = verdict(causal_attention.oracle, causal_attention.impls["fused"].function, inputs)
    assert found.status in ("pass", "imprecise"), found.message


def without_sign(x):
    return (x.view(torch.int16) & 0x7FFF).view(x.dtype)


def power_of_two(x):
    """As an MX format finds its scale."""
    return (x.float().abs().amax(-1).view(torch.int32) >> 23 << 23).view(dtype=torch.float32)


def test_an_oracle_reads_the_bits_that_it_would_have_as_it_is_written():
    def mine(x, shift=1):
        top = x.float().abs().amax(-1)
        return torch.where(top > 0, (top.frexp().exponent - shift).exp2(), 0)

    job = [Input(4, 8)], "bfloat16"
    assert verdict(without_sign, torch.abs, *job).status == "pass"
    assert verdict(without_sign, torch.relu, *job).status == "wrong"
    assert verdict(power_of_two, mine, *job, out_dtypes="float32").status == "pass"
    assert verdict(power_of_two, lambda x: mine(x, 0), *job, out_dtypes="float32").status == "wrong"


def test_an_oracle_may_take_a_table_from_numpy():
    def oracle(x):
        return x * torch.from_numpy(table)

    table = torch.rand(5).numpy()
    assert verdict(oracle, oracle, [Input(5)]).status == "pass"
