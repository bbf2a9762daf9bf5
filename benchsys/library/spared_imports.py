"""Sparing a first check the imports of sympy and Dynamo, which take longer than a small check.

torch's decompositions and `torch.autograd.grad` import them inside their functions, to ask whether
a size is symbolic and to keep out of a compilation. Until sympy is imported there is neither.
"""

import builtins
import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any


def _not_compiled(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """Stands for `torch._dynamo.disable`, once: torch would otherwise keep the result."""

    def call(*args: Any, **kwargs: Any) -> Any:
        vars(function).pop("__dynamo_disable", None)
        return function(*args, **kwargs)

    return call


_SYMBOLIC = ("torch", "torch._prims_common", "torch._refs", "torch._decomp", "torch.autograd")
_TESTS = "expect_true guard_or_false guard_or_true guard_size_oblivious statically_known_true"
_SPARED: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "sympy": (_SYMBOLIC, {"Basic": type("Basic", (), {})}),
    "torch._dynamo": (("torch._compile",), {"_dynamo": SimpleNamespace(disable=_not_compiled)}),
    "torch.fx.experimental.symbolic_shapes": (
        _SYMBOLIC,
        {
            **dict.fromkeys(_TESTS.split(), bool),
            "is_nested_int": lambda size: not isinstance(size, int) and size.node.is_nested_int(),
            "sym_and": lambda *tests: all(tests),
            "sym_or": lambda *tests: any(tests),
            "sym_eq": lambda a, b: [*a] == [*b] if isinstance(a, tuple | list) else a == b,
        },
    ),
}
"""By module: the parts of torch that are spared it, and what they get in its place."""


def _stand_in(name: str, bound: str) -> ModuleType:
    """Whatever else is asked of it comes from the real module."""

    def real(attribute: str) -> Any:
        import_module(name)
        return getattr(sys.modules[bound], attribute)

    module = ModuleType(bound)
    vars(module).update(_SPARED[name][1], __getattr__=real)
    return module


def _import(
    usual: Callable[..., ModuleType],
    name: str,
    globals: Any = None,
    locals: Any = None,
    fromlist: Any = (),
    level: int = 0,
) -> ModuleType:
    """Only a function's variables get a stand-in, so nothing keeps it."""
    if name in _SPARED and locals is None and globals and "sympy" not in sys.modules:
        part = ".".join(globals.get("__name__", "").split(".")[:2])
        if part in _SPARED[name][0]:
            return _stand_in(name, name if fromlist else name.partition(".")[0])
    return usual(name, globals, locals, fromlist, level)


@contextlib.contextmanager
def spared_imports() -> Iterator[None]:
    usual = builtins.__import__
    builtins.__import__ = ours = functools.partial(_import, usual)
    try:
        yield
    finally:
        if builtins.__import__ is ours:
            builtins.__import__ = usual
