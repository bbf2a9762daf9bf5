"""Names for the kernels that a call launched on one of NVIDIA's cards."""

import contextlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from benchsys.measure.profile import Span

_TORCH = re.compile(r"\b(at|at_cuda_detail|c10)::")
_CUBLAS = re.compile(r"cublas|^nvjet_|^(maxwell|volta|turing|ampere|sm\d+_xmma)_\w*gemm")
_PRODUCTS = re.compile(r"aten::(_int_mm|_addmm_activation|(add)?(b?mm|mv)|baddbmm|v?dot)_?$")
_LAUNCH = re.compile(r"cu(da)?Launch(Cooperative)?Kernel")
_DRIVER_CALL = re.compile(r"cu(da)?[A-Z]")
_MOST_OF_A_LIBRARY = 4
UNRECORDED = "unrecorded kernels"
"""CUPTI before CUDA 13.1 can lose the first kernels of a trace in a long-lived process."""


def names(events: Sequence[Any], triton: Iterable[str]) -> list[str]:
    """From the profiler's events, and the kernels that Triton is known to have launched.

    torch's own kernels are left out where their operator stands for them.
    """
    host = [event for event in events if event.device_type.name == "CPU"]
    device = [e for e in events if e.device_type.name != "CPU" and not e.is_user_annotation]
    operators = {kernel.name: e.name for e in host if "::" in e.name for kernel in e.kernels}
    found: dict[str, dict[str, None]] = defaultdict(dict, triton=dict.fromkeys(triton))
    for event in device:
        copies = event.name.startswith(("Memcpy ", "Memset "))
        if copies or event.name in found["triton"]:
            continue
        if library := _library(event.name, operators.get(event.name, "")):
            found[library][_short(event.name)] = None
    lost = {e.id for e in host if _LAUNCH.match(e.name)} - {event.id for event in device}
    return [
        f"{library}:{kernel}"
        for library, kernels in found.items()
        for kernel in list(kernels)[:_MOST_OF_A_LIBRARY]
    ] + [UNRECORDED] * bool(lost)


def spans(events: Sequence[Any]) -> list[Span]:
    """The kernels and copies among kineto's events. Each has the id of its launch."""
    calls, ran = {}, []
    for event in events:
        if event.device_type().name != "CPU":
            ran += [] if event.is_user_annotation() else [event]
        elif _DRIVER_CALL.match(event.name()):
            calls[event.correlation_id()] = event.start_ns()
    return [
        Span(_listed(e.name()), e.start_ns(), e.end_ns(), launched=calls[e.correlation_id()])
        for e in ran
        if e.correlation_id() in calls
    ]


def _listed(kernel: str) -> str:
    if kernel.startswith(("Memcpy ", "Memset ")):
        return kernel.partition(" (")[0]
    return _short(kernel).removeprefix("at::native::")


def _library(kernel: str, operator: str) -> str:
    """cuBLAS and cuDNN both use CUTLASS, as may anybody, so there the operator decides."""
    stock, short = operator.startswith("aten::"), _short(kernel)
    if short.startswith("triton_"):  # Inductor's, which it launches past Triton
        return "triton"
    if _TORCH.match(short) or (stock and _TORCH.search(kernel)):
        return "" if stock else "torch"
    if "cudnn" in short or (stock and "cudnn" in operator):
        return "cudnn"
    if _CUBLAS.search(kernel) or _PRODUCTS.match(operator):
        return "cublas"
    return "" if stock else "extension"


def _short(kernel: str) -> str:
    """Without the C++ signature. CUTLASS's kernels are named by their template's argument."""
    if inner := re.match(r"void cutlass\w*::Kernel2?<(\w+)>", kernel):
        return inner[1]
    name, removed = kernel.replace("(anonymous namespace)::", ""), 1
    while removed:
        name, removed = re.subn(r"<[^<>()]*>|\([^()]*\)", "", name)
    return name.strip().rpartition(" ")[2]


@contextlib.contextmanager
def triton_launches() -> Iterator[list[str]]:
    """The names of the kernels that Triton launches meanwhile, which look like any other's.

    Triton's launch hooks are avoided: while one is set, Inductor compiles a slower launcher.
    """
    launched: list[str] = []
    compiled = getattr(sys.modules.get("triton.compiler"), "CompiledKernel", None)
    if compiled is None or not hasattr(compiled, "launch_metadata"):
        yield launched
        return
    original = compiled.launch_metadata

    def noted(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        launched.append(kernel.name)
        return original(kernel, *args, **kwargs)

    compiled.launch_metadata = noted
    try:
        yield launched
    finally:
        compiled.launch_metadata = original
