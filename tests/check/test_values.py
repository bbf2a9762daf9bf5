"""Values as real data has them: zeros, large ones, and non-finite ones where they are promised."""

import math

import pytest
import torch

from benchsys import Input
from benchsys.errors import UsageError

from support.checking import verdict


@pytest.mark.parametrize("tile", [(1, 64), (16, 32), (32, 1)])
def test_rows_tiles_and_columns_of_zeros_are_tried(tile):
    def normalised(least):
        def scale(x):
            tiles = x.reshape(-1, tile[0], 64 // tile[1], tile[1])
            return tiles / tiles.abs().amax((1, 3), keepdim=True).clamp_min(least)

        return scale

    found = verdict(normalised(1e-30), normalised(0), [Input(32, 64)])
    assert (found.status, "got nan" in found.message) == ("wrong", True)


def test_large_values_are_tried_even_if_their_gradients_do_not_fit():
    def steep(x):
        return x + (x - x.detach()) * x.detach() * 2000

    def kernel(x):
        return steep(x).masked_fill(x.abs() > 100, 0)

    found = verdict(steep, kernel, [Input(40, grad=True)], "float16")
    assert "on large input, without gradients" in found.message


def online_logsumexp(guarded):
    def kernel(x):
        top, total = torch.full_like(x[:, 0], -math.inf), 0.0
        for block in x.split(8, -1):
            new = torch.maximum(top, block.amax(-1))
            shift = new.masked_fill(new == -math.inf, 0) if guarded else new
            total = total * (top - shift).exp() + (block - shift[:, None]).exp().sum(-1)
            top = new
        return total.log() + top

    return kernel


@pytest.mark.parametrize("promise", ["-inf", -math.inf, ["-inf"]])
def test_a_job_can_promise_minus_infinity_alone(promise):
    def status(guarded, nonfinite):
        kernel = online_logsumexp(guarded)
        return verdict(
            lambda x: x.logsumexp(-1), kernel, [Input(8, 32)], nonfinite=nonfinite
        ).status

    assert [status(True, promise), status(False, promise)] == ["pass", "wrong"]
    assert [status(False, False), status(True, True)] == ["pass", "wrong"]


def test_inputs_of_one_shape_get_them_in_the_same_places():
    def unguarded(a, b):
        return torch.maximum(a, b) + (-(a - b).abs()).exp().log1p()

    assert verdict(torch.logaddexp, unguarded, [Input(9)] * 2, nonfinite="-inf").status == "wrong"


def test_they_are_put_where_the_result_must_not_depend_on_them():
    def oracle(weights, cache):
        return weights[:37] @ cache[:37]

    def masked(weights, cache):
        unused = torch.arange(40) == 38
        return oracle(weights, cache) + 0 * cache[unused].sum(0)

    inputs = [Input(40), Input(40, 8)]
    assert verdict(oracle, oracle, inputs, nonfinite=True).status == "pass"
    assert verdict(oracle, masked, inputs, nonfinite=True).status == "wrong"


def test_an_unknown_promise_is_refused():
    with pytest.raises(UsageError, match="nonfinite takes True"):
        verdict(torch.neg, torch.neg, [Input(3)], nonfinite="minus inf")
