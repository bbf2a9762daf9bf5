"""What really ran in a call, and the memory that it took."""

import contextlib
import ctypes
import itertools
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.autograd.profiler import profile
from torch.profiler import supported_activities

from benchsys.measure.clocks import Call

_BOOKKEEPING = re.compile(
    r"aten::_?(empty|new_empty|as_strided|resize|view|reshape|unsafe_view|t$|transpose|permute|"
    r"select|slice|narrow|expand|squeeze|unsqueeze|detach|alias|to$|to_copy|contiguous|flatten|"
    r"unflatten|resolve_|result_type|item|local_scalar|is_|lift_fresh|set_|nnpack_available|"
    r"zeros|ones|full)"
)
_FILLERS = ("aten::copy_", "aten::fill_", "aten::zero_", "aten::clone")
_LIBRARIES = {
    "onednn": re.compile(r"^onednn_verbose.*?,exec,cpu,(?!reorder)(\w+,[^,]+),", re.MULTILINE),
    "mkl": re.compile(r"^MKL_VERBOSE ([A-Z][A-Z0-9_]+)\(", re.MULTILINE),
}
_MOST = 12


@dataclass(frozen=True)
class Trace:
    ran: tuple[str, ...]
    """Such as `onednn:convolution:jit:avx2`, `triton:add`, `inductor` or `aten::sum`."""
    peak_bytes: int
    """The most that torch's allocator held for the call, outputs included and inputs not."""
    returned: Any


def calibrate_mkl() -> None:
    """MKL's first verbose line spins for up to a second to time the clock. Forks inherit that."""
    library = Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"
    with contextlib.suppress(OSError, AttributeError):  # a build without MKL, or linked otherwise
        ctypes.CDLL(str(library)).mkl_serv_get_clocks_frequency()


def trace(
    call: Call, device: str | None = None, kernels: Callable[[Any], list[str]] = lambda events: []
) -> Trace:
    """The peak is that of the host's memory.

    The profiler also records the kernels of `device`, if it can, and `kernels` names those.
    """
    recorded = device and device.upper() in {kind.name for kind in supported_activities()}
    options: dict[str, Any] = {"use_device": device, "use_kineto": True} if recorded else {}
    with _verbose_libraries() as printed, profile(profile_memory=True, **options) as profiler:
        returned = call()
    events = [e for e in profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = (e.nbytes() for e in sorted(events, key=lambda e: e.start_ns()))
    peak = max(itertools.accumulate(changes, initial=0))
    ran = [
        f"{library}:{found.replace(',', ':').lower()}"
        for library, pattern in _LIBRARIES.items()
        for found in pattern.findall(printed[0])
    ]
    ran += operators(profiler.function_events)
    names = (*list(dict.fromkeys(ran))[:_MOST], *kernels(profiler.function_events))
    return Trace(names, peak, returned)


def operators(events: Any) -> list[str]:
    """The innermost operators that compute; those that only copy, if there are no others."""
    events = [event for event in events if event.device_type.name == "CPU"]
    if any("CompiledFxGraph" in event.name for event in events):
        return ["inductor"]

    def computes(event: Any) -> bool:
        name = event.name
        return "::" in name and not (
            name.startswith(("autograd::", "torch::autograd", *_FILLERS))
            or _BOOKKEEPING.match(name)
        )

    def innermost(event: Any) -> list[str]:
        inner = [name for child in event.cpu_children for name in innermost(child)]
        names_a_backend = re.search(r"conv|mkldnn|attention|cudnn", event.name) and not any(
            re.search(r"conv|mkldnn|attention|cudnn", name) for name in inner
        )
        return [event.name] if computes(event) and (names_a_backend or not inner) else inner

    found = [name for event in events if event.cpu_parent is None for name in innermost(event)]
    return found or [event.name for event in events if event.name in _FILLERS]


@contextlib.contextmanager
def _verbose_libraries() -> Iterator[list[str]]:
    """Have oneDNN and MKL name each primitive, and catch what is printed meanwhile."""
    printed: list[str] = []
    with tempfile.TemporaryFile("w+", errors="replace") as file, contextlib.ExitStack() as stack:
        for descriptor in (1, 2):
            saved = os.dup(descriptor)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, descriptor)
            os.dup2(file.fileno(), descriptor)
        for backend in (torch.backends.mkldnn, torch.backends.mkl):
            if backend.is_available():
                stack.enter_context(backend.verbose(backend.VERBOSE_ON))
        try:
            yield printed
        finally:
            sys.stdout.flush()
            ctypes.CDLL(None).fflush(None)
        file.seek(0)
        printed.append(file.read(1 << 22))
