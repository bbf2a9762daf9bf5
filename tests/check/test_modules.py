"""An nn.Module as the oracle: its outputs, all gradients and its buffers are checked."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from benchsys import Format, Input, module

from support.checking import verdict_on
from support.in_process import InProcess


def block():
    return nn.Sequential(nn.Linear(8, 8, bias=False), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, 4))


def verdict(make, build=block, inputs=None, dtype="float32", impl=None, **options):
    job = module(name="job", inputs=inputs or [Input(12, 8, grad=True)], dtypes=[dtype], **options)
    (job := job(build)).impl("candidate", **impl or {})(make)
    return verdict_on(job)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("make", [lambda net: net, copy.deepcopy, lambda net: lambda x: net(x)])
def test_the_module_itself_passes_and_every_result_has_a_power(make, training):
    found = verdict(make, dtype="bfloat16", training=training)
    assert (found.status, found.blind) == ("pass", ()), found
    assert {"output", "gradient of input", "gradient of 1.weight"} <= found.power.keys()
    assert ("input 1.running_var" in found.power) == training


def frozen_weight(net):
    return lambda x: net[1:](F.linear(x, net[0].weight.detach()))


def other_momentum(net):
    net[1].momentum = 0.11
    return net


def without_the_shift(net):
    net[1].bias = None
    return net


def counts_batches(net):
    return lambda x: (net[1].num_batches_tracked.add_(1), net(x))[1]


@pytest.mark.parametrize(
    ("make", "training", "words"),
    [
        (frozen_weight, True, "gradient of 0.weight"),
        (other_momentum, True, "input 1.running_mean"),
        (without_the_shift, False, "output"),
        (lambda net: net.train(), False, "it changed its input 1.running_mean"),
        (counts_batches, False, "it changed its input 1.num_batches_tracked"),
    ],
)
def test_a_fault_in_any_part_is_wrong(make, training, words):
    found = verdict(make, training=training)
    assert (found.status, words in found.message) == ("wrong", True), found.message


def test_a_module_for_inference_may_fold_its_weights():
    def folded(net):
        linear = nn.utils.fusion.fuse_linear_bn_eval(net[0], net[1])
        return nn.Sequential(linear, *net[2:])

    found = verdict(folded, training=False, backward=False)
    assert found.status == "pass", found.message


class Average(nn.Module):
    def __init__(self, rate=0.1):
        super().__init__()
        self.rate = rate
        self.register_buffer("mean", torch.randn(8))

    def forward(self, x, shift):
        self.mean = self.mean.lerp(x.mean(0), self.rate)
        return x - self.mean + shift


def test_a_buffer_that_is_assigned_is_state():
    def faster(net):
        net.rate = 0.2
        return net

    job = Average, [Input(6, 8), 0.5]
    assert [verdict(make, *job).status for make in (lambda net: net, faster)] == ["pass", "wrong"]


def test_a_recurrent_module_needs_no_conversion():
    found = verdict(lambda net: net, lambda: nn.GRU(4, 6), [Input(3, 2, 4, grad=True)])
    assert (found.status, found.caveats) == ("pass", ()), found.message


def test_a_pattern_declares_the_format_of_many_weights():
    def quantised(net):
        for layer in (net[0], net[3]):
            scale = layer.weight.abs().amax(-1, keepdim=True) / 127
            layer.weight.data = (layer.weight / scale).round() * scale
        return net

    options = {"training": False, "backward": False}
    assert verdict(quantised, **options).status == "wrong"
    declared = {"rounds": {"[03].weight": Format("int8", "row")}}
    assert verdict(quantised, impl=declared, **options).status == "pass"


def test_a_misplaced_scale_shows_although_initial_weights_are_all_alike():
    def neighbour_s_scale(net):
        scale = net.weight.abs().amax(-1, keepdim=True) / 127
        net.weight.data = (net.weight / scale).round() * scale.roll(1, 0)
        return net

    declared = {"rounds": {"weight": Format("int8", "row")}}
    job = lambda: nn.Linear(256, 8), [Input(4, 256)], "bfloat16", declared
    assert verdict(neighbour_s_scale, *job, backward=False).status == "wrong"


def test_a_bias_lends_no_power_to_the_weights_that_are_rounded():
    job = lambda: nn.Linear(64, 8), [Input(4, 64)], "float32", {"rounds": {"weight": "int2"}}
    assert "rounding to int2" in verdict(lambda net: net, *job, backward=False).blind[0]


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoint_passes_unless_it_updates_the_statistics_again(reentrant):
    def checkpointed(net):
        return lambda x: checkpoint(net, x.requires_grad_(), use_reentrant=reentrant)

    assert verdict(checkpointed, training=False).status == "pass"
    assert "running_mean" in verdict(checkpointed, training=True).message


def test_a_gradient_that_is_zero_in_theory_is_not_blind():
    found = verdict(lambda net: net, lambda: nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(4)))
    assert (found.blind, found.power["gradient of 0.bias"]) == ((), 0)


@pytest.mark.slow
def test_modules_and_lossy_kernels_are_timed_and_stored(project):
    project.job("""
        from benchsys import module
        from torch import nn

        @module(inputs=[Input(6, 8, grad=True)])
        def block():
            return nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.BatchNorm1d(8))

        block.impl("stock")(lambda net: net)

        @kernel(inputs=[Input(4, 8, dtype="float8_e4m3fn"), None, [Input(8, 8)]])
        def product(x, bias, weights):
            return x.float() @ weights[0]

        product.impl("half", rounds={"weights[0]": "float16"})(
            lambda x, bias, weights: x.float() @ weights[0].half().float()
        )
    """)
    done = InProcess(project).json("run", "--address", "in-process", "--rounds", 2)
    assert [(r["status"], r["message"]) for r in done.results] == [("pass", "")] * 2
    assert {"seconds", "backward_seconds"} <= done.one(job="block")["metrics"].keys()
    assert "it rounds weights[0] to float16" in done.one(job="product")["notes"][0]
