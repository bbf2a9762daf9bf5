"""A page of a long list."""

import math
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Select

from benchsys.errors import NotStoredError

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
