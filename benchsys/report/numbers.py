"""Numbers and text as people read them."""

import re

from benchsys.spec.quantities import with_unit as with_unit

_CONTROL = re.compile(
    r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Without the control characters that would drive a terminal or break an XML file."""
    return _CONTROL.sub("", text)


def duration(seconds: float) -> str:
    return with_unit(seconds, "s")


def size(count: float) -> str:
    return with_unit(count, "B")


def share(fraction: float, digits: int = 2) -> str:
    return with_unit(fraction, "fraction", digits)


def power(fraction: float) -> str:
    """The smallest relative error that a check would have caught."""
    if fraction < 0.001:
        return with_unit(fraction, "ratio", 2) if fraction else "exact"
    return with_unit(100 * fraction, "", 2 if fraction < 0.1 else 3) + "%"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
