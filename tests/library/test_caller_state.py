"""`verify` and `timeit` leave their caller as it was."""

import contextlib
import os
import random

import numpy as np
import pytest
import torch
from torch import nn

from benchsys import timeit, verify
from benchsys.check import heap


def switches():
    backends = torch.backends
    return (
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.is_grad_enabled(),
        torch.get_float32_matmul_precision(),
        torch.are_deterministic_algorithms_enabled(),
        backends.mkldnn.enabled,
        backends.mkldnn.matmul.fp32_precision,
        backends.cudnn.allow_tf32,
        backends.cuda.flash_sdp_enabled(),
        os.sched_getaffinity(0),
        torch.tensor(1e-40).mul(1).item(),
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        random.getstate(),
    )


def by_verify(function, x):
    assert verify(torch.neg, function, x).status == "error"


def by_timeit(function, x):
    with pytest.raises(ZeroDivisionError) as error:
        timeit({"mine": function}, x)
    assert error.value.__notes__ == ["while timing 'mine'"]


@pytest.mark.parametrize("run", [by_verify, by_timeit])
@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad])
def test_all_is_put_back_after_a_kernel_that_changes_it_and_raises(run, mode):
    net, x = (
        nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)),
        torch.randn(4, 3, requires_grad=True),
    )
    net(x).square().sum().backward()
    pending = net[0](x).sum()
    tensors = [x, *net.parameters(), *net.buffers()]
    tensors += [tensor.grad for tensor in tensors if tensor.grad is not None]
    values = [tensor.clone() for tensor in tensors]

    def vandal(x):
        with torch.enable_grad():
            net(x).square().sum().backward()
        net.eval().requires_grad_(False)
        net[0].bias.grad = net[1].running_var = None
        net[0].weight.data.zero_()
        x.data.zero_()
        torch.set_num_threads(2)
        torch.set_default_dtype(torch.float64)
        torch.set_grad_enabled(not torch.is_grad_enabled())
        torch.set_float32_matmul_precision("medium")
        torch.set_flush_denormal(True)
        torch._C._set_deterministic_algorithms(True)
        torch.backends.mkldnn.enabled = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.enable_flash_sdp(False)
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        return (torch.rand(()).item() + np.random.rand(700).sum().item() + random.random()) / 0

    with mode():
        before = switches()
        run(vandal, x)
        assert switches() == before
    now = [x, *net.parameters(), *net.buffers()]
    now += [tensor.grad for tensor in now if tensor.grad is not None]
    assert [*map(id, now)] == [*map(id, tensors)]
    assert all(map(torch.equal, now, values))
    assert net[1].training and net[0].weight.requires_grad
    pending.backward()


def test_a_check_of_a_module_leaves_its_weights_and_gives_no_gradients():
    net = nn.BatchNorm1d(2)
    before = {name: x.clone() for name, x in net.state_dict().items()}
    assert verify(net, net, x := torch.randn(5, 2, requires_grad=True))
    assert all(torch.equal(x, before[name]) for name, x in net.state_dict().items())
    assert [tensor.grad for tensor in (x, *net.parameters())] == [None] * 3


def test_a_large_check_does_not_tune_the_allocator(monkeypatch):
    monkeypatch.setattr("benchsys.check.large.SMALL_LIMIT", 10)
    monkeypatch.setattr("benchsys.check.large.STORED_LIMIT", 10)
    monkeypatch.setattr(heap, "ctypes", None)
    x = torch.randn(40, 4)
    x[33, 1] = 77
    found = verify(torch.relu, lambda x: x.relu() + (x == 77), x)
    assert "[33,1]" in found.message
    assert found.message.endswith("on given input")


def test_a_generator_is_put_back():
    generator = torch.Generator()
    before = generator.get_state()
    timeit({"draw": lambda: torch.rand(3, generator=generator)}, seconds=0.01)
    assert torch.equal(generator.get_state(), before)
