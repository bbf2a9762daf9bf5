"""Arguments as libraries declare them: None, numbers, lists, and values of the user's making."""

import pytest
import torch
import torch.nn.functional as F

from benchsys import Input
from benchsys.errors import UsageError
from benchsys.spec.inputs import with_integers

from support.checking import verdict


def test_none_and_numbers_are_passed_as_they_are():
    def norm(x, shape, weight, bias, eps):
        return F.layer_norm(x, shape, weight, bias, eps)

    inputs = [Input(4, 8, grad=True), (8,), None, Input(8, grad=True), 0.01]
    found = verdict(norm, F.layer_norm, inputs)
    assert (found.status, list(found.power)[1:]) == ("pass", ["gradient of x", "gradient of bias"])
    assert verdict(norm, lambda *args: norm(*args[:4], 0.02), inputs).status == "wrong"


def test_lists_of_tensors_may_be_state():
    def step(weights, gradients, rate):
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= rate * gradient

    def fused(count):
        return lambda ws, gs, rate: torch._foreach_add_(ws[:count], gs[:count], alpha=-rate)

    inputs = [[Input(3, 4), Input(5)], [Input(3, 4), Input(5)], 0.5]
    assert verdict(step, fused(2), inputs).status == "pass"
    assert verdict(step, fused(1), inputs).message.startswith("input weights[1]:")


@pytest.mark.parametrize(
    ("item", "dtype", "shape"),
    [
        (Input(3, values=[1, -100, 4]), "int64", (3,)),
        (Input(values=torch.tensor([[1, 2]], dtype=torch.int32)), "int32", (1, 2)),
        (Input(values=[True, False]), "bool", (2,)),
        (Input(2, values=[1, 2.5]), None, (2,)),
        (Input(2, values=[1, 2], grad=True), None, (2,)),
        (Input(2, values=[1, 2], dtype="float16"), "float16", (2,)),
    ],
)
def test_integers_and_booleans_keep_their_dtype(item, dtype, shape):
    _, item = with_integers([Input(4), item])
    assert (item.dtype, item.shape) == (dtype, shape)


def test_a_list_of_integers_that_is_the_job_s_only_data_gets_the_case_s_dtype():
    inputs = [Input(2, 2, values=[[1, 2], [3, 4]])]
    assert verdict(lambda x: x.softmax(-1), lambda x: x.softmax(-1), inputs).status == "pass"


def test_an_integer_beyond_float64_s_digits_arrives_whole():
    seen = []
    verdict(
        lambda x: x % 7,
        lambda x: seen.append(x.item()) or x % 7,
        [Input(values=[2**60 + 1], dtype="int64")],
    )
    assert set(seen) == {2**60 + 1}


def test_made_inputs_may_depend_on_each_other_and_repeat_with_the_seed():
    def table(lengths, generator):
        pages = torch.randperm(12, generator=generator).view(3, 4).int()
        return pages.masked_fill(torch.arange(4) >= lengths[:, None], -1)

    inputs = [
        Input(12, 8),
        Input(3, make=lambda: torch.randint(1, 5, (3,))),
        Input(3, 4, make=table),
    ]

    def pooled(cache, lengths, table):
        return torch.stack([cache[row[:n]].sum(0) for row, n in zip(table, lengths, strict=True)])

    def tables(seed):
        seen = []

        def masked(cache, lengths, table):
            seen.append(table.tolist())
            assert table.dtype is torch.int32
            return (cache[table] * (table >= 0)[..., None]).sum(1)

        assert verdict(pooled, masked, inputs, seed=seed).status == "pass"
        return seen

    assert tables(1) == tables(1) != tables(2)
    assert len(set(map(str, tables(1)))) > 5
    assert verdict(pooled, lambda cache, n, table: cache[table].sum(1), inputs).status == "wrong"


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([Input(3, make=lambda: torch.ones(4))], r"gave the shape \[4\], not \[3\]"),
        ([Input(3, make=lambda rng: torch.ones(3))], "asks for 'rng'; it can have .*generator"),
        ([Input(3, values=[1.0, 2.0])], r"Input of \[3\] has 2 values"),
        ([torch.ones(3)], "give a tensor as Input"),
        ([(2, 3)], "must be a list of Input"),
    ],
)
def test_a_bad_declaration_is_explained(inputs, words):
    with pytest.raises(UsageError, match=words):
        verdict(torch.neg, torch.neg, inputs)
