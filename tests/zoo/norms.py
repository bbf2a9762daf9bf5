"""RMS, layer, group and batch normalisation."""

import torch
import torch.nn.functional as F

from benchsys import Input, kernel

EPS = 1e-5


@kernel(inputs=[Input(8, 384), Input(384)], dtypes=["float16"])
def rms_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPS) * weight


@rms_norm.impl("right_rounds_before_the_weight")
def _(x, weight):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS)).to(x.dtype) * weight


@rms_norm.impl("wrong_squares_in_half")
def _(x, weight):
    # Squares before widening, which overflows float16 from 256 up.
    scale = torch.rsqrt(x.square().float().mean(-1, keepdim=True) + EPS)
    return (x.float() * scale * weight).to(x.dtype)


@rms_norm.impl("wrong_eps_outside_the_root")
def _(x, weight):
    # Adds epsilon to the root and not to the mean square.
    wide = x.float()
    return (wide / (wide.square().mean(-1, keepdim=True).sqrt() + EPS) * weight).to(x.dtype)


@kernel(inputs=[Input(12, 200, grad=True), Input(200, grad=True), Input(200, grad=True)])
def layer_norm(x, weight, bias):
    return F.layer_norm(x, x.shape[-1:], weight, bias, EPS)


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias):
        centred = x - x.mean(-1, keepdim=True)
        rstd = torch.rsqrt(centred.square().mean(-1, keepdim=True) + EPS)
        normed = centred * rstd
        ctx.save_for_backward(normed, rstd, weight)
        return normed * weight + bias

    @staticmethod
    def backward(ctx, dy):
        normed, rstd, weight = ctx.saved_tensors
        g = dy * weight
        dx = g - g.mean(-1, keepdim=True) - normed * (g * normed).mean(-1, keepdim=True)
        return dx * rstd, (dy * normed).sum(0), dy.sum(0)


class LayerNormWithConstantMean(LayerNorm):
    @staticmethod
    def backward(ctx, dy):
        normed, rstd, weight = ctx.saved_tensors
        g = dy * weight
        dx = g - normed * (g * normed).mean(-1, keepdim=True)
        return dx * rstd, (dy * normed).sum(0), dy.sum(0)


layer_norm.impl("right_fused_backward")(lambda x, weight, bias: LayerNorm.apply(x, weight, bias))


@layer_norm.impl("wrong_backward_without_the_mean")
def _(x, weight, bias):
    # The input's gradient lacks the term that flows through the mean.
    return LayerNormWithConstantMean.apply(x, weight, bias)


@kernel(inputs=[Input(2, 8, 15, 15)])
def group_norm(x):
    return F.group_norm(x, 2, eps=EPS)


@group_norm.impl("right_merged_moments")
def _(x):
    groups = x.reshape(len(x), 2, -1)
    count, mean, m2 = 0, 0.0, 0.0
    for block in groups.split(256, -1):
        size, block_mean = block.shape[-1], block.mean(-1, keepdim=True)
        delta, total = block_mean - mean, count + size
        m2 = m2 + (block - block_mean).square().sum(-1, keepdim=True)
        m2 = m2 + delta.square() * (count * size / total)
        count, mean = total, mean + delta * (size / total)
    return ((groups - mean) * torch.rsqrt(m2 / count + EPS)).reshape(x.shape)


@group_norm.impl("wrong_one_pass_variance")
def _(x):
    # E[x^2] - E[x]^2 cancels when the mean is much larger than the spread.
    groups = x.reshape(len(x), 2, -1)
    mean = groups.mean(-1, keepdim=True)
    variance = groups.square().mean(-1, keepdim=True) - mean.square()
    return ((groups - mean) * torch.rsqrt(variance + EPS)).reshape(x.shape)


@group_norm.impl("wrong_unbiased_variance")
def _(x):
    # Divides by n - 1.
    groups = x.reshape(len(x), 2, -1)
    variance, mean = torch.var_mean(groups, -1, keepdim=True)
    return ((groups - mean) * torch.rsqrt(variance + EPS)).reshape(x.shape)


@kernel(inputs=[Input(4, 6, 7, 7), Input(6), Input(6, positive=True)], dtypes=["bfloat16"])
def frozen_batch_norm(x, mean, variance):
    return (x - mean[:, None, None]) / (variance[:, None, None] + EPS).sqrt()


@frozen_batch_norm.impl("right_channels_last")
def _(x, mean, variance):
    pixels = x.permute(0, 2, 3, 1).float()
    normed = (pixels - mean.float()) * torch.rsqrt(variance.float() + EPS)
    return normed.to(x.dtype).permute(0, 3, 1, 2)


@frozen_batch_norm.impl("wrong_no_eps")
def _(x, mean, variance):
    # Leaves epsilon out, which matters for a channel of small variance.
    pixels = x.permute(0, 2, 3, 1).float()
    normed = (pixels - mean.float()) * torch.rsqrt(variance.float())
    return normed.to(x.dtype).permute(0, 3, 1, 2)
