"""What the jobs of the suite `llm` share: the models' sizes, and torch's ways to run a job.

None of these jobs has a sampler, since the nightly suite draws from every sampler.
"""

from dataclasses import dataclass
from typing import Any

import torch

from benchsys import Kernel

from ._backends import Function, compiled

SUITE = "llm"
DTYPES = ("float32", "bfloat16")


@dataclass(frozen=True, repr=False)
class Config:
    """The sizes in a model's config.json. Cases show it by its name."""

    name: str
    hidden: int
    intermediate: int  # of one expert, if it has experts
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    window: int = 0
    experts: int = 0
    top_k: int = 0

    def __repr__(self) -> str:
        return self.name


SMALL = Config("small", 128, 88, 6, 2, 16, 203, window=7, experts=4, top_k=2)
LLAMA = Config("llama3_8b", 4096, 14336, 32, 8, 128, 128_256)
GEMMA = Config("gemma3_1b", 1152, 6912, 4, 1, 256, 262_144, window=512)
MIXTRAL = Config("mixtral_8x7b", 4096, 14336, 32, 8, 128, 32_000, experts=8, top_k=2)
QWEN = Config("qwen3_30b_a3b", 2048, 768, 32, 4, 128, 151_936, experts=128, top_k=8)
# An eighth of Granite 3.0 1B-A400M's 32 experts: a check of them all would need over 4 GB.
GRANITE = Config("granite3_1b_shard", 1024, 512, 16, 8, 64, 49_155, experts=4, top_k=2)


def suite(*real: Config, tokens: int, small: int = 19) -> dict[str, list[dict[str, Any]]]:
    """These real models with `tokens` tokens, and the small one with `small`."""
    points = [{"model": model, "tokens": tokens} for model in real]
    return {SUITE: [{"model": SMALL, "tokens": small}, *points]}


def bfloat16_on_cuda(capability: tuple[int, int]) -> Function:
    """For an operator whose CUDA form takes only bfloat16, and needs such a card or a later one."""

    def supports(device: str, dtype: torch.dtype) -> bool | str:
        if device != "cuda":
            return True
        if dtype is not torch.bfloat16:
            return "on CUDA, torch has this operator in bfloat16 only"
        too_old = torch.cuda.is_available() and torch.cuda.get_device_capability() < capability
        return not too_old or "needs compute capability {}.{}".format(*capability)

    return supports


def on_both(job: Kernel, name: str, function: Function, **options: Any) -> None:
    """The oracle stays on the CPU, or it would share the defects of torch's CUDA operators."""
    job.cpu_oracle = True
    job.impl(name, **options)(function)
    job.impl(f"cuda_{name}", device="cuda", **options)(function)


def compiled_on_both(job: Kernel, function: Function, **options: Any) -> None:
    compiled(job, function, suites=SUITE, **options)
    compiled(job, function, "cuda", suites=SUITE, requires="triton", **options)


def stock(job: Kernel, eager: Function, fused: Function | None = None, **options: Any) -> None:
    """Operator by operator, by torch's fused operator, and the first of these compiled."""
    on_both(job, "eager", eager, **options)
    if fused:
        on_both(job, "fused", fused, **options)
    compiled_on_both(job, eager, **options)
