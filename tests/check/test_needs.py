import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from benchsys.check.needs import needs_of
from benchsys.check.pieces import Axis
from benchsys.check.probes import draw
from benchsys.check.problem import Problem


def needs(oracle, *tensors, axis=None):
    problem = Problem.like(oracle, *(x if x.is_floating_point() else x.float() for x in tensors))
    probe = draw(problem, "normal")
    probe.inputs[:] = [x.detach() for x in tensors]
    return needs_of(problem, probe, axis)


def randn(*shape, grad=False):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), requires_grad=grad)


ROWS = torch.tensor([3, 3, 9, 40, 41])
FOUR_ROWS = {
    "embedding": lambda table, ids: F.embedding(ids, table),
    "bag": lambda table, ids: F.embedding_bag(ids[None], table),
    "index": lambda table, ids: table[ids],
    "gather": lambda table, ids: table.gather(0, ids[:, None].expand(-1, 32)),
    "scaled first": lambda table, ids: (table.float() * 2).exp().index_select(0, ids),
    "slice": lambda table, ids: table[10:14] + 1,
    "softmax first": lambda table, ids: table.softmax(1)[10:14].sum(0),
    "joined first": lambda table, ids: torch.cat([table * 0.5, table])[60:64].clone(),
    "one hot": lambda table, ids: F.one_hot(ids, 64).float() @ table,
    "mask": lambda table, ids: table * (torch.arange(64) < 4)[:, None],
    "where": lambda table, ids: torch.where(torch.arange(64)[:, None] < 4, table, 0.0),
    "loop": lambda table, ids: torch.stack([table[i] for i in ids.tolist()]),
}


@pytest.mark.parametrize("name", FOUR_ROWS)
def test_only_the_rows_that_reach_the_result_are_read(name):
    assert needs(FOUR_ROWS[name], randn(64, 32), ROWS).inputs[0].read == 4 / 64


@pytest.mark.parametrize(
    "oracle",
    [
        lambda x: x.amax(1),
        lambda x: torch.where(x > 0, x, 0),
        lambda x: x[:, ::2] * 2,  # in the same cache lines as the others
        lambda x: x.clone().relu_().T.reshape(-1),
        lambda x: x.topk(2).indices,
        lambda x: torch.from_numpy(x.numpy() + 1),
        lambda x: x.view(torch.int32) + 1,
        lambda x: torch.add(x, x, out=torch.empty(0)),
    ],
)
def test_what_decides_the_result_is_read_even_if_it_is_not_in_it(oracle):
    assert needs(oracle, randn(64, 32)).inputs[0].read == 1


def test_views_and_shapes_read_nothing():
    found = needs(lambda x: (x.T, torch.ones_like(x)), randn(8, 8))
    assert (found.views, found.inputs[0].read) == ({"output[0]"}, 0)


@pytest.mark.parametrize("how", ["index_put", "index_copy", "slice", "index_add"])
def test_a_cache_is_touched_only_where_it_is_written(how):
    def oracle(cache, new, at):
        if how == "index_put":
            cache[at] = new
        elif how == "slice":
            cache[5:7] = new
        else:
            getattr(cache, f"{how}_")(0, at, new)

    cache, new, _ = needs(oracle, randn(64, 32), randn(2, 32), torch.tensor([5, 20])).inputs
    assert cache[:3] == ((0, 0, 2 / 64) if how == "index_add" else (0, 2 / 64, 0))
    assert new.read == 1


def by_hand(q, k, v):
    return (q @ k.mT).masked_fill(torch.ones(256, 256).triu(1) > 0, -torch.inf).softmax(-1) @ v


@pytest.mark.parametrize(
    "oracle", [by_hand, lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True)]
)
def test_causal_attention_needs_about_half(oracle):
    found = needs(oracle, *(randn(1, 256, 16, grad=True) / 4 for _ in range(3)))
    assert found.flops.written == 4 * 256 * 256 * 16
    assert 0.5 < found.flops.needed / found.flops.written < 0.55
    assert found.flops.backward == 2 * found.flops.needed
    assert [x.read for x in found.inputs] == [1, 1, 1]


def test_masked_keys_are_not_read():
    def oracle(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, (torch.arange(256) < 32)[None])

    found = needs(oracle, randn(1, 1, 16), randn(1, 256, 16), randn(1, 256, 16))
    assert [x.read for x in found.inputs] == [1, 1 / 8, 1 / 8]


def test_an_expert_works_only_on_the_tokens_that_it_gets():
    def oracle(x, up, down, expert):
        return sum(F.silu(x @ up[e]) @ down[e] * (expert == e)[:, None] for e in range(4))

    found = needs(oracle, randn(8, 32), randn(4, 32, 32), randn(4, 32, 32), torch.arange(8) % 2)
    assert found.flops.needed == found.flops.written / 4
    assert found.inputs[1].read == 1 / 2


def test_scattered_zeros_and_windows_lower_only_the_least_work():
    dense = needs(torch.mm, randn(32, 64), randn(64, 32)).flops
    halved = needs(lambda a, b: a.relu() @ b, randn(32, 64), randn(64, 32)).flops
    assert halved.needed == dense.needed and 0.4 < halved.least / dense.least < 0.6
    window = needs(F.conv1d, randn(1, 4, 64), randn(4, 4, 9)).flops
    assert window.least / window.needed == pytest.approx(dense.least / dense.needed / 9)
    unfolded = needs(lambda x, w: x.unfold(1, 9, 1) @ w, randn(2, 64), randn(9, 4)).flops
    assert unfolded.least / unfolded.needed < dense.least / dense.needed / 7


@pytest.mark.parametrize(
    "oracle",
    [
        lambda a, b: (a @ b).trace(),
        lambda a, b: F.layer_norm(a @ b, (32,))[-1] * 2,
        lambda a, b: F.pad(a @ b, (0, -30)),
        lambda a, b: torch.from_numpy(a.numpy()) @ b,
    ],
)
def test_no_work_is_certain_behind_an_operator_that_may_use_little_of_it(oracle):
    found = needs(oracle, randn(32, 32), randn(32, 32))
    assert (found.flops.least, found.inputs[0].least, found.flops.needed) == (0, 0, 2 * 32**3)


def test_pieces_add_up_to_the_whole():
    def oracle(ids, table, weight):
        return table[ids] @ weight

    tensors = torch.arange(16) % 6, randn(64, 32), randn(32, 16)
    assert needs(oracle, *tensors, axis=Axis(16, {0: 0}, {"output": 0}, 4)) == needs(
        oracle, *tensors
    )


STEPS = [
    lambda x: x.T,
    lambda x: x[1:],
    lambda x: x[:, : x.shape[1] // 2 + 1],
    lambda x: x.flip(0),
    lambda x: x.tril(),
    lambda x: x.softmax(0),
    lambda x: x.cumsum(1),
    lambda x: x + x[:1],
    lambda x: x @ x.T,
    lambda x: x[torch.arange(len(x)) // 2],
    lambda x: torch.cat([x, x.sin()], 1),
    lambda x: x.sum(1)[:, None].expand(-1, 3),
    lambda x: x.clone().index_fill_(0, torch.tensor([0]), 1.0),
    lambda x: x.reshape(1, -1).repeat(3, 1)[:, :9],
]


@given(st.lists(st.sampled_from(STEPS), max_size=4))
def test_every_element_with_a_gradient_is_read(steps):
    def oracle(x):
        for step in steps:
            x = step(x)
        return x * 2

    x = randn(6, 8).double().requires_grad_()
    y = oracle(x)
    (gradient,) = torch.autograd.grad(y, x, torch.rand_like(y) + 1)
    assert needs(oracle, x).inputs[0].least >= (gradient != 0).double().mean().item() - 1e-9
