"""Putting the process's settings and random state back, whatever the code under test has set."""

import contextlib
import os
import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

Switch = tuple[Callable[[], Any], Callable[[Any], object]]
"""Its getter and its setter."""

_C: Any = torch._C
_PREFIXES = ("cublas_", "cudnn_", "mkldnn_", "onednn_", "nnpack_", "qengine", "math_sdp_")
_PRECISIONS = [
    ("generic", "all"),
    *((backend, op) for backend in ("cuda", "mkldnn") for op in ("all", "matmul", "conv", "rnn")),
]


def _switches(device: str) -> Iterator[Switch]:
    """One that also sets others comes before them."""
    yield torch.get_default_dtype, torch.set_default_dtype
    yield (
        torch.get_default_device,
        lambda old: torch.set_default_device(None if old.type == "cpu" else old),
    )
    yield torch.get_num_threads, torch.set_num_threads
    yield partial(os.sched_getaffinity, 0), partial(os.sched_setaffinity, 0)
    yield torch.is_grad_enabled, _C._set_grad_enabled
    yield torch.is_anomaly_enabled, _C.set_anomaly_enabled
    yield _flushes_denormals, torch.set_flush_denormal
    yield _determinism, lambda old: _C._set_deterministic_algorithms(old[0], warn_only=old[1])
    yield partial(torch.is_autocast_enabled, device), partial(torch.set_autocast_enabled, device)
    yield partial(torch.get_autocast_dtype, device), partial(torch.set_autocast_dtype, device)
    for name in ("flash", "math", "mem_efficient", "cudnn"):
        yield getattr(_C, f"_get_{name}_sdp_enabled"), getattr(_C, f"_set_sdp_use_{name}")
    yield torch.get_float32_matmul_precision, torch.set_float32_matmul_precision
    for name in dir(_C):
        own = name.removeprefix("_get_")
        if own.startswith(_PREFIXES) and hasattr(_C, f"_set_{own}"):
            yield getattr(_C, name), partial(_spread, getattr(_C, f"_set_{own}"))
    for key in _PRECISIONS:
        yield (
            partial(_C._get_fp32_precision_getter, *key),
            partial(_C._set_fp32_precision_setter, *key),
        )


def _spread(setter: Callable[..., object], value: Any) -> None:
    setter(*value) if isinstance(value, tuple) else setter(value)


def _determinism() -> tuple[bool, bool]:
    return _C._get_deterministic_algorithms(), _C._get_deterministic_algorithms_warn_only()


def _flushes_denormals(least: float = 5e-324) -> bool:
    """torch has no getter. The switch is the processor's, so Python's own floats show it."""
    return least * 2 == 0


def _value(getter: Callable[[], Any]) -> Any:
    """None for an old TF32 switch, which cannot be read once it differs from the new ones."""
    try:
        return getter()
    except RuntimeError:
        return None


def switch_values(device: str) -> list[Any]:
    return [_value(getter) for getter, _ in _switches(device)]


@contextlib.contextmanager
def restored_switches(device: str) -> Iterator[None]:
    """Also the random state of Python and numpy. That of torch is the device's to keep."""
    before = [(getter, setter, _value(getter)) for getter, setter in _switches(device)]
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        for getter, setter, value in before:
            if value is not None and _value(getter) != value:
                setter(value)
