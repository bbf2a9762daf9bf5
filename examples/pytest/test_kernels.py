import benchsys
import torch

import pytest


def my_softmax(x):
    exponentials = (x - x.amax(-1, keepdim=True)).exp()
    return exponentials / exponentials.sum(-1, keepdim=True)


def test_softmax():
    benchsys.assert_correct(lambda x: x.softmax(-1), my_softmax, torch.randn(8, 100))


@pytest.mark.parametrize("rows", [8, 512])
def test_softmax_speed(benchsys_timer, rows):
    result = benchsys_timer(my_softmax, torch.randn(rows, 100))
    assert result.shape == (rows, 100)
