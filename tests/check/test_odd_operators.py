"""Operators with unusual results or rounding: each passes, and a defect in it is still found."""

import pytest
import torch
import torch.nn.functional as F

from benchsys import Input

from support.checking import verdict

X, MATRIX = Input(12, 10, grad=True), Input(5, 5, grad=True)
IMAGE, GRID = Input(1, 2, 5, 20), Input(1, 6, 5, 2, range=(-2, 2))


def through(dtype):
    return lambda x: x.to(dtype).to(x.dtype)


def with_gradient_times(factor, function):
    return lambda x, *rest: function(x.detach() + (x - x.detach()) * factor, *rest)


def resized(**options):
    return lambda x: F.interpolate(x, (17, 18), mode="bilinear", **options)


def sampled():
    return lambda x, grid: F.grid_sample(x, grid, align_corners=False)


def chalf(x):
    return torch.view_as_real(x.chalf()).float()


CASES = {
    "isclose": (torch.isclose, lambda x, y: torch.isclose(x, y, atol=0.5), [Input(40), Input(40)]),
    "hash_tensor": (torch.hash_tensor, lambda x: torch.hash_tensor(x[1:]), [Input(5, 3)]),
    "sgn": (torch.sgn, lambda x: x.sgn() + (x - x.detach()), [X]),
    "float16": (through(torch.float16), through(torch.bfloat16), [X]),
    "bfloat16": (through(torch.bfloat16), with_gradient_times(1.1, through(torch.bfloat16)), [X]),
    "complex32": (chalf, lambda x: chalf(x).flip(-1), [Input(12, 10)]),
    "svdvals": (torch.linalg.svdvals, with_gradient_times(1.001, torch.linalg.svdvals), [MATRIX]),
    "solve": (torch.linalg.solve, lambda a, b: torch.linalg.solve(a, b) * 1.01, [MATRIX, Input(5)]),
    "antialias": (resized(antialias=True), resized(), [IMAGE]),
    "grid_sample": (sampled(), with_gradient_times(1.01, sampled()), [IMAGE.with_grad(True), GRID]),
    "linspace": (
        lambda: torch.linspace(0, 3, 50, dtype=torch.float32).cos(),
        lambda: torch.linspace(0, 3.001, 50).cos(),
        [],
    ),
}


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("name", CASES)
def test_the_operator_passes_and_a_defect_in_it_does_not(name):
    operator, defective, inputs = CASES[name]
    found = verdict(operator, operator, inputs)
    assert (found.status, found.caveats) == ("pass", ()), found.message
    assert verdict(operator, defective, inputs).status == "wrong"


def test_noise_does_not_carry_the_last_quantile_past_the_end():
    found = verdict(torch.quantile, torch.quantile, [X, Input(values=[0.0, 0.3, 1.0])])
    assert (found.status, found.caveats) == ("pass", ())
    inputs = [Input(12, 10), Input(values=[0.0, 0.3, 1.0])]
    assert verdict(torch.quantile, lambda x, q: x.quantile(q * 0.99), inputs).status == "wrong"


def test_a_gradient_that_passes_no_cast_stays_exact():
    found = verdict(lambda x: x.clone(), with_gradient_times(1.0001, torch.clone), [X])
    assert found.status == "wrong"


@pytest.mark.parametrize("operator", [torch.softmax, torch.log_softmax])
def test_an_empty_softmax_is_followed(operator):
    found = verdict(lambda x: operator(x, -1), lambda x: operator(x, -1), [Input(5, 0, grad=True)])
    assert (found.status, found.caveats) == ("pass", ())
