"""The scale, the range and the ticks of an axis."""

import itertools
import math
from collections.abc import Collection, Sequence

from benchsys.report import numbers
from benchsys.report.plots.description import Axis

_LOG_FROM = 10  # the largest value over the smallest
_MOST_TICKS, _MOST_NAMES, _NAME_LENGTH = 8, 16, 22


def one_line(text: str, length: int = 200) -> str:
    text = " ".join(numbers.printable(text).split())
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def measured(title: str, values: Collection[float], scale: str = "", zero: bool = True) -> Axis:
    """For a metric. `scale` is `log` or `linear`; a value of 0 or less rules the first out."""
    low, high = min(values, default=0.0), max(values, default=1.0)
    if low > 0 and (scale == "log" or (not scale and high >= _LOG_FROM * low)):
        ends = _padded_log(low, high)
        return Axis(title, ends, True, _log_ticks(*ends))
    if zero and low >= 0:
        return Axis(title, (0.0, 1.08 * high or 1.0))
    return Axis(title, _padded(low, high))


def numbered(title: str, values: Collection[float]) -> Axis:
    """For a parameter: on the scale that spreads its values best, and with ticks at them."""
    order = sorted(set(values))
    log = order[0] > 0 and _least_gap(list(map(math.log, order))) > _least_gap(order)
    ends = (_padded_log if log else _padded)(order[0], order[-1])
    places = list(map(math.log, order)) if log else order
    room = (places[-1] - places[0]) / _MOST_TICKS * 0.99
    ticks, last = [], -math.inf
    for value, place in zip(order, places, strict=True):
        if place - last >= room:
            ticks.append((value, _number(value)))
            last = place
    return Axis(title, ends, log, ticks)


def named(title: str, names: Sequence[str]) -> Axis:
    """Each name stands at its index."""
    step = math.ceil(len(names) / _MOST_NAMES)
    ticks = [(float(n), one_line(name, _NAME_LENGTH)) for n, name in enumerate(names)][::step]
    return Axis(title, (-0.5, len(names) - 0.5), ticks=ticks)


def _least_gap(order: Sequence[float]) -> float:
    """As a share of the whole span."""
    gaps = [b - a for a, b in itertools.pairwise(order)]
    return round(min(gaps) / (sum(gaps) or 1.0), 9) if gaps else 1.0


def _padded(low: float, high: float) -> tuple[float, float]:
    margin = 0.06 * (high - low) or 0.05 * abs(high) or 1.0
    return low - margin, high + margin


def _padded_log(low: float, high: float) -> tuple[float, float]:
    factor = max(math.exp(0.06 * (math.log(high) - math.log(low))), 1.15)
    return low / factor, high * factor


def _log_ticks(low: float, high: float) -> list[tuple[float, str]]:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for digits in ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8), (1, 2, 5), (1,)):
        ticks = [v for e in decades for d in digits if low <= (v := float(f"{d}e{e}")) <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    return [(value, _number(value)) for value in ticks[:: math.ceil(len(ticks) / _MOST_TICKS) or 1]]


def _number(value: float) -> str:
    return numbers.with_unit(value, "count", 6)
