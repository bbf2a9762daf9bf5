"""Reading the options of a check, for a job or for a call of `verify`, which `who` names."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from benchsys.errors import UsageError
from benchsys.spec.binding import Function
from benchsys.spec.formats import Format
from benchsys.spec.inputs import FLOAT8_DTYPES, FLOAT_DTYPES
from benchsys.spec.job import several

Tolerance = float | tuple[float, float] | Mapping[str, Any]
NonFinite = Function | bool | str | float | Sequence[str | float]
DTYPES = (*FLOAT_DTYPES, *FLOAT8_DTYPES)
_NONFINITE = ("nan", "inf", "-inf")


def formats(declared: Any, who: str) -> dict[str, Format]:
    """By a pattern for the names of inputs."""
    declared = declared or {}
    if not isinstance(declared, Mapping):
        raise UsageError(f'{who}: rounds is a dict, as in {{"weight": "int8"}}')
    return {name: f if isinstance(f, Format) else Format(f) for name, f in declared.items()}


def changeable(in_place: bool | str | Sequence[str]) -> bool | tuple[str, ...]:
    """The names of the inputs that an implementation may change, or True for all."""
    return several(in_place) if isinstance(in_place, Iterable) else bool(in_place)


def nonfinite_values(promised: Any, who: str) -> bool | tuple[float, ...]:
    """The non-finite values that it promises to handle, or True for all."""
    if not (promised and isinstance(promised, str | float | list | tuple | set)):
        return bool(promised)
    names = {str(value).removeprefix("+") for value in several(promised)}
    if not names <= set(_NONFINITE):
        raise UsageError(
            f"{who}: nonfinite takes True, or any of {', '.join(map(repr, _NONFINITE))}: "
            f"got {promised!r}"
        )
    return tuple(float(name) for name in _NONFINITE if name in names)


def pinned_tolerance(pinned: Any, dtype: str, who: str) -> tuple[float, float] | None:
    """(rtol, atol), if they are pinned for this dtype."""
    if isinstance(pinned, Mapping) and set(pinned) <= set(DTYPES):
        pinned = pinned.get(dtype)
    match pinned:
        case None:
            return None
        case float() | int() if pinned >= 0:
            return pinned, pinned
        case (float() | int() as rtol, float() | int() as atol) if min(rtol, atol) >= 0:
            return rtol, atol
        case {} if set(pinned) <= {"rtol", "atol"}:
            return pinned.get("rtol", 0.0), pinned.get("atol", 0.0)
    raise UsageError(f"{who}: tolerance must be (rtol, atol), or a dict of them by dtype")
