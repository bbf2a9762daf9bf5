"""A digest of all the code and the values that an oracle can reach.

The user's functions count by their bytecode, so an edit to anything that the oracle cannot reach
leaves the digest as it is. Installed code counts by its name, and by its package's files.
"""

import builtins
import contextlib
import dis
import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload, OpOverloadPacket

from benchsys.check.outputs import digest_of
from benchsys.kinds.kernel import libraries
from benchsys.kinds.kernel.job import Kernel

_PLAIN = {type(None), type(...), type(NotImplemented), bool, int, float, complex}
_PLAIN |= {torch.dtype, torch.device, torch.Size, torch.layout, torch.memory_format}
_CODE = ("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_exceptiontable")
_ARGUMENTS = ("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_flags")
_STOCK_OPERATORS = {"aten", "prims"}
_REACH_ANYTHING = (builtins.eval, builtins.exec, builtins.globals, builtins.__import__)
_REACH_ANY_ATTRIBUTE = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller"}
# These look at files, the environment or other code without a trace in Python's audit events.
_UNWATCHED = frozenset(
    """exists lexists is_file is_dir is_symlink isfile isdir islink access stat lstat fstat getsize
    getmtime getctime samefile resolve realpath readlink expandvars expanduser home from_file
    __subclasses__""".split()
)
_CLASS_BOOKKEEPING = {"__doc__", "__firstlineno__", "_abc_impl", "__dataclass_fields__"}


class UnknownDependencyError(Exception):
    """The oracle may depend on something that cannot be told apart from one command to the next."""


class OracleDigest:
    def __init__(self, *roots: object) -> None:
        self._hash, self._root = hashlib.sha256(), str(Path.cwd())
        self._seen: dict[int, tuple[int, object]] = {}
        self._names: set[str] = set()
        """Every name and string that was met. Any may be an attribute of any module."""
        self._modules: dict[ModuleType, set[str]] = {}
        """With the attributes that are in the digest."""
        self.packages = set(libraries.ALWAYS_USED)
        """The installed ones that were reached."""
        self._add((roots, torch.get_default_dtype()))
        patched: set[str] = set()
        while self._add_attributes() or self.packages - patched:
            for name in sorted(self.packages - patched):
                patched.add(name)
                package = libraries.package(name)
                self._add((package.digest, *package.patches))
        if reason := self._doubt():
            raise UnknownDependencyError(reason)
        self._write(libraries.distributions())
        self.text = self._hash.hexdigest()

    def _doubt(self) -> str:
        found = [
            *(f"uses {name}" for name in sorted(self.packages) if libraries.opaque(name)),
            *(f"may call {name}" for name in sorted(self._names & _UNWATCHED)),
        ]
        if sys in self._modules and "modules" in self._names:
            found.append("looks modules up by name")
        if torch.jit in self._modules and "load" in self._names:
            found.append("may load TorchScript")
        if torch.ops in self._modules:
            spaces = {name.partition("::")[0] for name in torch._C._dispatch_get_all_op_names()}
            if self._names & spaces - _STOCK_OPERATORS or not self._names & _STOCK_OPERATORS:
                found.append("may call a custom operator")
        return next(iter(found), "")

    def _write(self, *parts: object) -> None:
        self._hash.update(repr(parts).encode())

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN:
            self._write(value)
        elif kind is str or isinstance(value, PurePath):  # each revision has a folder of its own
            self._write(kind is str, str(value).replace(self._root, "\0"))
            self._names.add(str(value))
        elif kind in (bytes, bytearray):
            self._write(kind, hashlib.sha256(value).digest())
        elif kind is tuple:
            self._add_each(kind, *value)
        elif id(value) in self._seen:
            self._write("seen", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add_object(value)

    def _add_each(self, label: object, *values: Any) -> None:
        self._write(label, len(values))
        for value in values:
            self._add(value)

    def _add_object(self, value: Any) -> None:
        kind = type(value)
        if kind is list:
            self._add_each(kind, *value)
        elif kind in (dict, MappingProxyType):
            self._add_each(kind, *value.items())
        elif kind in (set, frozenset):
            self._add_each(kind, *sorted(value, key=repr))
        elif kind in (GetSetDescriptorType, MemberDescriptorType):
            self._write(kind, value.__name__)
        elif isinstance(value, ModuleType):
            self._add_module(value)
        elif any(value is function for function in _REACH_ANYTHING):
            raise UnknownDependencyError(f"calls {value.__name__}")
        elif value is os.getenv:
            self._add(os.environ)
        elif value is os.environ:
            self._add(dict(value))
        elif isinstance(value, OpOverload | OpOverloadPacket):
            if str(value).partition(".")[0] not in _STOCK_OPERATORS:
                raise UnknownDependencyError(f"calls the custom operator {value}")
            self._write(str(value))
        elif name := libraries.installed_name(value):
            self._write(name)
            self._names.add(name.rpartition(".")[2])  # it may have been imported under another
            self.packages.add(name.partition(".")[0])
        else:
            self._add_each(kind.__name__, *self._parts(value))

    def _parts(self, value: Any) -> tuple[Any, ...]:
        match value:
            case Kernel():
                return (value.oracle,)
            case Tensor() if type(value) in (Tensor, torch.nn.Parameter) and not value.grad_fn:
                return digest_of(value), value.stride(), value.requires_grad, vars(value)
            case CodeType():
                self._names.update(value.co_names)
                return tuple(getattr(value, name) for name in (*_CODE, *_ARGUMENTS))
            case FunctionType():
                state = value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value)
                return *state, *self._code(value)
            case CellType():
                with contextlib.suppress(ValueError):  # not assigned yet
                    return (value.cell_contents,)
                return ()
            case MethodType():
                return value.__func__, value.__self__
            case staticmethod() | classmethod():
                return (value.__func__,)
            case functools.cached_property():
                return (value.func,)
            case property():
                return value.fget, value.fset
            case functools._lru_cache_wrapper() if not value.cache_info().currsize:
                return (value.__wrapped__,)
            case type() if value.__flags__ & (1 << 9):  # Py_TPFLAGS_HEAPTYPE
                members = {k: v for k, v in vars(value).items() if k not in _CLASS_BOOKKEEPING}
                return value.__name__, type(value), value.__bases__, members
        return _reduced(value)

    def _code(self, function: FunctionType) -> Iterator[Any]:
        """With the globals and the modules that it names, unless it is a library's."""
        scope = function.__globals__
        if (module := sys.modules.get(scope.get("__name__", ""))) and libraries.installed(module):
            self.packages.add(module.__name__.partition(".")[0])
            yield from (module.__name__, function.__code__.co_qualname, function.__code__.co_code)
            return
        yield function.__code__
        for name, operation, before in _instructions(function.__code__):
            if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield scope[name] if name in scope else getattr(builtins, name, None)
            elif operation == "IMPORT_NAME":
                level, wanted = before
                yield __import__(name, scope, None, wanted, level)

    def _add_module(self, module: ModuleType) -> None:
        self._write(module.__name__)
        self._modules[module] = set()
        if libraries.installed(module):
            self.packages.add(module.__name__.partition(".")[0])
        elif libraries.compiled(module):
            raise UnknownDependencyError(f"uses the compiled module {module.__name__}")

    def _add_attributes(self) -> bool:
        """Whether there were any to add."""
        before = len(self._names), len(self._modules), len(self._seen)
        for module, done in list(self._modules.items()):
            members, installed = dict(vars(module)), libraries.installed(module)
            wanted = members.keys() & self._names
            if not installed and (self._names & _REACH_ANY_ATTRIBUTE or "__getattr__" in members):
                wanted |= {n for n in members if n == "__getattr__" or not n.startswith("__")}
            for name in sorted(wanted - done):
                done.add(name)
                if not installed or _may_be_set(module, members[name]):
                    self._add((name, members[name]))
        return before != (len(self._names), len(self._modules), len(self._seen))


def _may_be_set(module: ModuleType, member: Any) -> bool:
    """Of an installed module's members: what leads further, and what a job could have changed."""
    if member is os.environ or isinstance(member, ModuleType | FunctionType):
        return True
    data = type(member) in _PLAIN or isinstance(member, str | tuple | list | dict | Tensor)
    standard = module.__name__.partition(".")[0] in sys.stdlib_module_names
    return not standard and (data or callable(member))


def _instructions(code: CodeType) -> Iterator[tuple[str, str, tuple[Any, Any]]]:
    """Each one's name and operation, with the arguments of the two before it."""
    before: tuple[Any, Any] = None, None
    for step in dis.get_instructions(code):
        yield step.argval, step.opname, before
        before = before if step.opname == "EXTENDED_ARG" else (before[1], step.argval)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _reduced(value: Any) -> tuple[Any, ...]:
    """What pickle would save of it."""
    found = value.__reduce_ex__(4)
    if isinstance(found, str) and isinstance(value, torch.nn.Module):
        return type(value), vars(value)
    if isinstance(found, str):
        raise UnknownDependencyError(f"uses {value!r}, whose state is hidden")
    return type(value), *(list(part) if isinstance(part, Iterator) else part for part in found)
