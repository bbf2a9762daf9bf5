"""A table as rows of text, whichever kind of file it came from."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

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


def of_records(records: Callable[[], Iterator[tuple[int, Mapping[str, Any]]]]) -> Table:
    """A column for each key that any record has."""
    names: dict[str, Any] = {}
    for _, record in records():
        names |= _flat(record)
    header = list(names)

    def rows() -> Iterator[tuple[int, Sequence[str]]]:
        for line, record in records():
            yield line, (*map(cell_text, map(_flat(record).get, header)), "")

    return Table(header, rows)


def _flat(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """An object's keys are columns of their own, except that `params` is one cell."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict) and (prefix or key.lower() not in ("params", "parameters")):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


@contextlib.contextmanager
def at(line: int) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"line {line}: {error}") from None
