"""Attention in which groups of query heads share a head of keys and values."""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys import Input, Kernel, kernel

from . import _defects as defects
from ._backends import Function
from ._llm import DTYPES, GEMMA, LLAMA, Config, compiled_on_both, on_both, stock, suite

PAGE, PAGES = 16, 8  # the tokens in a page, and the most pages that a sequence has
fused_attend = functools.partial(F.scaled_dot_product_attention, enable_gqa=True)


def attend(q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None = None) -> Tensor:
    """The last axes are heads, tokens and width."""
    k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q.float() @ k.float().mT / math.sqrt(q.shape[-1])
    if visible is not None:
        scores = scores.masked_fill(~visible, -math.inf)
    return scores.softmax(-1).to(v.dtype) @ v


def band(q: Tensor, window: int) -> Tensor:
    """Each token sees itself and those before it, up to `window` in all."""
    return q.new_ones(q.shape[-2], q.shape[-2], dtype=torch.bool).tril().triu(1 - window)


def with_flash(job: Kernel, fused: Function) -> None:
    on_both(job, "eager", job.oracle)
    on_both(job, "fused", fused, known=defects.ATTENTION_NATIVE)
    compiled_on_both(job, job.oracle)


def qkv(model: Config, tokens: int) -> list[Input]:
    counts = model.heads, model.kv_heads, model.kv_heads
    return [Input(1, heads, tokens, model.head_dim, grad=True) for heads in counts]


@kernel(inputs=qkv, suites=suite(LLAMA, tokens=64), dtypes=DTYPES)
def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return attend(q, k, v, band(q, q.shape[-2]))


with_flash(causal_attention, lambda q, k, v: fused_attend(q, k, v, is_causal=True))


@kernel(inputs=qkv, suites=suite(GEMMA, tokens=544), dtypes=DTYPES)
def window_attention(q: Tensor, k: Tensor, v: Tensor, *, model: Config) -> Tensor:
    return attend(q, k, v, band(q, model.window))


def fused_window(q: Tensor, k: Tensor, v: Tensor, *, model: Config) -> Tensor:
    return fused_attend(q, k, v, band(q, model.window))


with_flash(window_attention, fused_window)


def page_table(lengths: Tensor) -> Tensor:
    """No two sequences share a page, and -1 stands for the pages that one does not have yet."""
    pages = torch.randperm(len(lengths) * PAGES).view(-1, PAGES)
    return pages.masked_fill(torch.arange(PAGES) * PAGE >= lengths[:, None], -1)


@kernel(
    inputs=lambda model, tokens: [
        Input(tokens, model.heads, model.head_dim),
        Input(tokens, 2, model.kv_heads, model.head_dim),
        Input(tokens * PAGES, PAGE, 2, model.kv_heads, model.head_dim),
        Input(tokens, make=lambda shape: torch.randint(1, PAGES * PAGE + 1, shape)),
        Input(tokens, PAGES, make=page_table),
    ],
    suites=suite(LLAMA, tokens=4, small=3),
    dtypes=DTYPES,
)
def paged_decode(q: Tensor, kv: Tensor, cache: Tensor, lengths: Tensor, table: Tensor) -> Tensor:
    """One new token for each sequence. Its length counts that token, which joins the cache."""
    rows = []
    for i, length in enumerate(lengths.tolist()):
        pages = table[i, : math.ceil(length / PAGE)]
        cache[pages[-1], (length - 1) % PAGE] = kv[i]
        k, v = cache[pages].flatten(0, 1)[:length].movedim(0, 2)
        rows.append(attend(q[i, :, None], k, v)[:, 0])
    return torch.stack(rows)


def gathering(attention: Function) -> Function:
    """Torch has no paged operator, so this copies the pages into a padded batch."""

    def decode(q: Tensor, kv: Tensor, cache: Tensor, lengths: Tensor, table: Tensor) -> Tensor:
        last = lengths[:, None] - 1
        cache[table.gather(1, last // PAGE), last % PAGE] = kv[:, None]
        k, v = cache[table].flatten(1, 2).permute(2, 0, 3, 1, 4)
        visible = torch.arange(PAGES * PAGE, device=q.device) <= last
        out: Tensor = attention(q[:, :, None], k, v, visible[:, None, None])
        return out[:, :, 0]

    return decode


stock(paged_decode, gathering(attend), gathering(fused_attend))
