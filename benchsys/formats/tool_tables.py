"""The CSV file of a known tool, as rows of named cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchsys.formats import dates, decimals, measures
from benchsys.formats.source import FormatError, Hints
from benchsys.formats.table import Table


@dataclass(frozen=True)
class Rows:
    names: Sequence[str]
    lines: list[tuple[int, dict[str, str]]]
    _number: Callable[[str], tuple[float, str] | None]
    _hints: Hints

    def number(self, row: dict[str, str], name: str) -> float | None:
        """None for a cell that holds no value."""
        try:
            found = self._number(row.get(name, ""))
            if found and found[1]:
                raise FormatError(f"{row[name][:60]!r} is not a plain number")
        except FormatError as error:
            raise FormatError(f"column {name!r}: {error}") from None
        return found[0] if found else None

    def parameter(self, row: dict[str, str], name: str) -> float | str:
        """A number is the same parameter however a spreadsheet wrote it."""
        cell = row.get(name, "")
        return (
            number if is_number(cell) and (number := self.number(row, name)) is not None else cell
        )

    def column(self, name: str) -> list[str]:
        return [row[name] for _, row in self.lines if row[name].lower() not in decimals.MISSING]

    def day_first(self, name: str) -> bool | None:
        told = self._hints.day_first
        return dates.day_comes_first(self.column(name)) if told is None else told


def read(table: Table, names: Sequence[str], hints: Hints) -> Rows:
    """`names` is the header, as the reader wants to call it."""
    if twice := [name for name in names if names.count(name) > 1]:
        raise FormatError(f"two columns are called {twice[0]!r}")
    lines = [
        (line, {name: measures.cleaned(cell) for name, cell in zip(names, row, strict=False)})
        for line, row in table.rows()
    ]
    cells = (cell for _, row in lines for cell in row.values() if is_number(cell))
    mark = hints.decimal or decimals.decimal_mark(cells)
    return Rows(names, lines, decimals.reader(mark, table.point_is_usual), hints)


def is_number(cell: str) -> bool:
    parts = decimals.split(cell)
    return bool(parts and not parts[1] and decimals.is_written_well(parts[0]))
