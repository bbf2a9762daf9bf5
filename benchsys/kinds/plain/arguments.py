"""Which of a plain benchmark's functions is given what."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from benchsys.errors import UsageError
from benchsys.spec.binding import Function, bind, parameters, positional_names


def with_input(function: Function, value: Any, values: Mapping[str, Any]) -> Function:
    """A call without arguments. The input comes first, unless it is None or there is no place."""
    return binder(function, value is not None, values)(value)


def binder(
    function: Function, has_input: bool, values: Mapping[str, Any]
) -> Callable[[Any], Function]:
    """`with_input` for many inputs. It binds by position, which saves a short call 100 ns."""
    first = (None,) if has_input and _takes_positional(function) else ()
    bound = bind(function, values, len(first))
    named = bound.keywords if bound is not function and isinstance(bound, functools.partial) else {}
    rest: tuple[Any, ...] = ()
    if signature := _signature(function):
        try:
            call = signature.bind(*first, **named)
        except TypeError as error:
            name = getattr(function, "__name__", "the function")
            raise UsageError(
                f"{name} cannot be called with what the grid and the set-up give: {error}"
            ) from None
        rest, named = call.args[len(first) :], call.kwargs
    if first:
        return lambda value: functools.partial(function, value, *rest, **named)
    whole = functools.partial(function, *rest, **named) if rest or named else function
    return lambda _: whole


def _signature(function: Function) -> inspect.Signature | None:
    """Many functions that are written in C have none."""
    try:
        return inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return None


def _takes_positional(function: Function) -> bool:
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return True
    return any(p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD) for p in declared)


def asks_for_input(function: Function, position: int, values: Mapping[str, Any]) -> bool:
    """Whether it needs an argument at this position that is no parameter of the grid."""
    names = positional_names(function)[position : position + 1]
    needed = {p.name for p in parameters(function) if p.default is p.empty}
    return any(name in needed and name not in values for name in names)


def answer(
    function: Function, first: tuple[Any, ...], value: Any, values: Mapping[str, Any]
) -> Any:
    """Call it with `first`, then the input if it asks for that, then the parameters it names."""
    given = (*first, value) if asks_for_input(function, len(first), values) else first
    return bind(function, values, len(given))(*given)
