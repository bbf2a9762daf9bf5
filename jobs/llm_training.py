"""A language model's loss, and its optimizer's step."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys import Input, kernel

from . import _defects as defects
from ._llm import DTYPES, LLAMA, SMALL, SUITE, Config, compiled_on_both, on_both, stock, suite

IGNORED = -100
LR, BETA1, BETA2, DECAY, EPS, STEP = 3e-4, 0.9, 0.95, 0.1, 1e-8, 10


def some_ignored(model: Config, tokens: int) -> Tensor:
    """A third are ignored, and never all, since their mean would be NaN."""
    labels = torch.randint(model.vocabulary, (tokens,))
    return labels.masked_fill(torch.randperm(tokens) < tokens // 3, IGNORED)


@kernel(
    inputs=lambda model, tokens: [
        Input(tokens, model.vocabulary, grad=True),
        Input(tokens, make=some_ignored),
    ],
    suites=suite(LLAMA, tokens=6),
    dtypes=DTYPES,
    out_dtypes="float32",
)
def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    chosen = logits.float().log_softmax(-1).gather(1, labels.clamp_min(0)[:, None])[:, 0]
    return -chosen.masked_fill(labels == IGNORED, 0).sum() / (labels != IGNORED).sum()


stock(cross_entropy, cross_entropy.oracle, lambda logits, y: F.cross_entropy(logits.float(), y))


def optimizer_state(model: Config) -> list[Input]:
    """For the weight that projects the keys."""
    shape = model.kv_heads * model.head_dim, model.hidden
    return [*[Input(*shape)] * 3, Input(*shape, positive=True)]


@kernel(inputs=optimizer_state, suites={SUITE: {"model": [SMALL, LLAMA]}}, dtypes=DTYPES)
def adamw(weight: Tensor, grad: Tensor, mean: Tensor, square: Tensor) -> None:
    mean.copy_(BETA1 * mean.float() + (1 - BETA1) * grad.float())
    square.copy_(BETA2 * square.float() + (1 - BETA2) * grad.float().square())
    size = (square / (1 - BETA2**STEP)).sqrt() + EPS
    weight.copy_(weight * (1 - LR * DECAY) - LR / (1 - BETA1**STEP) * mean / size)


def eager_adamw(weight: Tensor, grad: Tensor, mean: Tensor, square: Tensor) -> None:
    """The operators of `torch.optim.AdamW` with `foreach=False`."""
    weight.mul_(1 - LR * DECAY)
    mean.lerp_(grad, 1 - BETA1)
    square.mul_(BETA2).addcmul_(grad, grad, value=1 - BETA2)
    size = (square.sqrt() / (1 - BETA2**STEP) ** 0.5).add_(EPS)
    weight.addcdiv_(mean, size, value=-LR / (1 - BETA1**STEP))


def fused_adamw(weight: Tensor, grad: Tensor, mean: Tensor, square: Tensor) -> None:
    step = weight.new_full((), STEP, dtype=torch.float32)
    torch._fused_adamw_(
        *([weight], [grad], [mean], [square], [], [step]),
        lr=LR,
        beta1=BETA1,
        beta2=BETA2,
        weight_decay=DECAY,
        eps=EPS,
        amsgrad=False,
        maximize=False,
    )


on_both(adamw, "eager", eager_adamw)
on_both(adamw, "fused", fused_adamw, contiguous=True)
adamw.impl("fused_strided", known=defects.ADAMW_FUSED)(fused_adamw)
compiled_on_both(adamw, eager_adamw)
