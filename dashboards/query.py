"""A request's parameters, checked."""

from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote, urlencode

from flask import request

from benchsys.errors import UsageError
from benchsys.store.browse.paging import Window

_MAX_TEXT = 200
_MAX_DIGITS = 15  # a page's offset must still fit 63 bits


def text(name: str) -> str:
    value = request.args.get(name, "")
    if len(value) > _MAX_TEXT or "\0" in value:
        raise UsageError(f"{name} must be text of at most {_MAX_TEXT} characters")
    return value


def number(name: str) -> int | None:
    if not (value := text(name)):
        return None
    if not (value.isascii() and value.isdecimal() and len(value) <= _MAX_DIGITS and int(value)):
        raise UsageError(f"{name} must be a positive whole number, not {value!r}")
    return int(value)


def choice(name: str, allowed: Collection[str]) -> str:
    """Empty if it is not given."""
    if (value := text(name)) and value not in allowed:
        raise UsageError(f"{name} must be one of {', '.join(allowed)}; not {value!r}")
    return value


def window(size: int | None, name: str = "page") -> Window:
    return Window(number(name) or 1, size)


def address(parameters: Mapping[str, Any]) -> str:
    """Of this page."""
    path = quote(request.script_root + request.path)
    return path + (f"?{urlencode(parameters)}" if parameters else "")
