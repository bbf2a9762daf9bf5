"""What is known of the installed packages that an oracle uses."""

import contextlib
import functools
import hashlib
import os
import sys
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from benchsys.spec.loading import BUILTIN
from benchsys.spec.tracebacks import is_users

ALWAYS_USED = ("benchsys", "torch")
_COMPUTING = {"torch", "numpy", "scipy"}  # their compiled code opens no file behind Python's back
_USUAL_ORIGINS = _COMPUTING | sys.stdlib_module_names
_TRANSPARENT = frozenset(
    """abc array ast bisect builtins cmath codecs collections configparser contextlib copy copyreg
    csv dataclasses decimal enum fractions functools genericpath gzip hashlib heapq io itertools
    json logging math numbers operator os pathlib pickle posix posixpath random re sre statistics
    string struct sys thread threading tomllib types typing warnings weakref zipfile zlib""".split()
)
"""The standard modules that keep no state of the outside world, without a leading underscore."""
_ROUTINES = (FunctionType, BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType)
_is_users = functools.cache(is_users)


def _file(module: object) -> str:
    """Read from its dict, since a lazy module imports whatever it is asked for."""
    return getattr(module, "__dict__", {}).get("__file__") or ""


def installed(module: ModuleType) -> bool:
    if (file := _file(module)).startswith("/"):
        return not _is_users(file)
    top = module.__name__.partition(".")[0]
    if top != module.__name__ and top in sys.modules:
        return installed(sys.modules[top])
    folders = list(vars(module).get("__path__", ()))
    return top in sys.builtin_module_names or (bool(folders) and not any(map(_is_users, folders)))


def compiled(module: object) -> bool:
    return _file(module).endswith(tuple(EXTENSION_SUFFIXES))


def installed_name(value: Any) -> str:
    """The name under which an installed module holds this function or class, if one does."""
    if not callable(value):
        return ""
    owner = getattr(value, "__objclass__", value)  # a method of a compiled class
    module = sys.modules.get(getattr(owner, "__module__", None) or type(value).__module__)
    if module is None or not installed(module) or _users_function(value):
        return ""
    for name in (getattr(value, "__qualname__", ""), getattr(value, "__name__", "")):
        first, *rest = str(name).split(".")
        found = vars(module).get(first)
        for part in rest:
            found = getattr(found, part, None)
        if found is value:
            return f"{module.__name__}.{name}"
    return ""


def _users_function(value: Any) -> bool:
    """`functools.wraps` gives it the name of what it replaces."""
    return type(value) is FunctionType and _is_users(value.__code__.co_filename)


def _from_user(value: Any) -> bool:
    home = sys.modules.get(getattr(value, "__module__", ""))
    return _users_function(value) or (home is not None and not installed(home))


def _modules(package: str) -> Iterator[tuple[str, ModuleType]]:
    names = (name for name in list(sys.modules) if name.partition(".")[0] == package)
    found = ((name, sys.modules[name]) for name in sorted(names))
    return ((name, module) for name, module in found if not name.startswith(BUILTIN))


def opaque(package: str) -> bool:
    """Whether it may read or run things unseen."""
    if package in sys.stdlib_module_names:
        return package.lstrip("_") not in _TRANSPARENT
    return package not in _COMPUTING and any(compiled(module) for _, module in _modules(package))


def beyond_numerics(packages: Iterable[str]) -> list[str]:
    return sorted(set(packages) - _USUAL_ORIGINS - {*ALWAYS_USED})


@dataclass(frozen=True)
class Package:
    """An installed package, as it is in this process."""

    digest: str
    """Differs once a loaded file is edited, or another library replaces one of its functions."""
    patches: list[Any]
    """What the user's code has put into its modules and classes."""


def package(name: str) -> Package:
    return _package(name, len(sys.modules))


@functools.cache
def _package(name: str, loaded: int) -> Package:
    """Another import, which changes `loaded`, may patch it."""
    facts: list[object] = [sys.version]
    patches = []
    for place, module in () if name in sys.stdlib_module_names else _modules(name):
        with contextlib.suppress(OSError):  # a module need not come from a file
            stat = os.stat(_file(module))  # noqa: PTH116  (Path("") would be the working folder)
            facts.append((place, stat.st_size, stat.st_mtime_ns))
        for key, value in _foreign(module, place):
            facts.append((place, key, type(value).__name__, installed_name(value), _name_of(value)))
            if _from_user(value.func if type(value) is functools.partial else value):
                patches.append(value)
    return Package(hashlib.sha256(repr(facts).encode()).hexdigest(), patches)


def _name_of(value: Any) -> str:
    return str(value.__qualname__) if type(value) in _ROUTINES else ""


def _foreign(module: ModuleType, place: str) -> Iterator[tuple[str, Any]]:
    """What a module and its classes hold from another package or under another name.

    That includes the user's functions in its tables, such as hooks.
    """
    own = place.partition(".")[0]
    members = getattr(module, "__dict__", {})
    classes = [v for v in members.values() if issubclass(type(v), type) and v.__module__ == place]
    for holder in (members, *map(vars, classes)):
        for key, value in list(holder.items()):
            if type(value) in _ROUTINES and value.__name__ != key:
                yield key, value
                continue
            if type(value) in (dict, OrderedDict, list):
                entries = list(value if type(value) is list else value.values())
                yield from ((key, entry) for entry in entries if _users_function(entry))
            function = value.func if type(value) is functools.partial else value
            if type(function) is FunctionType or issubclass(type(function), type):
                origin = str(function.__module__).partition(".")[0]
                if (origin != own and origin not in _USUAL_ORIGINS) or _users_function(function):
                    yield key, value


def distributions() -> list[str]:
    """The names and versions of all that is installed."""
    sites = (Path(entry) for entry in sys.path if entry.endswith("-packages"))
    return sorted(record.name for site in sites for record in site.glob("*.dist-info"))
