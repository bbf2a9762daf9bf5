"""Sparing a first check the import of sympy, which takes longer than a small check does.

torch's decompositions and `torch.autograd.grad` import it, inside their functions, to ask whether a
size is symbolic. None can be until sympy is imported, so until then the answers are plain.
"""

import builtins
import contextlib
import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

_ASKING = ("torch", "torch._prims_common", "torch._refs", "torch._decomp", "torch.autograd")
_TESTS = "expect_true guard_or_false guard_or_true guard_size_oblivious statically_known_true"
_ANSWERS: dict[str, dict[str, Any]] = {
    "sympy": {"Basic": type("Basic", (), {})},
    "torch.fx.experimental.symbolic_shapes": {
        **dict.fromkeys(_TESTS.split(), bool),
        "is_nested_int": lambda size: not isinstance(size, int),
        "sym_and": lambda *tests: all(tests),
        "sym_or": lambda *tests: any(tests),
        "sym_eq": lambda a, b: [*a] == [*b] if isinstance(a, tuple | list) else a == b,
    },
}


class _Answers(ModuleType):
    def __getattr__(self, name: str) -> Any:
        known = _ANSWERS[self.__name__]
        return known[name] if name in known else getattr(import_module(self.__name__), name)


@contextlib.contextmanager
def without_sympy() -> Iterator[None]:
    """Only a function's own variables get the plain answers, so nothing keeps them."""
    usual = builtins.__import__

    def importing(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        spared = name in _ANSWERS and "sympy" not in sys.modules and (fromlist or "." not in name)
        if spared and locals is None and globals and _asks(globals.get("__name__", "")):
            return _Answers(name)
        return usual(name, globals, locals, fromlist, level)

    builtins.__import__ = importing
    try:
        yield
    finally:
        if builtins.__import__ is importing:
            builtins.__import__ = usual


def _asks(module: str) -> bool:
    return ".".join(module.split(".")[:2]) in _ASKING
