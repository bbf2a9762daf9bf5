"""Inputs that must agree with each other, and so come from one call."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from benchsys.spec.binding import Function


class JointInputs:
    """benchsys makes the inputs in order. The first of them draws all, and the others follow."""

    def __init__(self, draw: Callable[[], Mapping[Any, Any]]) -> None:
        self._draw = draw
        self._keys: list[object] = []
        self._drawn: Mapping[Any, Any] = {}

    def make(self, key: object) -> Function:
        self._keys.append(key)
        return functools.partial(self._take, key)

    def _take(self, key: object) -> Any:
        if key == self._keys[0] or not self._drawn:
            self._drawn = self._draw()
        return self._drawn[key]
