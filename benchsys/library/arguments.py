"""The arguments of a call, with the tensors taken out of their lists, dicts and keywords."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import keystr, tree_flatten_with_path

from benchsys.devices.device import Device
from benchsys.devices.registry import DEVICES
from benchsys.errors import UsageError
from benchsys.library.object_state import ObjectState
from benchsys.library.tensors import is_dense, is_plain
from benchsys.spec.binding import Function, parameters, positional_names
from benchsys.spec.inputs import Input

_PAIRS = (torch.complex64, torch.complex128)


def keywords_for(
    functions: Sequence[Function],
    positional: int,
    ours: Mapping[str, Any],
    theirs: Mapping[str, Any],
    kwargs: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """All that the functions get by name. `ours` are the options that the caller has set."""
    for function in functions:
        if not callable(function):
            hint = ": pass the function, and not its result" * isinstance(function, Tensor)
            kind = type(function).__name__
            raise UsageError(f"expected something to call, and got a {kind}{hint}")
        free = {p.name for p in parameters(function)} - {*positional_names(function)[:positional]}
        for name in sorted(free & ours.keys() - {*(kwargs or ())}):
            raise UsageError(
                f"{name}= is both an option of benchsys and a parameter of your function: "
                f"give the function's as kwargs={{{name!r}: ...}}"
            )
    if twice := sorted(theirs.keys() & {*(kwargs or ())}):
        raise UsageError(f"{twice[0]} is given both by itself and in kwargs")
    return {**theirs, **(kwargs or {})}


class Arguments:
    def __init__(self, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """The tensors get the names that this function has for them."""
        found, self._tree = tree_flatten_with_path((tuple(args), dict(kwargs)))
        known = positional_names(function)

        def name(path: Any) -> str:
            if path[0].idx:
                return f"{path[1].key}{keystr(path[2:])}"
            index = path[1].idx
            return (known[index] if index < len(known) else f"input {index}") + keystr(path[2:])

        self.leaves: dict[str, Any] = {name(path): leaf for path, leaf in found}
        if len(self.leaves) < len(found):
            raise UsageError("an argument is given both by its position and by its name")
        self.tensors = {name: x for name, x in self.leaves.items() if isinstance(x, Tensor)}
        others = {n: x for n, x in self.leaves.items() if not isinstance(x, Tensor | Input)}
        self.objects = [*others.values()]
        """They are passed as they are, and may hold tensors."""
        self.state = ObjectState(others)

    def examples(self, device: Device) -> dict[str, Tensor | Input]:
        """Those that a check can give other values. A complex number is a pair of real ones."""
        return {
            name: torch.view_as_real(x.resolve_conj()) if self._is_complex(name) else x
            for name, x in self.leaves.items()
            if isinstance(x, Input) or ((is_plain(x) or self._is_complex(name)) and device.holds(x))
        }

    def _is_complex(self, name: str) -> bool:
        return is_dense(x := self.leaves[name]) and x.dtype in _PAIRS

    def replaced(self, changes: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = self._tree.unflatten([*{**self.leaves, **changes}.values()])
        return args, kwargs

    def taking(self, function: Function, names: Sequence[str]) -> Function:
        """The function as one of those examples alone."""
        pairs = [name for name in names if self._is_complex(name)]

        def call(*tensors: Tensor, **extra: Any) -> Any:
            given = dict(zip(names, tensors, strict=True))
            args, kwargs = self.replaced(
                given | {n: torch.complex(*given[n].unbind(-1)) for n in pairs}
            )
            try:
                return function(*args, **kwargs, **extra)
            finally:
                self.state.restore()

        return call


def device_of(places: Iterable[torch.device]) -> tuple[Device, AbstractContextManager[Any]]:
    """The accelerator among them, or else the CPU; and the context that borrows it."""
    cards = sorted({place for place in places if place.type != "cpu"}, key=str)
    if len(cards) > 1:
        raise UsageError(f"the tensors must be on one card, and are on {cards[0]} and {cards[1]}")
    name, index = (cards[0].type, cards[0].index) if cards else ("cpu", None)
    if (device := DEVICES.get(name)) is None:
        raise UsageError(f"the tensors are on {name}; benchsys knows {', '.join(DEVICES.all())}")
    return device, device.borrowed(index)
