"""Numbers and text as people read them."""

import re

_CONTROL = re.compile(
    r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Without the control characters that would drive a terminal or break an XML file."""
    return _CONTROL.sub("", text)


def three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    if abs(rounded) >= 100:
        return f"{value:,.0f}"
    return f"{rounded:#.3g}" if abs(rounded) >= 0.1 else f"{rounded:.2g}"


def _scaled(value: float, units: dict[str, float]) -> str:
    fitting = [unit for unit, size in units.items() if abs(value) >= 0.9995 * size]
    unit = fitting[-1] if fitting else next(iter(units))
    return f"{value:.0f} B" if unit == "B" else f"{three_digits(value / units[unit])} {unit}"


def duration(seconds: float) -> str:
    return _scaled(seconds, {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0})


def size(count: float) -> str:
    return _scaled(count, {"B": 1.0, "kB": 1e3, "MB": 1e6, "GB": 1e9})


def frequency(count: float) -> str:
    """Without its unit."""
    return three_digits(count) if count < 1e5 else _scaled(count, {"k": 1e3, "M": 1e6, "G": 1e9})


def rate(billions: float, unit: str) -> str:
    return _scaled(billions, {f"{prefix}{unit}/s": 1e3**n for n, prefix in enumerate("kMGT", -2)})


def with_unit(value: float, unit: str) -> str:
    if unit in ("s", "B"):
        return duration(value) if unit == "s" else size(value)
    if unit == "count":
        return f"{value:,.0f}"
    if unit == "B/s":
        return f"{size(value)}/s"
    if unit == "1/s":
        return f"{three_digits(value)}/s"
    return f"{value:.5g}" + ("" if unit in ("", "ratio", "fraction") else f" {unit}")


def power(fraction: float) -> str:
    """The smallest relative error that a check would have caught."""
    if fraction < 0.001:
        return f"{fraction:.1e}" if fraction else "exact"
    return f"{100 * fraction:.{2 if fraction < 0.1 else 3}g}%"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
