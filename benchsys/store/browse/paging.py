"""A page of a long list."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Select, func, select

from benchsys.errors import NotStoredError
from benchsys.store.database import Database

T = TypeVar("T")


@dataclass(frozen=True)
class Window:
    number: int = 1
    size: int | None = None
    """None puts everything on one page."""

    @property
    def start(self) -> int:
        return (self.number - 1) * (self.size or 0)

    def cut(self, query: Select[Any]) -> Select[Any]:
        return query.limit(self.size).offset(self.start)

    def holding(self, place: int | None) -> "Window":
        """Moved to the page of the item at this place, which counts from 0."""
        return self if place is None or not self.size else Window(place // self.size + 1, self.size)

    def page(self, items: list[T], total: int) -> "Page[T]":
        pages = math.ceil(total / self.size) if self.size else 1
        return Page(items, total, self.number, max(pages, 1))


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    total: int
    number: int
    pages: int

    def __post_init__(self) -> None:
        if self.number > self.pages:
            raise NotStoredError(f"there is no page {self.number}: the last is {self.pages}")


def place_of(database: Database, query: Select[Any], wanted: int | None, *order: Any) -> int | None:
    """Among the ids that the query selects, from 0. None if it is not one of them."""
    if wanted is None:
        return None
    number, place = query.add_columns(func.row_number().over(order_by=order)).subquery().c
    with database.transaction() as connection:
        found: int | None = connection.scalar(select(place - 1).where(number == wanted))
    return found


def ids_on_page(
    database: Database, query: Select[Any], window: Window, *order: Any
) -> tuple[Sequence[int], int]:
    """With the count of all that the query selects."""
    counting: Any = query.add_columns(func.count().over()).order_by(*order)
    with database.transaction() as connection:
        rows: Sequence[Any] = connection.execute(window.cut(counting)).all()
    return [row[0] for row in rows], rows[0][1] if rows else count(database, query)


def count(database: Database, query: Select[Any]) -> int:
    with database.transaction() as connection:
        return connection.scalar(select(func.count()).select_from(query.subquery())) or 0
