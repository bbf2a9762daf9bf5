"""What an oracle writes in place is a result."""

import pytest
import torch
import torch.nn.functional as F

from benchsys import Input
from benchsys.errors import UsageError

from support.checking import verdict

INPUTS = [Input(4, 8), Input(12, 8), Input(8)]


def push(token, history, weight):
    history[:4] = token * weight


def push_and_return(token, history, weight):
    push(token, history, weight)
    return history


@pytest.mark.parametrize("oracle", [push, push_and_return])
@pytest.mark.parametrize("kernel", [push, push_and_return])
def test_either_side_may_return_what_it_wrote_or_nothing(oracle, kernel):
    found = verdict(oracle, kernel, INPUTS, "bfloat16")
    assert (found.status, "input history" in found.power) == ("pass", True), found.message


def on_a_copy(token, history, weight):
    return push_and_return(token, history.clone(), weight)


def scales_the_rest(token, history, weight):
    history[4:] *= 1 + 2**-7
    return push_and_return(token, history, weight)


@pytest.mark.parametrize("kernel", [on_a_copy, scales_the_rest])
def test_state_is_compared_even_if_in_place_is_declared(kernel):
    found = verdict(push_and_return, kernel, INPUTS, "bfloat16", impl={"in_place": True})
    assert found.status == "wrong"


def test_a_write_through_data_is_state_too():
    def oracle(token, history, weight):
        history.data[0] = weight
        return token * 2

    assert "input history" in verdict(oracle, lambda t, h, w: t * 2, INPUTS).message


def test_running_statistics_are_state_and_gradients_still_flow():
    def norm(momentum):
        return lambda x, mean, var: F.batch_norm(x, mean, var, training=True, momentum=momentum)

    inputs = [Input(16, 4, grad=True), Input(4), Input(4, positive=True)]
    assert verdict(norm(0.1), norm(0.1), inputs).status == "pass"
    assert "input mean" in verdict(norm(0.1), norm(0.11), inputs).message


def test_gradients_flow_from_the_state_of_an_oracle_that_returns_nothing():
    def scale(x, w):
        x.mul_(w)

    inputs = [Input(4, 8, grad=True), Input(8, grad=True)]
    assert verdict(scale, scale, inputs).status == "pass"
    found = verdict(scale, lambda x, w: scale(x, 2 * w - w.detach()), inputs)
    assert "gradient of w" in found.message


def scratch(token, history, weight):
    history[:4] = token.mul_(weight)
    weight.zero_()


@pytest.mark.parametrize(
    ("allowed", "words"),
    [
        (True, "it changed these inputs, as it may: token, weight"),
        (["token", "weight"], "it changed these inputs, as it may: token, weight"),
        (["token"], "it changed its input weight (in_place=['token', 'weight'] allows that)"),
        ("weight", "it changed its input token"),
    ],
)
def test_in_place_allows_only_the_inputs_that_it_names(allowed, words):
    found = verdict(push, scratch, INPUTS, impl={"in_place": allowed})
    assert words in " ".join([found.message, *found.notes])
    assert found.status == ("pass" if "as it may" in words else "wrong")


def test_a_name_that_is_no_input_is_refused():
    with pytest.raises(UsageError, match="inputs are token, history, weight"):
        verdict(push, push, INPUTS, impl={"in_place": ["cache"]})


def test_an_output_beside_the_state_must_be_returned():
    def both(token, history, weight):
        push(token, history, weight)
        return torch.tanh(token)

    assert "it returned nothing" in verdict(both, push, INPUTS).message


def test_state_may_be_filled_from_an_input_that_has_a_gradient():
    def window(x, recent):
        both = torch.cat([recent, x])
        recent.copy_(both[-3:])
        return both.cumsum(0)

    found = verdict(window, window, [Input(4, 8, grad=True), Input(3, 8)])
    assert found.status == "pass", found.message
