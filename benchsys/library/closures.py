"""Finding the modules and tensors that a callable holds, and putting them back as they were."""

import collections
import contextlib
import functools
import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from benchsys.check.modules import places
from benchsys.check.state import same_values
from benchsys.library.arguments import is_plain

_DEPTH, _MOST_ITEMS, _MOST_OBJECTS = 6, 1000, 20_000  # a fixture may lead to all of pytest
_REGISTRIES = ("_parameters", "_buffers", "_modules")


@dataclass
class Held:
    """By the names of their variables."""

    modules: list[tuple[str, nn.Module]] = field(default_factory=list)
    tensors: list[tuple[str, Tensor]] = field(default_factory=list)
    """Those that are held otherwise than as a module's parameters or buffers."""

    def all_tensors(self) -> list[Tensor]:
        weights = [place.tensor for _, net in self.modules for place in places(net).values()]
        return [*{id(x): x for x in (*weights, *(x for _, x in self.tensors))}.values()]


def held_by(*roots: Any) -> Held:
    """Through closures, the globals that they name, partials, containers and attributes."""
    held, seen = Held(), dict[int, Any]()
    waiting = collections.deque(("", root, 0) for root in roots)
    while waiting and len(seen) < _MOST_OBJECTS:
        name, value, depth = waiting.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if issubclass(type(value), Tensor):  # isinstance would wake a lazy proxy
            held.tensors.append((name, value))
        elif issubclass(type(value), nn.Module):
            held.modules.append((name, net := getattr(value, "_orig_mod", value)))
            for prefix, layer in net.named_modules(prefix=name):
                seen[id(layer)] = layer
                own = vars(layer).keys() - vars(_EMPTY).keys()
                waiting += [(f"{prefix}.{k}".lstrip("."), vars(layer)[k], depth + 1) for k in own]
        elif depth < _DEPTH:
            waiting += [(inner, part, depth + 1) for inner, part in _parts(name, value)]
    return held


_EMPTY = nn.Module()


def _parts(name: str, value: Any) -> Iterable[tuple[str, Any]]:
    kind = type(value)
    if kind is FunctionType:
        return _variables(value)
    if kind is MethodType:
        return [(name, value.__self__), (name, value.__func__)]
    if issubclass(kind, functools.partial):
        return [(name, value.func), *((name, x) for x in value.args), *value.keywords.items()]
    if issubclass(kind, dict | list | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        return [(f"{name}[{key!r}]", part) for key, part in islice(items, _MOST_ITEMS)]
    if issubclass(kind, type | ModuleType) or not kind.__dictoffset__:
        return []
    return [(f"{name}.{key}".lstrip("."), part) for key, part in vars(value).items()]


def _variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    if (wrapped := vars(function).get("__wrapped__")) is not None:
        yield "", wrapped
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            yield name, cell.cell_contents
    yield from zip(
        code.co_varnames[code.co_argcount - 1 :: -1],
        reversed(function.__defaults__ or ()),
        strict=False,
    )
    yield from (function.__kwdefaults__ or {}).items()
    if function.__globals__.get("__name__", "").partition(".")[0] != "torch":
        yield from ((n, function.__globals__[n]) for n in _names(code) if n in function.__globals__)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


class Saved:
    """Values, gradients, flags and attributes. Nothing that is as it was is written to."""

    def __init__(self, held: Held) -> None:
        tensors = [x for x in held.all_tensors() if not nn.parameter.is_lazy(x)]
        self._leaves = [(x, x.requires_grad, x.grad) for x in tensors if x.is_leaf]
        tensors += [grad for _, _, grad in self._leaves if grad is not None]
        self._values = [
            (x, x.detach().to("cpu", copy=True)) for x in tensors if is_plain(x) and not x.is_meta
        ]
        layers = [vars(layer) for _, net in held.modules for layer in net.modules()]
        registries = [own[key] for own in layers for key in _REGISTRIES]
        self._dicts = [(own, dict(own)) for own in (*layers, *registries) if isinstance(own, dict)]

    def restore_values(self) -> list[Tensor]:
        """Returns those that had changed. Their versions stay, so a pending graph is still good."""
        changed = [(x, old) for x, old in self._values if not same_values(x.detach().cpu(), old)]
        for x, old in changed:
            with torch.inference_mode(x.is_inference()):
                if (x.shape, x.dtype) == (old.shape, old.dtype):
                    once = tuple(slice(None if stride else 1) for stride in x.stride())
                    x.data[once].copy_(old[once])
                else:
                    x.data = old.to(x.device, copy=True)
        return [x for x, _ in changed]

    def restore(self) -> None:
        for own, before in self._dicts:
            own.clear()
            own.update(before)
        self.restore_values()
        for x, trained, grad in self._leaves:
            if x.is_leaf and x.requires_grad != trained:
                x.requires_grad_(trained)
            if x.is_leaf and x.grad is not grad:
                x.grad = grad
