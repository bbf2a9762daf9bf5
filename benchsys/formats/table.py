"""A table as rows of text, whichever kind of file it came from."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from benchsys.formats.source import FormatError


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Callable[[], Iterator[tuple[int, Sequence[str]]]]
    """From the start each time, with their line numbers. Each ends with an extra empty cell."""
    point_is_usual: bool = True
    escaped: bool = False
    """Whether text that looks like a formula has an apostrophe before it."""


def cell_text(value: object) -> str:
    """A typed cell, as a CSV file would have it."""
    if isinstance(value, dict | list):
        return json.dumps(value, default=str)
    if isinstance(value, timedelta):
        return f"{value.total_seconds()} s"
    return "" if value is None else str(value)


@contextlib.contextmanager
def at(line: int) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"line {line}: {error}") from None
