"""Cells that are no numbers: truth values, and text that a spreadsheet must not run."""

import re

from benchsys.formats.source import FormatError

# Apostrophes count too, so that text which already starts with one comes back as it was.
_FORMULA = re.compile(r"['\s]*[=+\-@]|'*[\t\r]")


def as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def restored(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def truth(cell: str) -> bool:
    if cell.lower() not in ("", "0", "false", "no", "1", "true", "yes"):
        raise FormatError(f"{cell!r} is neither true nor false")
    return cell.lower() in ("1", "true", "yes")
