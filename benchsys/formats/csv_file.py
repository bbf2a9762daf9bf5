"""CSV, read as people save it and written so that a spreadsheet runs none of it."""

import contextlib
import csv
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from benchsys.formats import columns, source
from benchsys.formats.cells import as_text
from benchsys.formats.source import FormatError
from benchsys.formats.table import Table
from benchsys.spec.dump import Rows

_DELIMITERS = ",;\t|"
_LINES_ABOVE = 50
_WRITERS: dict[str, Callable[[Any], str]] = {
    "str": as_text,
    "json": as_text,
    "time": lambda time: time.isoformat(),
    "bool": lambda flag: "true" if flag else "false",
}


def table(
    path: Path, familiarity: Callable[[Sequence[str]], int] = columns.familiarity
) -> Table | None:
    """None if no line near the top is a header."""
    csv.field_size_limit(source.LINE_BYTES)
    with source.text(path) as file:
        top = list(itertools.islice(file, _LINES_ABOVE))
    candidates = [
        (familiarity(cells), -number, len(cells), delimiter, cells)
        for delimiter in _DELIMITERS
        for number, line in enumerate(top)
        if len(line) < 1 << 20 and (cells := _cells(line, delimiter))
        if len(cells) > 1 or delimiter == ","
    ]
    score, above, _, delimiter, header = max(candidates, default=(0, 0, 0, ",", []))
    if not score:
        return None
    while not header[-1].strip():
        header.pop()
    return Table(header, lambda: _rows(path, -above + 1, delimiter, header), delimiter != ";", True)


def _cells(line: str, delimiter: str) -> list[str]:
    with contextlib.suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return []


def _rows(
    path: Path, above: int, delimiter: str, header: list[str]
) -> Iterator[tuple[int, Sequence[str]]]:
    width = len(header)
    blank = " \t-:" if delimiter == "|" else None  # Markdown has a rule below the header
    with source.text(path) as file:
        lines = itertools.islice(file, above, None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                line = above + reader.line_num
                usual = len(row) == width and row[0] != header[0] and row[0].strip(blank)
                if not usual and (not "".join(row).strip(blank) or row[:width] == header):
                    continue
                if len(row) != width:
                    if row[0].startswith(("#", "```")):
                        continue
                    if len(row) < width or "".join(row[width:]).strip():
                        cause = "it is cut short" if len(row) < width else "a cell needs quotes"
                        raise FormatError(
                            f"line {line} has {len(row)} cells, and the header {width}: {cause}"
                        )
                row.append("")
                yield line, row
        except csv.Error as error:
            raise FormatError(f"line {above + reader.line_num}: {error}") from None


def write_values(types: Mapping[str, str], batches: Iterable[Rows], out: IO[bytes]) -> None:
    out.write(f"{','.join(types)}\n".encode())
    for batch in batches:
        cells, quoting = [], csv.QUOTE_MINIMAL
        for name, column in batch.columns.items():
            if writer := _WRITERS.get(types[name]):
                written = {cell: writer(cell) for cell in set(column) - {None}}
                column = list(map(written.get, column))
                if any("\r" in cell or cell[:1] == " " for cell in written.values()):
                    quoting = csv.QUOTE_ALL  # the csv module would leave those bare
            cells.append(column)
        text = io.StringIO()
        writer_of = csv.writer(text, lineterminator="\n", quoting=quoting)  # type: ignore[arg-type]
        writer_of.writerows(zip(*cells, strict=True))
        out.write(text.getvalue().encode())
