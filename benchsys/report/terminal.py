"""Printing lines on a terminal or into a CI log."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from benchsys.report import numbers


def show(lines: Iterable[Text]) -> None:
    """Only commands and links run past the margin, so that they can be copied whole."""
    console = Console(highlight=False, soft_wrap=True)
    for line in lines:
        whole = line.plain.lstrip().startswith(("benchsys ", "https://", "http://"))
        wrap = len(line) > console.width and not whole
        console.print(_wrapped(line, console) if wrap else line)


def _wrapped(line: Text, console: Console) -> Text:
    depth = len(line) - len(line.plain.lstrip())
    parts = line[depth:].wrap(console, max(console.width - depth - 2, 20), overflow="fold")
    for part in parts:
        part.rstrip()
    return Text(" " * depth).append(Text("\n" + " " * (depth + 2)).join(parts))


def text(content: str, style: str = "", indent: str = "") -> Text:
    """Users' text as it is: never read as markup."""
    return Text(indent + numbers.printable(content), style)
