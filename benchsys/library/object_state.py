"""Arguments that a call may change and that are no tensors: numpy's arrays, and cache objects."""

import inspect
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import nn

from benchsys.library.closures import held_by


class ObjectState:
    """A cache that grew with every call would give no two calls the same work."""

    def __init__(self, leaves: Mapping[str, Any]) -> None:
        arrays = {n: x for n, x in leaves.items() if isinstance(x, np.ndarray)}
        self._arrays = [(name, x, x.copy()) for name, x in arrays.items() if x.flags.writeable]
        self._holders = {name: _Holder(x) for name, x in leaves.items() if _has_attributes(x)}
        self.holders = [holder.value for holder in self._holders.values()]
        self.changed: set[str] = set()
        """The names of all those that had to be put back so far."""

    def restore(self) -> bool:
        """Whether any had changed."""
        changed = {name for name, holder in self._holders.items() if holder.restore()}
        for name, x, old in self._arrays:
            if x.tobytes() != old.tobytes():
                changed.add(name)
                x[...] = old
        self.changed |= changed
        return bool(changed)


def _has_attributes(x: Any) -> bool:
    return bool(type(x).__dictoffset__) and not (isinstance(x, nn.Module) or inspect.isroutine(x))


class _Holder:
    def __init__(self, value: Any) -> None:
        self.value, held = value, held_by(value)
        self._tensors = [x for _, x in held.tensors]
        self._containers = [(own, own.copy()) for own in held.containers]

    def restore(self) -> bool:
        """Only if it has come to hold other tensors. A counter of calls keeps its count."""
        changed = [(own, old) for own, old in self._containers if not _same(own, old)]
        if not changed or _same([x for _, x in held_by(self.value).tensors], self._tensors):
            return False
        for own, old in changed:
            own.clear()
            own.update(old) if isinstance(own, dict) else own.extend(old)
        return True


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        one, other = one.values(), other.values()
    return len(one) == len(other) and all(map(operator.is_, one, other))
