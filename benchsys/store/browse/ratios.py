"""The order of changes by their size, in SQL."""

from typing import Any

from sqlalchemy import case

_UNBOUNDED = 1e300


def size_of(ratio: Any) -> Any:
    """As `Row.size`."""
    return case((ratio >= 1, ratio), (ratio > 0, 1 / ratio), else_=_UNBOUNDED)
