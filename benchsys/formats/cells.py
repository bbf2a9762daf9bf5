"""Text that a spreadsheet must not run as a formula."""

import re

# Apostrophes count too, so that text which already starts with one comes back as it was.
_FORMULA = re.compile(r"['\s]*[=+\-@]|'*[\t\r]")


def as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def restored(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
