"""Finding the modules and tensors that a callable holds, and putting them back as they were."""

import collections
import contextlib
import functools
import inspect
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from benchsys.check.modules import places
from benchsys.check.state import same_values
from benchsys.errors import UsageError
from benchsys.library.tensors import is_plain

_DEPTH, _MOST_ITEMS, _MOST_OBJECTS = 6, 1000, 20_000  # a fixture may lead to all of pytest
_REGISTRIES = ("_parameters", "_buffers", "_modules")


Setter = Callable[[Any], None]


class _Part(NamedTuple):
    name: str
    value: Any
    setter: Setter | None = None


@dataclass
class Held:
    """By the names of their variables."""

    modules: list[tuple[str, nn.Module]] = field(default_factory=list)
    tensors: list[tuple[str, Tensor]] = field(default_factory=list)
    """Those that are held otherwise than as a module's parameters or buffers."""
    setters: dict[int, list[Setter]] = field(default_factory=lambda: collections.defaultdict(list))
    """By the id of such a tensor, what replaces it in each of its places that can be changed."""
    generators: list[torch.Generator] = field(default_factory=list)
    containers: list[dict[Any, Any] | list[Any]] = field(default_factory=list)
    """The dicts and lists on the way, with the attributes of objects other than modules."""

    def all_tensors(self) -> list[Tensor]:
        weights = [place.tensor for _, net in self.modules for place in places(net).values()]
        return [*{id(x): x for x in (*weights, *(x for _, x in self.tensors))}.values()]


def held_by(*roots: Any) -> Held:
    """Through closures, the globals that they name, partials, containers and attributes."""
    held, seen = Held(), dict[int, Any]()
    waiting = collections.deque((_Part("", root), 0) for root in roots)
    while waiting and len(seen) < _MOST_OBJECTS:
        (name, value, setter), depth = waiting.popleft()
        kind = type(value)  # isinstance would wake a lazy proxy
        if setter and issubclass(kind, Tensor):
            held.setters[id(value)].append(setter)
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if issubclass(kind, Tensor):
            held.tensors.append((name, value))
        elif issubclass(kind, nn.Module):
            held.modules.append((name, net := getattr(value, "_orig_mod", value)))
            for prefix, layer in net.named_modules(prefix=name):
                seen[id(layer)] = layer
                own = _attributes(prefix, layer, skipped=vars(nn.Module()))
                waiting += [(part, depth + 1) for part in own]
        elif issubclass(kind, torch.Generator):
            held.generators.append(value)
        elif depth < _DEPTH:
            if kind in (dict, list):
                held.containers.append(value)
            elif _is_object(kind):
                held.containers.append(vars(value))
            waiting += [(part, depth + 1) for part in _parts(name, value)]
    return held


def _parts(name: str, value: Any) -> Iterable[_Part]:
    kind = type(value)
    if kind is FunctionType:
        return _variables(value)
    if kind is MethodType:
        return [_Part(name, value.__self__), _Part(name, value.__func__)]
    if issubclass(kind, functools.partial):
        named = (_entry(key, value.keywords, key) for key in value.keywords)
        return [*(_Part(name, part) for part in (value.func, *value.args)), *named]
    if issubclass(kind, dict | list | tuple):
        keys = value if issubclass(kind, dict) else range(len(value))
        return [_entry(f"{name}[{key!r}]", value, key) for key in islice(keys, _MOST_ITEMS)]
    return _attributes(name, value) if _is_object(kind) else []


def _is_object(kind: type) -> bool:
    return bool(kind.__dictoffset__) and not issubclass(kind, type | ModuleType)


def _entry(name: str, container: Any, key: Any) -> _Part:
    mutable = type(container) in (dict, list)
    setter = functools.partial(container.__setitem__, key) if mutable else None
    return _Part(name, container[key], setter)


def _attributes(name: str, owner: Any, skipped: Container[str] = ()) -> list[_Part]:
    own = vars(owner)
    keys = (key for key in own if key not in skipped and not str(key).startswith("__"))
    return [_entry(f"{name}.{key}".lstrip("."), own, key) for key in keys]


def _variables(function: FunctionType) -> Iterator[_Part]:
    code, scope = function.__code__, function.__globals__
    if (wrapped := vars(function).get("__wrapped__")) is not None:
        yield _Part("", wrapped)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            yield _Part(name, cell.cell_contents, functools.partial(setattr, cell, "cell_contents"))
    defaults, keywords = function.__defaults__ or (), function.__kwdefaults__ or {}
    yield from map(_Part, code.co_varnames[code.co_argcount - len(defaults) :], defaults)
    yield from (_entry(name, keywords, name) for name in keywords)
    if scope.get("__name__", "").partition(".")[0] != "torch":
        yield from (_entry(name, scope, name) for name in _names(code) if name in scope)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


class Saved:
    """Values, gradients, flags and attributes. Nothing that is as it was is written to."""

    def __init__(self, held: Held) -> None:
        if any(map(nn.parameter.is_lazy, tensors := held.all_tensors())):
            raise UsageError("a lazy module has no weights yet: call it once first")
        self._leaves = [(x, x.requires_grad, x.grad) for x in tensors if x.is_leaf]
        tensors += [grad for _, _, grad in self._leaves if grad is not None]
        self._values = [
            (x, x.detach().to("cpu", copy=True)) for x in tensors if is_plain(x) and not x.is_meta
        ]
        self._generators = [(own, own.get_state()) for own in held.generators]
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

    def has_drawn(self) -> bool:
        """Whether one of the generators has moved on."""
        return not all(torch.equal(own.get_state(), old) for own, old in self._generators)

    def restore(self) -> None:
        for generator, state in self._generators:
            generator.set_state(state)
        for own, before in self._dicts:
            own.clear()
            own.update(before)
        self.restore_values()
        for x, trained, grad in self._leaves:
            if x.is_leaf and x.requires_grad != trained:
                x.requires_grad_(trained)
            if x.is_leaf and x.grad is not grad:
                x.grad = grad
