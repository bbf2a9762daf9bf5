"""Any choice that rounding or a tie allows passes, with what follows from it."""

import pytest
import torch

from benchsys import Input

from support.checking import verdict

SCORES = [Input(40, 12, grad=True), Input(12)]


def first(scores, k):
    return scores.topk(k).indices


def last(scores, k):
    return scores.shape[-1] - 1 - scores.flip(-1).argsort(descending=True, stable=True)[:, :k]


def router(choose, weigh=None):
    """The bias decides the choice and not the weights, so equal keys have unequal weights."""

    def route(logits, bias):
        chosen = choose(logits + bias, 3)
        weights = logits.gather(-1, weigh(logits + bias, 3) if weigh else chosen)
        return weights.softmax(-1), chosen.int()

    return route


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_another_tie_rule_passes_with_its_own_weights_and_gradients(dtype):
    found = verdict(router(first), router(last), SCORES, dtype)
    assert found.status == "pass", found.message


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (router(last, weigh=first), "output[0]"),
        (router(lambda s, k: s.topk(k + 1).indices[:, [0, 1, 3]]), "worse than rounding allows"),
        (router(lambda s, k: first(s, k).flip(-1)), "worse than rounding allows"),
        (
            router(lambda s, k: (s[:, None] == s.topk(k).values[..., None]).int().argmax(-1)),
            "is chosen twice",
        ),
        (lambda x, b: (router(first)(x, b)[0], router(first)(x, b)[1] + 1), "none of the 12"),
    ],
)
def test_an_invalid_choice_is_wrong(kernel, words):
    found = verdict(router(first), kernel, SCORES)
    assert (found.status, words in found.message) == ("wrong", True), found.message


@pytest.mark.parametrize(
    ("oracle", "kernel", "status"),
    [
        (lambda x: x.argmax(0), lambda x: 29 - x.flip(0).argmax(0), "pass"),
        (lambda x: x.argmin(), lambda x: 359 - x.flatten().flip(0).argmin(), "pass"),
        (lambda x: x.argsort(descending=True)[:, :4], lambda x: last(x, 4), "pass"),
        (lambda x: x.topk(4, sorted=False).indices, lambda x: last(x, 4).flip(-1), "pass"),
        (lambda x: x.argsort(descending=True, stable=True), lambda x: last(x, 12), "wrong"),
        (lambda x: x.argmax(0), lambda x: x[:-1].argmax(0), "wrong"),
    ],
)
def test_indices_of_other_operators(oracle, kernel, status):
    found = verdict(oracle, kernel, [Input(30, 12)], "bfloat16")
    assert found.status == status, found.message


def layer(choose, capacity=None):
    def experts(x, gate, weights):
        scores, out = x @ gate, torch.zeros_like(x)
        chosen = choose(scores, 2)
        shares = scores.gather(-1, chosen).softmax(-1)
        for expert, weight in enumerate(weights):
            token, slot = (t[:capacity] for t in torch.where(chosen == expert))
            out = out.index_add(0, token, x[token] @ weight * shares[token, slot, None])
        return out

    return experts


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_choice_that_no_output_shows_may_go_either_way(dtype):
    job = [Input(32, 8), Input(8, 4), Input(4, 8, 8)], dtype
    found = verdict(layer(first), layer(last), *job)
    assert (found.status, found.caveats) == ("pass", ()), found.message
    assert verdict(layer(first), layer(last, capacity=16), *job).status == "wrong"


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_values_near_a_step_of_a_grid_may_round_either_way(dtype):
    def top(x):
        return x.abs().amax(-1, keepdim=True).clamp_min(1e-6)

    def oracle(x):
        return ((x / top(x) * 100).round() + 128).to(torch.uint8)

    def kernel(to_grid):
        return lambda x: (to_grid(x * (100 / top(x))) + 128).to(torch.uint8)

    assert verdict(oracle, kernel(torch.round), [Input(64, 256)], dtype).status == "pass"
    assert verdict(oracle, kernel(torch.trunc), [Input(64, 256)], dtype).status == "wrong"


def test_a_filter_may_keep_any_of_the_equal_scores():
    def keeping(choose, k=4):
        def kept(x):
            chosen = choose(x, k)
            return torch.full_like(x, -torch.inf).scatter(-1, chosen, x.gather(-1, chosen))

        return kept

    assert verdict(keeping(first), keeping(last), [Input(8, 30)]).status == "pass"
    assert verdict(keeping(first), keeping(last, 5), [Input(8, 30)]).status == "wrong"
