"""The ways in which stock torch can run an operator, each as one line of a job."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchsys import Kernel

Function = Callable[..., Any]
DTYPES = ("float32", "bfloat16", "float16")


def native(job: Kernel, function: Function, **options: Any) -> None:
    """ATen's own kernel."""
    job.impl("native", setup=_without_libraries, **options)(function)


def _without_libraries(*tensors: Tensor) -> None:
    """Every implementation has a process to itself, so these switches reach no other."""
    torch.backends.mkldnn.set_flags(False)
    torch.backends.nnpack.set_flags(False)


def onednn(job: Kernel, function: Function, **options: Any) -> None:
    """The first input in oneDNN's opaque layout, which makes torch call oneDNN."""
    options = {"setup": first_to_onednn, "supports": onednn_takes, **options}
    job.impl("onednn", expects="onednn", **options)(function)


def first_to_onednn(x: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
    """Beside such an input, torch reads a bias as if it were contiguous (docs/defects.md)."""
    return x.to_mkldnn(), *(other.contiguous() for other in others)


def onednn_takes(dtype: torch.dtype) -> bool | str:
    if not torch.backends.mkldnn.is_available():
        return "this torch has no oneDNN"
    if dtype is torch.float16:
        return "oneDNN tensors cannot hold float16"
    if dtype is torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return "oneDNN has no bfloat16 on this processor"
    return True


def channels_last(job: Kernel, function: Function, **options: Any) -> None:
    options.setdefault("setup", _to_channels_last)
    job.impl("channels_last", **options)(function)


def _to_channels_last(*tensors: Tensor) -> list[Tensor]:
    """`contiguous` would keep the strides of a tensor that has a dimension of size 1."""
    layout = torch.channels_last
    return [x.clone(memory_format=layout) if x.dim() == 4 else x.contiguous() for x in tensors]


def compiled(job: Kernel, function: Function, device: str = "cpu", **options: Any) -> None:
    """Inductor. It takes up to a minute for each shape, so only the nightly suite has it."""
    lazily = functools.cache(lambda: torch.compile(function, dynamic=False))

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        return lazily()(*args, **kwargs)

    def supports(dtype: torch.dtype) -> bool | str:
        return (
            device == "cuda" or dtype is torch.float32 or "compiled in float32 only, to save time"
        )

    name = "compile" if device == "cpu" else "cuda_compile"
    options = {"suites": "nightly", "contiguous": True, "supports": supports, **options}
    job.impl(name, device=device, expects="inductor", **options)(run)


def cuda(job: Kernel, function: Function, **options: Any) -> None:
    """The oracle stays on the CPU, or it would share the defects of torch's CUDA operators."""
    job.cpu_oracle = True
    job.impl("cuda", device="cuda", **options)(function)
    compiled(job, function, "cuda", requires="triton", **options)
