"""The usual ways of optimizing a whole model."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from benchsys import Model

Network = Callable[..., Any]


def channels_last(network: nn.Module) -> Network:
    """The layout in which oneDNN convolves without reordering."""
    layout = torch.channels_last
    for weight in network.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.to(memory_format=layout)

    def run(images: Tensor) -> Any:
        return network(images.to(memory_format=layout))

    return run


def autocast(network: nn.Module, device: str) -> Network:
    def run(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast(device, torch.bfloat16):
            return network(*args, **kwargs)

    return run


def compile_whole(network: nn.Module) -> Network:
    return torch.compile(network)


def optimize(job: Model, images: bool) -> None:
    if images:
        job.impl("channels_last", expects="onednn")(channels_last)
    job.impl("bfloat16")(autocast)
    slow: dict[str, Any] = {"suites": ["nightly", "models"], "expects": "inductor"}
    job.impl("compile", **slow)(compile_whole)
    job.impl("cuda", device="cuda")(lambda network: network)
    job.impl("cuda_bfloat16", device="cuda")(autocast)
    job.impl("cuda_compile", device="cuda", requires="triton", **slow)(compile_whole)
