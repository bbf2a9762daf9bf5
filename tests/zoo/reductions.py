"""Sums, scans, pooling and scattering."""

import math

import torch
import torch.nn.functional as F

from benchsys import Input, kernel


@kernel(inputs=[Input(6, 1000)])
def row_sum(x):
    return x.sum(-1)


@row_sum.impl("right_sequential")
def _(x):
    return torch.from_numpy(x.numpy().cumsum(-1, dtype="float32")[:, -1].copy())


@row_sum.impl("right_tree")
def _(x):
    while x.shape[-1] > 1:
        x = F.pad(x, (0, x.shape[-1] % 2))
        x = x[:, ::2] + x[:, 1::2]
    return x[:, 0]


@row_sum.impl("wrong_tree_drops_odd_elements")
def _(x):
    # A level of odd length loses its last element.
    while half := x.shape[-1] // 2:
        x = x[:, :half] + x[:, half : 2 * half]
    return x[:, 0]


@kernel(inputs=[Input(4, 3000)], dtypes=["float16"])
def row_mean(x):
    return x.mean(-1)


@row_mean.impl("right_two_stages")
def _(x):
    return (sum(block.float().sum(-1) for block in x.split(512, -1)) / x.shape[-1]).to(x.dtype)


@row_mean.impl("wrong_sum_stored_in_half")
def _(x):
    # The sum overflows float16 before the division, though the mean fits.
    return x.sum(-1) / x.shape[-1]


@kernel(inputs=[Input(4, 70, range=(0, 1)), Input(4, 70)])
def linear_recurrence(decay, x):
    states = [x[:, 0]]
    for t in range(1, x.shape[1]):
        states.append(decay[:, t] * states[-1] + x[:, t])
    return torch.stack(states, 1)


def doubling_scan(decay, x, levels):
    for step in (2**level for level in range(levels)):
        x = x + decay * F.pad(x, (step, -step))
        decay = decay * F.pad(decay, (step, -step), value=1)
    return x


@linear_recurrence.impl("right_doubling")
def _(decay, x):
    return doubling_scan(decay, x, math.ceil(math.log2(x.shape[1])))


@linear_recurrence.impl("wrong_one_level_short")
def _(decay, x):
    # Rounds the number of levels down, so inputs over 63 steps back are lost when decay is slow.
    return doubling_scan(decay, x, int(math.log2(x.shape[1])))


@kernel(inputs=[Input(4, 200)], dtypes=["bfloat16"])
def cumsum(x):
    return x.cumsum(-1)


@cumsum.impl("right_blocks_with_carry")
def _(x):
    parts, carry = [], 0.0
    for block in x.float().split(64, -1):
        parts.append(block.cumsum(-1) + carry)
        carry = parts[-1][:, -1:]
    return torch.cat(parts, -1).to(x.dtype)


@cumsum.impl("wrong_carry_of_one_block")
def _(x):
    # The carry is the previous block's sum and not that of all before.
    parts, carry = [], 0.0
    for block in x.float().split(64, -1):
        parts.append(block.cumsum(-1) + carry)
        carry = block.sum(-1, keepdim=True)
    return torch.cat(parts, -1).to(x.dtype)


def windows(x, fill):
    return F.pad(x, (1, 1, 1, 1), value=fill).unfold(2, 3, 2).unfold(3, 3, 2).flatten(-2)


@kernel(inputs=[Input(2, 3, 11, 11)], dtypes=["float16"])
def max_pool(x):
    return F.max_pool2d(x, 3, 2, 1)


max_pool.impl("right_windows")(lambda x: windows(x, -math.inf).amax(-1))


@max_pool.impl("wrong_pads_with_zero")
def _(x):
    # The padding wins at the border where all pixels are negative.
    return windows(x, 0).amax(-1)


@kernel(inputs=[Input(2, 3, 11, 11, grad=True)])
def average_pool(x):
    return F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)


@average_pool.impl("right_counted_windows")
def _(x):
    return windows(x, 0).sum(-1) / windows(torch.ones_like(x), 0).sum(-1)


@average_pool.impl("wrong_counts_the_padding")
def _(x):
    # Divides by 9 at the border too.
    return windows(x, 0).mean(-1)


@kernel(inputs=[Input(30, 16, grad=True), Input(48, indices=30)], dtypes=["bfloat16"])
def embedding(table, tokens):
    return table[tokens]


class Embedding(torch.autograd.Function):
    @staticmethod
    def forward(ctx, table, tokens):
        ctx.save_for_backward(tokens)
        ctx.shape = table.shape
        return table.index_select(0, tokens)

    @staticmethod
    def backward(ctx, dy):
        total = dy.new_zeros(ctx.shape, dtype=torch.float32)
        return total.index_add_(0, *ctx.saved_tensors, dy.float()).to(dy.dtype), None


class EmbeddingWithPlainStores(Embedding):
    @staticmethod
    def backward(ctx, dy):
        return dy.new_zeros(ctx.shape).index_copy_(0, *ctx.saved_tensors, dy), None


embedding.impl("right_scatter_add")(lambda table, tokens: Embedding.apply(table, tokens))


@embedding.impl("wrong_repeated_tokens_overwrite")
def _(table, tokens):
    # The backward pass stores where it must add, so a repeated token keeps one gradient.
    return EmbeddingWithPlainStores.apply(table, tokens)


@kernel(inputs=[Input(24, 8), Input(24, indices=20)])
def segment_mean(x, segments):
    members = (segments == torch.arange(20, device=x.device)[:, None]).to(x.dtype)
    return members @ x / members.sum(1, keepdim=True).clamp(min=1)


@segment_mean.impl("right_scatter_reduce")
def _(x, segments):
    index = segments[:, None].expand_as(x)
    return x.new_zeros(20, x.shape[1]).scatter_reduce(0, index, x, "mean", include_self=False)


@segment_mean.impl("wrong_empty_segments")
def _(x, segments):
    # An empty segment gives 0 / 0 and not 0.
    total = x.new_zeros(20, x.shape[1]).index_add(0, segments, x)
    return total / segments.bincount(minlength=20)[:, None]
