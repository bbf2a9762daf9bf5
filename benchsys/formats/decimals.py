"""Numbers with a decimal point or comma, and with their thousands marked."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable

from benchsys.formats.source import FormatError

MISSING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "null", "none", "nil"})
_NOT_COMPUTED = ("#DIV/0!", "#NUM!", "#VALUE!")
_NUMBER = re.compile(r"([-+]?(?:[\d.,][\d.,]*(?:e[-+]?\d+)?|nan|inf|infinity))\s*(\D.*)?", re.I)
_SPACING = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_MARGIN = re.compile(r"(?<=\d) ?(±|\+/-) ?[\d.,]+(?![\d.,]| ?%)|(?<=\w) ?\(?(±|\+/-).*")
"""The unit stays, from `12 ± 1 ms` as from `12 ms ± 30 us`."""
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WRITTEN = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other}]\d\d\d?)*[{other}]\d{{3}})([{mark}]\d*)?(e[-+]?\d+)?",
        re.I,
    )
    for mark, other in (".,", ",.")
}


def split(cell: str) -> tuple[str, str] | None:
    """The number and what follows it, as in `1 234,5 ms`; None if the cell starts with none."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    found = _NUMBER.fullmatch(_MARGIN.sub("", _SPACING.sub("", text)))
    if not found or not re.search(r"\d|n", found[1], re.I):
        return None
    return None if found[1][-1].isalpha() and found[2] else (found[1], found[2] or "")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """That of the first number which can be read in one way only."""
    for cell in cells:
        if ("." in cell or "," in cell) and (parts := split(cell)):
            marks = [mark for mark, written in _WRITTEN.items() if written.fullmatch(parts[0])]
            if len(marks) == 1:
                return marks[0]
    return None


def reader(mark: str | None, point_is_usual: bool) -> Callable[[str], tuple[float, str] | None]:
    """It gives a cell's number and unit, or None for a cell that holds no value."""
    plain = mark == "." or (mark is None and point_is_usual)

    def read(cell: str) -> tuple[float, str] | None:
        if plain:
            try:
                return float(cell), ""
            except ValueError:
                pass
        if cell.strip().lower() in MISSING:
            return None
        if cell.strip() in _NOT_COMPUTED:
            return math.nan, ""
        if (parts := split(cell)) is None:
            raise FormatError(f"{cell[:60]!r} is not a number")
        digits, unit = parts
        if mark is None and _EITHER.fullmatch(digits) and not (plain and "." in digits):
            raise FormatError(
                f"{cell!r} may have a decimal mark or a thousands mark: "
                "give --decimal point or --decimal comma"
            )
        if not digits[-1].isalpha() and not _WRITTEN[mark or "."].fullmatch(digits):
            name = "comma" if mark == "," else "point"
            raise FormatError(f"{cell[:60]!r} is not a number with a decimal {name}, like the rest")
        bare = digits.replace("." if mark == "," else ",", "")
        return float(bare.replace(",", ".")), unit

    return read


def is_written_well(digits: str) -> bool:
    """Unlike a version or a dotted date."""
    return digits[-1].isalpha() or any(written.fullmatch(digits) for written in _WRITTEN.values())
