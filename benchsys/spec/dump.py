"""What one store hands to another."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Rows:
    """Some rows of one table, by column. A JSON column holds its text."""

    table: str
    columns: dict[str, Sequence[Any]]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))


@dataclass(frozen=True)
class Dump:
    """A whole store. Each table comes after those that it refers to."""

    schema: str
    types: dict[str, dict[str, str]]
    """By table and column: int, float, bool, str, json or time."""
    counts: dict[str, int]
    rows: Iterable[Rows]
