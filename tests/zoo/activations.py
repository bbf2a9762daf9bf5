"""Activations and losses."""

import math

import torch
import torch.nn.functional as F

from benchsys import Input, kernel


@kernel(inputs=[Input(16, 130)])
def gelu(x):
    return F.gelu(x)


gelu.impl("right_erfc")(lambda x: 0.5 * x * torch.erfc(-x / math.sqrt(2)))


@gelu.impl("wrong_tanh_form")
def _(x):
    # The tanh approximation is off by up to 5e-4, where float32 resolves 2e-7.
    return F.gelu(x, approximate="tanh")


@kernel(inputs=[Input(16, 130)])
def soft_cap(x):
    return 30 * torch.tanh(x / 30)


@soft_cap.impl("right_expm1")
def _(x):
    e = torch.expm1(-x.abs() / 15)
    return 30 * x.sign() * -e / (e + 2)


@soft_cap.impl("wrong_ratio_of_exponentials")
def _(x):
    # (e - 1) / (e + 1) is inf / inf for large x, and cancels for small x.
    e = (x / 15).exp()
    return 30 * (e - 1) / (e + 1)


@kernel(inputs=[Input(8, 96, grad=True)] * 2, dtypes=["bfloat16"])
def swiglu(gate, up):
    return F.silu(gate) * up


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx, gate, up):
        ctx.save_for_backward(gate, up)
        return F.silu(gate.float()).to(up.dtype) * up

    @staticmethod
    def backward(ctx, dy):
        gate, up = (x.float() for x in ctx.saved_tensors)
        s = gate.sigmoid()
        return (dy * up * s * (1 + gate * (1 - s))).to(dy.dtype), (dy * (gate * s)).to(dy.dtype)


class SwiGLUWithoutTheProductRule(SwiGLU):
    @staticmethod
    def backward(ctx, dy):
        gate, up = (x.float() for x in ctx.saved_tensors)
        s = gate.sigmoid()
        return (dy * up * s).to(dy.dtype), (dy * (gate * s)).to(dy.dtype)


swiglu.impl("right_fused_backward")(lambda gate, up: SwiGLU.apply(gate, up))


@swiglu.impl("wrong_sigmoid_held_constant")
def _(gate, up):
    # The gate's gradient lacks the sigmoid's own derivative.
    return SwiGLUWithoutTheProductRule.apply(gate, up)


@kernel(inputs=[Input(12, 500, grad=True), Input(12, indices=500)])
def cross_entropy(logits, labels):
    return F.cross_entropy(logits, labels)


class CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logits, labels):
        shifted = logits - logits.amax(-1, keepdim=True)
        total = sum(block.exp().sum(-1, keepdim=True) for block in shifted.split(128, -1))
        ctx.save_for_backward(shifted, total, labels)
        return (total.log() - shifted.gather(1, labels[:, None])).mean()

    @staticmethod
    def backward(ctx, dloss):
        shifted, total, labels = ctx.saved_tensors
        target = F.one_hot(labels, shifted.shape[1])
        return (shifted.exp() / total - target) * (dloss / len(labels)), None


class CrossEntropyAsTheLastLayer(CrossEntropy):
    @staticmethod
    def backward(ctx, dloss):
        return CrossEntropy.backward(ctx, torch.ones_like(dloss))


cross_entropy.impl("right_chunked")(lambda logits, labels: CrossEntropy.apply(logits, labels))


@cross_entropy.impl("wrong_ignores_the_incoming_gradient")
def _(logits, labels):
    # Takes the loss's gradient to be 1, which breaks loss scaling.
    return CrossEntropyAsTheLastLayer.apply(logits, labels)


@cross_entropy.impl("wrong_clamped_probability")
def _(logits, labels):
    # Clamping the probability caps a sample's loss at 27.6 and zeroes its gradient.
    return F.nll_loss(logits.softmax(-1).clamp(min=1e-12).log(), labels)


@kernel(inputs=[Input(16, 40), Input(16, 40, range=(0, 1))], dtypes=["float16"])
def binary_cross_entropy(logits, target):
    return F.binary_cross_entropy_with_logits(logits, target, reduction="none")


@binary_cross_entropy.impl("right_log1p")
def _(logits, target):
    x = logits.float()
    return (x.clamp(min=0) - x * target + (-x.abs()).exp().log1p()).to(logits.dtype)


@binary_cross_entropy.impl("wrong_log_of_sigmoid")
def _(logits, target):
    # The sigmoid rounds to 1 from 17 up, and log(1 - p) is then infinite.
    p, y = logits.float().sigmoid(), target.float()
    return -(y * p.log() + (1 - y) * (1 - p).log()).to(logits.dtype)
