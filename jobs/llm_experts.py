"""A mixture of experts: the choice of each token's experts, and the experts themselves."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys import Input, kernel

from ._llm import (
    DTYPES,
    GRANITE,
    MIXTRAL,
    QWEN,
    Config,
    bfloat16_on_cuda,
    compiled_on_both,
    on_both,
    stock,
    suite,
)


@kernel(
    inputs=lambda model, tokens: [Input(tokens, model.experts, grad=True)],
    suites=suite(MIXTRAL, QWEN, tokens=256),
    dtypes=DTYPES,
)
def top_k_routing(logits: Tensor, *, model: Config) -> tuple[Tensor, Tensor]:
    shares, chosen = logits.float().softmax(-1).topk(model.top_k)
    return (shares / shares.sum(-1, keepdim=True)).to(logits.dtype), chosen


stock(top_k_routing, top_k_routing.oracle)


def distinct_experts(model: Config, tokens: int) -> Tensor:
    return torch.rand(tokens, model.experts).topk(model.top_k).indices


def activate(both: Tensor) -> Tensor:
    gate, up = both.chunk(2, -1)
    return F.silu(gate) * up


@kernel(
    inputs=lambda model, tokens: [
        Input(tokens, model.hidden, grad=True),
        Input(model.experts, 2 * model.intermediate, model.hidden, grad=True),
        Input(model.experts, model.hidden, model.intermediate, grad=True),
        Input(tokens, model.top_k, range=(0, 1), grad=True),
        Input(tokens, model.top_k, make=distinct_experts),
    ],
    suites=suite(GRANITE, tokens=8),
    dtypes=DTYPES,
)
def experts(x: Tensor, up: Tensor, down: Tensor, shares: Tensor, chosen: Tensor) -> Tensor:
    out = torch.zeros_like(x)
    for expert, (first, second) in enumerate(zip(up, down, strict=True)):
        token, rank = torch.where(chosen == expert)
        y = activate(x[token] @ first.T) @ second.T
        out = out.index_add(0, token, y * shares[token, rank, None])
    return out


def grouped_experts(x: Tensor, up: Tensor, down: Tensor, shares: Tensor, chosen: Tensor) -> Tensor:
    """Sorts the tokens by expert, so that each projection is one grouped product."""
    order = chosen.flatten().argsort()
    ends = (chosen.view(-1, 1) <= torch.arange(len(up), device=x.device)).sum(0, dtype=torch.int32)
    hidden = activate(torch._grouped_mm(x[order // chosen.shape[1]], up.mT, ends))
    y = torch._grouped_mm(hidden, down.mT, ends)[order.argsort()]
    return (y.view(*chosen.shape, x.shape[1]) * shares[..., None]).sum(1)


def in_bfloat16(dtype: torch.dtype) -> bool | str:
    return dtype is torch.bfloat16 or "torch compiles grouped products in bfloat16 only"


on_both(experts, "eager", experts.oracle)
on_both(experts, "fused", grouped_experts, contiguous=True, supports=bfloat16_on_cuda((8, 0)))
compiled_on_both(experts, grouped_experts, supports=in_bfloat16)
