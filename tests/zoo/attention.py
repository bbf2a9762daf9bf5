"""Softmax, attention and rotary embedding."""

import math

import torch

from benchsys import Input, kernel


@kernel(inputs=[Input(6, 300)])
def softmax(x):
    return x.softmax(-1)


@softmax.impl("right_online")
def _(x):
    top, total = torch.full_like(x[:, :1], torch.finfo(x.dtype).min), 0.0
    for block in x.split(128, -1):
        new_top = torch.maximum(top, block.amax(-1, keepdim=True))
        total = total * (top - new_top).exp() + (block - new_top).exp().sum(-1, keepdim=True)
        top = new_top
    return (x - top).exp() / total


@softmax.impl("right_base_two")
def _(x):
    e = torch.exp2((x - x.amax(-1, keepdim=True)) * math.log2(math.e))
    return e * e.sum(-1, keepdim=True).reciprocal()


@softmax.impl("wrong_maximum_starts_at_zero")
def _(x):
    # The running maximum starts at 0, so a row of very negative scores gives 0 / 0.
    e = (x - x.amax(-1, keepdim=True).clamp(min=0)).exp()
    return e / e.sum(-1, keepdim=True)


@softmax.impl("wrong_maximum_of_the_tensor")
def _(x):
    # Subtracts one maximum from all rows, so rows far below it underflow.
    e = (x - x.max()).exp()
    return e / e.sum(-1, keepdim=True)


def scores(q, k):
    return q @ k.mT / math.sqrt(q.shape[-1])


def future(q, k, ahead=1):
    return torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool, device=q.device).triu(ahead)


@kernel(inputs=[Input(2, 40, 16)] * 3, dtypes=["bfloat16"])
def causal_attention(q, k, v):
    return scores(q, k).masked_fill(future(q, k), -math.inf).softmax(-1) @ v


def blocked_attention(q, k, v, *, fill=-math.inf, ahead=1, rescale=True):
    hidden = future(q, k, ahead)
    top, total, out = torch.full_like(q[..., :1], -math.inf, dtype=torch.float32), 0.0, 0.0
    for start in range(0, k.shape[-2], 16):
        keys = slice(start, start + 16)
        s = scores(q.float(), k[:, keys].float()).masked_fill(hidden[:, keys], fill)
        new_top = torch.maximum(top, s.amax(-1, keepdim=True))
        p, decay = (s - new_top).exp(), (top - new_top).exp()
        total = total * decay + p.sum(-1, keepdim=True)
        out = (out * decay if rescale else out) + p.to(v.dtype).float() @ v[:, keys].float()
        top = new_top
    return (out / total).to(q.dtype)


causal_attention.impl("right_blocked")(lambda q, k, v: blocked_attention(q, k, v))


@causal_attention.impl("wrong_output_not_rescaled")
def _(q, k, v):
    # A new maximum rescales the denominator but not the output so far.
    return blocked_attention(q, k, v, rescale=False)


@causal_attention.impl("wrong_sees_the_next_token")
def _(q, k, v):
    # The causal mask starts one key late.
    return blocked_attention(q, k, v, ahead=2)


@causal_attention.impl("wrong_finite_mask")
def _(q, k, v):
    # Masked scores are -10,000, which wins when the visible ones are lower still.
    return blocked_attention(q, k, v, fill=-1e4)


@kernel(inputs=[Input(2, 24, 16, grad=True)] * 3)
def attention(q, k, v):
    return scores(q, k).softmax(-1) @ v


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v):
        ctx.save_for_backward(q, k, v)
        return scores(q, k).softmax(-1) @ v

    @staticmethod
    def backward(ctx, dout):
        q, k, v = ctx.saved_tensors
        p = scores(q, k).softmax(-1)
        delta = (dout * (p @ v)).sum(-1, keepdim=True)
        ds = p * (dout @ v.mT - delta) / math.sqrt(q.shape[-1])
        return ds @ k, ds.mT @ q, p.mT @ dout


class AttentionWithUnscaledKeys(Attention):
    @staticmethod
    def backward(ctx, dout):
        dq, dk, dv = Attention.backward(ctx, dout)
        return dq, dk * math.sqrt(dk.shape[-1]), dv


attention.impl("right_recomputed_backward")(lambda q, k, v: Attention.apply(q, k, v))


@attention.impl("wrong_key_gradient_unscaled")
def _(q, k, v):
    # The keys' gradient lacks the factor 1 / sqrt(d).
    return AttentionWithUnscaledKeys.apply(q, k, v)


@kernel(inputs=[Input(4, 1, 16), Input(2, 150, 16), Input(2, 150, 16)], dtypes=["float16"])
def grouped_decoding(q, k, v):
    return scores(q, k.repeat_interleave(2, 0)).softmax(-1) @ v.repeat_interleave(2, 0)


def split_decoding(q, k, v):
    parts = [scores(q.float(), keys.float()) for keys in k.split(64, 1)]
    top = torch.stack([s.amax(-1, keepdim=True) for s in parts]).amax(0)
    weights = [(s - top).exp() for s in parts]
    out = sum(p @ values.float() for p, values in zip(weights, v.split(64, 1), strict=True))
    return (out / sum(p.sum(-1, keepdim=True) for p in weights)).to(q.dtype)


@grouped_decoding.impl("right_split_keys")
def _(q, k, v):
    return split_decoding(q.reshape(2, 2, -1), k, v).reshape(q.shape)


@grouped_decoding.impl("wrong_heads_paired_by_remainder")
def _(q, k, v):
    # Query head h reads key head h % 2 and not h // 2.
    return split_decoding(q, k.repeat(2, 1, 1), v.repeat(2, 1, 1))


def angles(x, dtype):
    length, half = x.shape[-2], x.shape[-1] // 2
    frequencies = 10_000 ** -(torch.arange(half, dtype=dtype, device=x.device) / half)
    return torch.arange(length, dtype=dtype, device=x.device)[:, None] * frequencies


def rotated(x, angle):
    (a, b), cos, sin = x.chunk(2, -1), angle.cos().to(x.dtype), angle.sin().to(x.dtype)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


@kernel(inputs=[Input(2, 300, 16, grad=True)], dtypes=["bfloat16"])
def rotary(x):
    return rotated(x, angles(x, torch.float64))


@rotary.impl("right_complex")
def _(x):
    angle = angles(x, torch.float32)
    z = torch.complex(*x.float().chunk(2, -1)) * torch.polar(torch.ones_like(angle), angle)
    return torch.cat([z.real, z.imag], -1).to(x.dtype)


@rotary.impl("right_tables_in_half")
def _(x):
    return rotated(x, angles(x, torch.float32))


@rotary.impl("wrong_angles_in_half")
def _(x):
    # Positions and angles are bfloat16, which is off by up to a radian at position 257.
    return rotated(x.float(), angles(x, x.dtype).float()).to(x.dtype)


class RotaryWithForwardRotation(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return rotated(x.float(), angles(x, torch.float32)).to(x.dtype)

    @staticmethod
    def backward(ctx, dy):
        return rotated(dy.float(), angles(dy, torch.float32)).to(dy.dtype)


@rotary.impl("wrong_backward_rotates_forward")
def _(x):
    # The backward pass does not negate the sine.
    return RotaryWithForwardRotation.apply(x)
