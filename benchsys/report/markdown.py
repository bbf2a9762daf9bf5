"""Users' text in Markdown. Inside code, the hosts read no markup, mention or reference."""

import re
from collections.abc import Iterable

from benchsys.report.numbers import printable

_LINE, _LINES = 400, 8


def _line(text: str, limit: int = _LINE) -> str:
    flat = " ".join(printable(text).splitlines())
    return flat if len(flat) <= limit else flat[: limit - 1] + "…"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    flat = _line(text).strip()
    ticks, pad = _ticks(flat, 1), " " if "`" in flat else ""
    return f"{ticks}{pad}{flat}{pad}{ticks}" if flat else ""


def cell(text: str) -> str:
    """A table splits at a bar even inside code, unless it is escaped."""
    return code(text).replace("\\|", "\\\u200b|").replace("|", "\\|")


def block(lines: Iterable[str], command: str = "", most: int = _LINES) -> str:
    """Each line is indented, since GitLab takes one that starts with a slash for a command."""
    kept = [_line(line) for line in lines]
    kept[most:] = ["…"] if len(kept) > most else []
    body = "\n".join(f" {line}" for line in [*kept, *([_line(command, 2000)] if command else [])])
    fence = _ticks(body, 3)
    return f"{fence}text\n{body}\n{fence}"
