"""The kinds of job and the devices that are known by name, built in or added by a plug-in."""

import os
from importlib import import_module
from typing import Generic, Protocol, TypeVar

from benchsys.errors import UsageError

VARIABLE = "BENCHSYS_PLUGINS"
"""Names modules, with commas between them. Each registers what it adds when it is imported."""


class _Named(Protocol):
    name: str


T = TypeVar("T", bound=_Named)


class Registry(Generic[T]):
    def __init__(self, *built_in: T) -> None:
        self._entries = {entry.name: entry for entry in built_in}

    def register(self, entry: T) -> None:
        self._entries[entry.name] = entry

    def all(self) -> dict[str, T]:
        for module in os.environ.get(VARIABLE, "").replace(",", " ").split():
            try:
                import_module(module)
            except ImportError as error:
                raise UsageError(f"{VARIABLE}: cannot import {module}: {error}") from error
        return self._entries

    def get(self, name: str) -> T | None:
        return self._entries.get(name) or self.all().get(name)

    def __getitem__(self, name: str) -> T:
        if (entry := self.get(name)) is None:
            raise UsageError(f"{name!r} is unknown here: name its plug-in in {VARIABLE}")
        return entry
