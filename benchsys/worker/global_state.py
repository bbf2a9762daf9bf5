"""The global switches of a process, through which one implementation could reach another.

They are torch's settings, the environment, and the names in torch's and the project's modules and
classes. What lies inside other objects, or in other installed packages, is not seen.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import torch

_GETTERS = (
    *(
        name
        for name in dir(torch._C)
        if name.startswith(("_get_cublas_", "_get_cudnn_", "_get_determin", "_get_mkldnn_"))
        or (name.startswith("_get_") and ("sdp" in name or name.endswith("preferred_backend")))
    ),
    "_len_torch_function_stack",
    "_len_torch_dispatch_stack",
    "_is_any_autocast_enabled",
    "get_default_dtype",
    "get_num_threads",
    "is_grad_enabled",
    "is_anomaly_enabled",
    "is_inference_mode_enabled",
)
_PRECISIONS = [("generic", "all"), *(("cuda", op) for op in ("all", "matmul", "conv", "rnn"))]
_CONFIGS = ("torch._dynamo.config", "torch._inductor.config", "torch._functorch.config")
_SET_BY_TORCH = ("compile_threads", "worker_start_method")
_TORCH = str(Path(torch.__file__).parent)
_PLAIN = (bool, int, float, str, Enum, FunctionType, type(None))
_ABSENT = object()


class GlobalState:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._names: dict[Any, dict[str, Any]] = {}
        """By module or class, what it held when it was accepted."""
        self._seen: set[str] = set()
        self.accept()

    def accept(self) -> None:
        """Take the present state for the right one."""
        self._environment, self._switches = _environment(), _switches()
        layers = (layer for layer in vars(torch.nn).values() if isinstance(layer, type))
        owners = [torch, torch.nn.functional, torch.Tensor, torch.nn, *layers, *self._names]
        self._names = {owner: dict(vars(owner)) for owner in owners}
        for name in sys.modules.keys() - self._seen:
            self.follow(name)

    def follow(self, name: str) -> None:
        """A module of the project is accepted as its own import left it."""
        self._seen.add(name)
        module = sys.modules.get(name)
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        ours = file and Path(file).is_relative_to(self._root) and "-packages/" not in file
        if ours and (name.startswith("benchsys.jobs") or not name.startswith("benchsys")):
            classes = [c for c in vars(module).values() if isinstance(c, type)]
            for owner in (module, *(c for c in classes if c.__module__ == name)):
                self._names.setdefault(owner, dict(vars(owner)))

    def changes(self) -> list[str]:
        return [
            *_differing(self._switches, _switches()),
            *_differing(self._environment, _environment()),
            *(f"{owner.__name__}.{name}" for owner, name, _ in self._rebound()),
        ]

    def restore(self) -> None:
        """All but torch's settings."""
        for name in _differing(self._environment, _environment()):
            os.environ.pop(name, None)
        os.environ.update(self._environment)
        for owner, name, value in list(self._rebound()):
            with contextlib.suppress(AttributeError, TypeError):  # it then stays among the changes
                delattr(owner, name) if value is _ABSENT else setattr(owner, name, value)

    def _rebound(self) -> Iterator[tuple[Any, str, Any]]:
        """Each with its accepted value."""
        for owner, before in self._names.items():
            now = vars(owner)
            for name in [n for n, value in now.items() if before.get(n, _ABSENT) is not value]:
                if _is_switch(owner, name, old := before.get(name, _ABSENT), now[name]):
                    yield owner, name, old
            yield from ((owner, name, before[name]) for name in before.keys() - now.keys())


def _is_switch(owner: Any, name: str, old: Any, new: Any) -> bool:
    if isinstance(new, ModuleType) or name == "__slotnames__":
        return False
    if isinstance(owner, ModuleType) and name.startswith("__"):  # as torch.compile's code is named
        return False
    if getattr(owner, "__module__", owner.__name__).partition(".")[0] == "torch":
        file = new.__code__.co_filename if isinstance(new, FunctionType) else ""
        return callable(new) and not file.startswith((f"{_TORCH}/_dynamo", f"{_TORCH}/_compile"))
    # A placeholder that gets an object, such as a loaded extension, is only filled on first use.
    return isinstance(new, _PLAIN) or not (old is None or old is _ABSENT)


def _environment() -> dict[str, str]:
    """Libraries note their cache folders there on first use."""
    return {name: value for name, value in os.environ.items() if not name.endswith("_DIR")}


def _switches() -> dict[str, str]:
    found = {name: _answer(getattr(torch._C, name)) for name in _GETTERS}
    precision = getattr(torch._C, "_get_fp32_precision_getter", None)  # from torch 2.9
    found |= {f"the precision of {' '.join(key)}": _answer(precision, *key) for key in _PRECISIONS}
    for config in filter(None, map(sys.modules.get, _CONFIGS)):
        found |= dict(_settings(config))
    return found


def _settings(config: Any) -> Iterator[tuple[str, str]]:
    """Those that differ from their defaults. torch also lists what it has set and set back."""
    for line in config.codegen_config().splitlines():
        name, _, value = line.partition(" = ")
        entry = config._config.get(name.removeprefix(f"{config.__name__}."))
        if entry and value != repr(entry.default) and not name.endswith(_SET_BY_TORCH):
            yield name, value


def _answer(getter: Any, *args: str) -> str:
    """Some getters raise in a build without their library, or in some states."""
    try:
        return repr(getter(*args))
    except (RuntimeError, TypeError) as error:
        return type(error).__name__


def _differing(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return sorted({name for name, _ in before.items() ^ now.items()})
