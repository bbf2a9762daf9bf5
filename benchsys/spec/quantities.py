"""A measured quantity as people read it: in messages, on a terminal, in comments and on pages."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

_PREFIXES = ("", "k", "M", "G", "T", "P", "E")
_PREFIXED = re.compile(r"([kMGTP]?)((?:B|FLOP)(?:/s)?|FLOPS)")
_UNITLESS = ("", "count", "ratio")
_ATTACHED = {"": "", "%": "%", "x": "x", "×": "×", "1/s": "/s"}
_SMALL, _LARGE = 1e-3, 1e15  # beyond them, a number has an exponent
_SHORT = {"M": 1e6, "G": 1e9, "T": 1e12}
_MOST_DIGITS = 12


class Scale(NamedTuple):
    name: str
    size: float
    """In the metric's own unit."""


_TIMES = {
    Scale("ns", 1e-9): 0.0,
    Scale("us", 1e-6): 1e-6,
    Scale("ms", 1e-3): 1e-3,
    Scale("s", 1.0): 1.0,
    Scale("min", 60.0): 120.0,
    Scale("h", 3600.0): 7200.0,
}
"""Each with the time from which it is used."""


def _scales(unit: str) -> dict[Scale, float]:
    if unit == "s":
        return _TIMES
    if found := _PREFIXED.fullmatch(unit):
        sizes = {p: 1e3 ** (n - _PREFIXES.index(found[1])) for n, p in enumerate(_PREFIXES)}
        return {Scale(prefix + found[2], size): size for prefix, size in sizes.items()}
    if unit == "fraction":
        return {Scale("%", 0.01): 0.0}
    return {Scale("" if unit in _UNITLESS else unit, 1.0): 0.0}


def _scale(value: float, unit: str, digits: int = 3) -> Scale:
    """The multiple of the unit that suits the value. 999.6 ms rounds to 1 s, so it is in s."""
    scales = _scales(unit)
    chosen, *larger = scales
    if larger and not (value and math.isfinite(value)):
        return Scale(unit, 1.0)
    for each in larger:
        if _rounded(abs(value) / chosen.size, digits) * chosen.size < scales[each] * (1 - 1e-12):
            break
        chosen = each
    return chosen


def common_scale(values: Collection[float], unit: str) -> Scale:
    """For an axis: that of the middle value."""
    return _scale(sorted(values, key=abs)[len(values) // 2] if values else 1.0, unit)


def with_unit(value: float, unit: str, digits: int | None = None) -> str:
    """To so many significant digits: three, or four of a score.

    A unit that is not known stays as it is written, so the text may hold a user's.
    """
    if math.isnan(value):
        return "NaN"
    digits = digits or (4 if unit in ("", "fraction", "%") else 3)
    name, size = _scale(value, unit, digits)
    shown = value / size
    places = max(digits - 2, 0)  # of a percentage, so that a column of them lines up
    if name == "%" and (not shown or 10 ** (1 - places) <= abs(shown) < _LARGE):
        number = f"{shown:z,.{places}f}"
    elif unit == "count" and value % 1 == 0 and abs(value) < _LARGE:
        number = f"{value:z,.0f}"
    else:
        scaled = len(_scales(unit)) > 1 or name in ("%", "x", "×")
        zeros = name == "1/s" or (scaled and name not in ("B", "%"))
        number = _number(shown, digits, zeros, {} if scaled else _SHORT)
    return number + _ATTACHED.get(name, f" {name}")


def told_apart(values: Sequence[float], unit: str) -> list[str]:
    """With as many more digits as it takes for different values to read differently."""
    usual = [with_unit(value, unit) for value in values]
    finer = ([with_unit(v, unit, digits) for v in values] for digits in range(4, _MOST_DIGITS + 1))
    different = len(set(values))
    if len(set(usual)) == different:
        return usual
    return next((texts for texts in finer if len(set(texts)) == different), usual)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _number(value: float, digits: int, zeros: bool, letters: Mapping[str, float]) -> str:
    """`zeros`: whether those at the end stay, as in 1.50. `letters` shorten a large number."""
    rounded = _rounded(value, digits)
    if not rounded or math.isinf(value):
        return f"{value:zg}"
    if not _SMALL <= abs(rounded) < _LARGE:
        return f"{value:.{digits - 1}e}"
    fitting = [(letter, size) for letter, size in letters.items() if abs(rounded) >= size]
    letter, size = fitting[-1] if fitting else ("", 1.0)
    decimals = max(digits - 1 - math.floor(math.log10(abs(rounded) / size)), 0)
    text = f"{value / size:,.{decimals}f}"
    return (text if zeros or not decimals else text.rstrip("0").removesuffix(".")) + letter
