"""Sixteen tiny cases whose oracles loop in Python over sequences, pages, heads and rows."""

import math

import torch
import torch.nn.functional as F

from benchsys import Input, kernel

DTYPES = ["float32", "bfloat16"]
PAGES, PAGE, HEADS, KV_HEADS, WIDTH, LATENT, ROWS = 24, 4, 8, 2, 16, 32, 48
LENGTHS, QUERIES = [5, 16, 11, 2], [3, 6, 4, 2]
SCALE, EPS = WIDTH**-0.5, 1e-6
TABLE = torch.randperm(PAGES, generator=torch.Generator().manual_seed(0))[:16].view(4, 4)
PAGING = [
    Input(4, 4, values=TABLE, dtype=torch.int32),
    Input(4, values=LENGTHS, dtype=torch.int32),
]
CACHES = [Input(PAGES, PAGE, KV_HEADS, WIDTH), Input(PAGES, PAGE, KV_HEADS, WIDTH), *PAGING]


def gathered(cache, pages, length):
    tokens = torch.zeros(length, *cache.shape[2:])
    for start in range(0, length, PAGE):
        count = min(PAGE, length - start)
        tokens[start : start + count] = cache[int(pages[start // PAGE]), :count].float()
    return tokens


def attention(q, keys, values, table, lengths, queries):
    """Each of a sequence's last `queries` tokens attends to the tokens up to itself."""
    seen = [
        n - count + i + 1 for n, count in zip(LENGTHS, queries, strict=True) for i in range(count)
    ]
    owner = torch.arange(len(queries)).repeat_interleave(torch.tensor(queries))
    k, v = (
        cache[table.long()][owner]
        .flatten(1, 2)
        .repeat_interleave(HEADS // cache.shape[2], 2)
        .float()
        for cache in (keys, values)
    )
    scores = torch.einsum("qhd,qthd->qht", q.float(), k) * SCALE
    hidden = torch.arange(k.shape[1]) >= torch.tensor(seen)[:, None, None]
    scores = scores.masked_fill(hidden, -math.inf)
    out = torch.einsum("qht,qthd->qhd", scores.softmax(-1), v)
    return out.to(q.dtype), scores.logsumexp(-1) / math.log(2)


@kernel(inputs=[Input(4, HEADS, WIDTH), *CACHES], dtypes=DTYPES, out_dtypes=[None, "float32"])
def decode(q, keys, values, table, lengths):
    out, lse = torch.zeros_like(q), torch.zeros(q.shape[:2])
    for b in range(len(q)):
        k, v = (gathered(cache, table[b], int(lengths[b])) for cache in (keys, values))
        for h in range(HEADS):
            group = h * KV_HEADS // HEADS
            scores = q[b, h].float() @ k[:, group].T * SCALE
            lse[b, h] = torch.logsumexp(scores, -1) / math.log(2)
            out[b, h] = torch.softmax(scores, -1) @ v[:, group]
    return out, lse


@kernel(
    inputs=[Input(sum(QUERIES), HEADS, WIDTH), *CACHES], dtypes=DTYPES, out_dtypes=[None, "float32"]
)
def prefill(q, keys, values, table, lengths):
    out, lse, row = torch.zeros_like(q), torch.zeros(q.shape[:2]), 0
    for b, count in enumerate(QUERIES):
        length = lengths[b].item()
        k, v = (gathered(cache, table[b], length) for cache in (keys, values))
        for seen in range(length - count + 1, length + 1):
            for h in range(HEADS):
                group = h * KV_HEADS // HEADS
                scores = q[row, h].float() @ k[:seen, group].T * SCALE
                lse[row, h] = torch.logsumexp(scores, -1) / math.log(2)
                out[row, h] = torch.softmax(scores, -1) @ v[:seen, group]
            row += 1
    return out, lse


@kernel(inputs=[Input(4, HEADS, WIDTH), *CACHES], dtypes=DTYPES)
def online_decode(q, keys, values, table, lengths):
    rows = []
    for b, length in enumerate(lengths.tolist()):
        for h in range(HEADS):
            group = h * KV_HEADS // HEADS
            top, total, out = torch.tensor(-math.inf), torch.zeros(()), torch.zeros(WIDTH)
            for start in range(0, length, PAGE):
                page, count = table[b, start // PAGE], min(PAGE, length - start)
                scores = keys[page, :count, group].float() @ q[b, h].float() * SCALE
                higher = torch.maximum(top, scores.max())
                weights, decay = (scores - higher).exp(), (top - higher).exp()
                total = total * decay + weights.sum()
                out = out * decay + weights @ values[page, :count, group].float()
                top = higher
            rows.append(out / total)
    return torch.stack(rows).view(q.shape)


@kernel(
    inputs=[Input(sum(QUERIES), HEADS, LATENT), Input(PAGES, PAGE, 1, LATENT), *PAGING],
    dtypes=DTYPES,
    out_dtypes=[None, "float32"],
)
def latent_prefill(q, cache, table, lengths):
    out, lse, row = torch.zeros_like(q), torch.zeros(q.shape[:2]), 0
    for b, count in enumerate(QUERIES):
        length = int(lengths[b])
        latent = gathered(cache, table[b], length)[:, 0]
        for i in range(count):
            scores = q[row].float() @ latent.T * SCALE
            scores.masked_fill_(torch.arange(length) > length - count + i, -math.inf)
            lse[row] = scores.logsumexp(-1) / math.log(2)
            out[row] = scores.softmax(-1) @ latent
            row += 1
    return out, lse


@kernel(inputs=[Input(ROWS, 64), Input(64)], dtypes=DTYPES)
def rms_norm(x, weight):
    out = torch.empty_like(x)
    for i in range(len(x)):
        row = x[i].float()
        out[i] = row * torch.rsqrt(row.pow(2).mean() + EPS) * weight.float()
    return out


@kernel(inputs=[Input(ROWS, 64), Input(ROWS, 64), Input(64)], dtypes=DTYPES)
def add_rms_norm(x, residual, weight):
    rows = [a.float() + b.float() for a, b in zip(x, residual, strict=True)]
    return torch.stack([row / (row.square().mean() + EPS).sqrt() * weight for row in rows])


@kernel(inputs=[Input(ROWS // 2, 64, grad=True), Input(64, grad=True)], dtypes=DTYPES)
def layer_norm(x, weight):
    return torch.stack([F.layer_norm(row, [64], weight) for row in x])


@kernel(inputs=[Input(6, HEADS, WIDTH), Input(HEADS, WIDTH)], dtypes=DTYPES)
def head_norm(x, weight):
    out = torch.zeros_like(x)
    for token in range(len(x)):
        for h in range(HEADS):
            out[token, h] = F.rms_norm(x[token, h], [WIDTH], weight[h], EPS)
    return out


def normed(x, weight):
    return (F.rms_norm(x.float(), x.shape[-1:], eps=EPS) * weight).to(weight.dtype)


decode.impl("batched")(lambda *inputs: attention(*inputs, [1] * 4))
prefill.impl("batched")(lambda *inputs: attention(*inputs, QUERIES))
online_decode.impl("batched")(lambda *inputs: attention(*inputs, [1] * 4)[0])
latent_prefill.impl("batched")(lambda q, kv, *paging: attention(q, kv, kv, *paging, QUERIES))
rms_norm.impl("batched")(normed)
add_rms_norm.impl("batched")(lambda x, residual, weight: normed(x.float() + residual, weight))
layer_norm.impl("batched")(lambda x, w: F.layer_norm(x.float(), [64], w.float()).to(x.dtype))
head_norm.impl("batched")(normed)
