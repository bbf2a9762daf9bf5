"""Layouts, frozen inputs and orders of calls, as real callers have them."""

import ctypes
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchsys import Input
from benchsys.check import layouts
from benchsys.check.guards import Buffer
from benchsys.devices.cpu import CPU

from support.checking import verdict

PAIR = [Input(4, 3, 8, grad=True)] * 2


def dense(x):
    return x.as_strided(x.shape, torch.empty(x.shape).stride())


def product(forward=lambda a, b: a * b, backward=lambda ctx, g: (g * ctx.b, g * ctx.a)):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.a, ctx.b = a.detach().clone(), b.detach().clone()
            Product.latest = ctx
            return forward(a, b)

        @staticmethod
        def backward(ctx, g):
            ctx.latest = Product.latest
            return backward(ctx, g)

    return Product.apply


def rows_of(x):
    return x.contiguous() if x.stride(-1) != 1 else x


def far_in_32_bits(a, b):
    if a.stride(0) * 3 < 2**31:
        return a * b
    starts = (torch.arange(4) * a.stride(0)).int().tolist()
    return torch.stack([a.as_strided((3, 8), (8, 1), a.storage_offset() + s) for s in starts]) * b


FAULTS = {
    "sliced": product(lambda a, b: dense(rows_of(a)) * b),
    "offset": product(lambda a, b: a * b if a.data_ptr() % 16 == 0 else a.roll(1) * b),
    "swapped": product(lambda a, b: (dense(a) if a.stride() == (8, 32, 1) else a) * b),
    "mixed": product(lambda a, b: a * (dense(b) if a.is_contiguous() else b)),
    "broadcast": product(lambda a, b: (dense(a) if 0 in a.stride() else a) * b),
    "far": product(far_in_32_bits),
    "transposed": product(backward=lambda ctx, g: (dense(g) * ctx.b, g * ctx.a)),
}


@pytest.mark.parametrize("layout", FAULTS)
def test_a_layout_that_is_mishandled_is_wrong_unless_contiguous_input_is_declared(layout):
    found = verdict(torch.mul, FAULTS[layout], PAIR)
    assert (found.status, found.step) == ("wrong", ("normal", layout)), found.message
    assert verdict(torch.mul, FAULTS[layout], PAIR, impl={"contiguous": True}).status == "pass"


def test_the_gradient_of_a_sum_is_broadcast():
    kernel = product(
        backward=lambda ctx, g: ((g if any(g.stride()) else dense(g)) * ctx.b, g * ctx.a)
    )
    assert verdict(torch.mul, kernel, PAIR).step == ("normal", "broadcast")


def test_a_copy_of_the_gaps_between_distant_rows_is_refused_and_noted():
    def copies_gaps(a, b):
        return torch.empty_strided(a.shape, a.stride()).fill_(0)[:1].sum() + a * b

    found = verdict(torch.mul, copies_gaps, [Input(4, 8)] * 2)
    assert found.status == "pass", found.message
    assert "it refuses normal input, with rows more than 2^31" in found.notes[0]


@given(st.lists(st.integers(0, 5), max_size=4), st.sampled_from([*layouts.DESCRIPTIONS]))
def test_every_layout_holds_the_values_and_notices_a_change(shape, layout):
    values = torch.arange(math.prod(shape), dtype=torch.float32).view(shape)
    buffer = Buffer(values, CPU, layout, position=1)
    assert torch.equal(buffer.tensor, values)
    assert not buffer.verify("x")
    buffer.tensor.add_(1)
    assert buffer.verify("x") == bool(values.numel())


def test_a_write_between_the_elements_is_stray_even_in_place():
    def kernel(x):
        dense(x).zero_() if x.stride(-1) == 2 else None
        return x * 0

    found = verdict(lambda x: x * 0, kernel, [Input(4, 8)], impl={"in_place": True})
    assert "it wrote between the elements of its input x" in found.message


def in_one_branch(ctx, g):
    return (g * ctx.b, g * ctx.a) if ctx.needs_input_grad[0] else (None, None)


def refusing(ctx, g):
    a, b = ctx.a, ctx.b
    del ctx.a
    return g * b, g * a


@pytest.mark.parametrize(
    ("backward", "how"),
    [
        (in_one_branch, "frozen input 0"),
        (lambda ctx, g: (g * ctx.latest.b, g * ctx.a), "interleaved"),
        (lambda ctx, g: (ctx.b.mul_(g).clone(), g * ctx.a), "twice"),
    ],
)
def test_a_backward_pass_that_holds_only_for_the_simplest_call_is_wrong(backward, how):
    found = verdict(torch.mul, product(backward=backward), PAIR)
    assert (found.status, found.step[1]) == ("wrong", how)
    waived = verdict(torch.mul, product(backward=backward), PAIR, impl={"reuses_output": True})
    assert waived.status == ("wrong" if how.startswith("frozen") else "pass")


def test_a_clear_refusal_of_a_second_backward_pass_is_noted():
    found = verdict(torch.mul, product(backward=refusing), PAIR)
    assert found.status == "pass"
    assert "it refuses normal input, in a second backward pass" in found.notes[0]


def test_a_backward_pass_may_declare_that_it_overwrites_its_gradient():
    kernel = product(backward=lambda ctx, g: (g * ctx.b, g.mul_(ctx.a)))
    assert "overwrites_gradient=True" in verdict(torch.mul, kernel, PAIR).message
    assert verdict(torch.mul, kernel, PAIR, impl={"overwrites_gradient": True}).status == "pass"


def overrunning(allocate, offset):
    def kernel(x):
        out = allocate(x)
        ctypes.memset(out.data_ptr() + (out.nbytes if offset > 0 else -4), 0, 4)
        return out.copy_(x * 2)

    return kernel


@torch.library.custom_op("test_calls::overrun", mutates_args=())
def overrun_in_an_operator(x: torch.Tensor) -> torch.Tensor:
    return overrunning(torch.empty_like, 1)(x)


@pytest.mark.parametrize(
    ("kernel", "where"),
    [
        (overrunning(torch.empty_like, 1), "past"),
        (overrunning(lambda x: torch.zeros(x.shape), 1), "past"),
        (overrunning(torch.clone, -1), "before"),
        (overrun_in_an_operator, "past"),
    ],
)
def test_a_write_beside_its_own_buffer_is_found(kernel, where):
    found = verdict(lambda x: x * 2, kernel, [Input(3, 5)])
    assert f"it wrote {where} a float32 buffer of [3, 5] that it had allocated" in found.message
    assert found.stray_write


def test_a_buffer_that_is_resized_is_no_stray_write():
    found = verdict(lambda x: x * 2, lambda x: torch.empty(2).resize_(15).copy_(x * 2), [Input(15)])
    assert found.status == "pass", found.message
