"""Kernels that compute well and behave badly, and the declarations that allow it."""

import pytest
import torch

from benchsys import Input

from support.checking import verdict


def double(x):
    return x * 2


def overrun(x):
    x.as_strided([1], [1], x.storage_offset() + x.numel()).data.zero_()
    return x * 2


def reads_past_the_end(x):
    return x * 2 + 0 * x.as_strided([1], [1], x.storage_offset() + x.numel())


def unwritten(x):
    return x * 2 + 0 * torch.empty(4096)[-1]


def only_with_gradients(x):
    return x * (2 if torch.is_grad_enabled() else 3)


def cached_by_address():
    cache = {}
    return lambda x: cache.setdefault(x.data_ptr(), (x, x * 2))[1].clone()


class SpoilsCotangent(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, g: g.mul_(2))


@pytest.mark.parametrize(
    ("candidate", "grad", "words"),
    [
        (overrun, False, "wrote past its input x"),
        (reads_past_the_end, False, "got nan"),
        (unwritten, False, "got nan"),
        (cached_by_address(), False, "buffers of an earlier call"),
        (lambda x: (x * 2)[None], False, "the shape is [1, 3, 5], not [3, 5]"),
        (lambda x: (x * 2).double(), False, "float64, not float32"),
        (lambda x: (x * 2).to("meta"), False, "is on meta"),
        (lambda x: (x * 2, x), False, "it returned output[0], output[1]"),
        (lambda x: (x * 2).numpy(), False, "ndarray, not a tensor"),
        (only_with_gradients, True, "without gradients"),
        (SpoilsCotangent.apply, True, "changed the gradient"),
    ],
)
def test_breaking_a_rule_is_wrong(candidate, grad, words):
    found = verdict(double, candidate, [Input(3, 5, grad=grad)])
    assert found.status == "wrong"
    assert words in found.message


OUTPUT = torch.zeros(3, 5)


@pytest.mark.parametrize(
    ("candidate", "grad", "waiver"),
    [
        (lambda x: x.mul_(2), False, {"in_place": True}),
        (lambda x: torch.mul(x, 2, out=OUTPUT), False, {"reuses_output": True}),
        (lambda x: x.view(-1).mul(2).view(3, 5), False, {"contiguous": True}),
        (lambda x: x.detach() * 2, True, {"backward": False}),
    ],
)
def test_each_waiver_lifts_its_own_guard_and_is_named_by_the_failure(candidate, grad, waiver):
    inputs = [Input(3, 5, grad=grad)]
    ((option, value),) = waiver.items()
    assert f"{option}={value}" in verdict(double, candidate, inputs).message
    assert verdict(double, candidate, inputs, impl=waiver).status == "pass"
    assert verdict(double, overrun, inputs, impl=waiver).status == "wrong"


def test_weights_packed_in_the_setup_go_stale_only_in_an_update_check():
    packing = {"setup": lambda x, w: (x, w.clone())}
    plain = [Input(4, 6), Input(6, 3, grad=True)]
    updated = [Input(4, 6), Input(6, 3, grad=True, update=True)]
    assert verdict(torch.mm, torch.mm, plain, impl=packing).status == "pass"
    assert verdict(torch.mm, torch.mm, updated).status == "pass"
    assert "second forward pass" in verdict(torch.mm, torch.mm, updated, impl=packing).message
