"""Passing grid values, by name, to the user's functions that ask for them."""

import functools
import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any

Function = Callable[..., Any]

RESERVED = ("dtype", "device", "threads")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def parameters(function: Function) -> list[Parameter]:
    """A callable's parameters; none if it has no signature, or one that says nothing."""
    try:
        found = list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except (TypeError, ValueError):
        return []
    says_nothing = [p.kind for p in found] == [Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD]
    return [] if says_nothing else found


def positional_names(function: Function) -> list[str]:
    return [p.name for p in parameters(function) if p.kind in _POSITIONAL]


def bind(function: Function, values: Mapping[str, Any], positional: int = 0) -> Function:
    """`function` with the values that it names after its first `positional` arguments.

    One that takes **kwargs gets every grid value, but the reserved ones only by name.
    """
    declared = parameters(function)
    named = {p.name for p in declared if p.kind in _NAMED}
    if any(p.kind is Parameter.VAR_KEYWORD for p in declared):
        named |= set(values) - set(RESERVED)
    named -= set(positional_names(function)[:positional])
    wanted = {name: value for name, value in values.items() if name in named}
    return functools.partial(function, **wanted) if wanted else function


def evaluate(option: Any, values: Mapping[str, Any]) -> Any:
    """An option that is either a plain value or a function of the case's parameters."""
    return bind(option, values)() if callable(option) else option
