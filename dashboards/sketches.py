"""The geometry of the small charts. They are plain SVG, so a page of fifty needs no script."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from benchsys.report import numbers
from benchsys.spec.quantities import told_apart
from benchsys.store.browse.series import Point

_PADDING = 7
_GAP = 7  # between a label and the chart
_NARROW, _WIDER = 7.2, 5  # what a character of a label takes at most, and a wide one on top
_WIDE = re.compile(r"[A-Zmw%@]|[^ -~]")
_LABELS = 0.4  # of the width, at most
_APART = 26  # the room for a point that is not in the history, at the right
_LEAST_SPAN = 0.1  # of the values, so that a steady series looks flat


@dataclass(frozen=True)
class Sketch:
    width: int
    height: int
    left: float
    description: str
    line: str = ""
    band: str = ""
    dots: list[tuple[float, float]] = field(default_factory=list)
    failures: list[tuple[float, float]] = field(default_factory=list)
    ticks: list[tuple[float, str]] = field(default_factory=list)
    change: float | None = None
    extra: tuple[float, float] | None = None


def _scale(values: Sequence[float], start: float, stop: float) -> Callable[[float], float]:
    low, high = min(values, default=0.0), max(values, default=0.0)
    span = max(high - low, _LEAST_SPAN * max(abs(low), abs(high))) or 1.0
    middle = (low + high) / 2
    return lambda value: round(start + (0.5 + (value - middle) / span) * (stop - start), 1)


def _room(labels: Sequence[str]) -> int:
    widths = (_NARROW * len(label) + _WIDER * len(_WIDE.findall(label)) for label in labels)
    return math.ceil(max(widths, default=0))


def _labels(values: Sequence[float], unit: str, room: float) -> list[str]:
    """A unit that does not fit is left out, so that no digit is cut off."""
    labels = told_apart(values, unit)
    return labels if _room(labels) <= room else told_apart(values, "count")


def _path(points: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x},{y}" for x, y in points)


def history(
    points: Sequence[Point],
    unit: str,
    width: int,
    height: int,
    *,
    labelled: bool = False,
    change_run: int | None = None,
    extra: float | None = None,
    extra_failed: bool = False,
) -> Sketch:
    """A dashed line goes before `change_run`. Beside the history goes `extra`, or a failure."""
    values = [point.value for point in points if point.value is not None]
    shown = values + ([] if extra is None else [extra])
    y = _scale(shown, height - _PADDING - 2 * labelled, _PADDING + 2 * labelled)
    ends = sorted({min(shown), max(shown)}) if shown and labelled else []
    ends = ends[-1:] if ends and y(ends[0]) - y(ends[-1]) < 14 else ends
    labels = _labels(ends, unit, _LABELS * width)
    left = _GAP + _room(labels)
    right = width - _PADDING - _APART * (extra is not None or extra_failed)
    step = (right - left) / max(len(points) - 1, 1)
    placed = [(round(right - step * (len(points) - 1 - n), 1), p) for n, p in enumerate(points)]
    timed = [(x, p.value, p) for x, p in placed if p.value is not None]
    line = [(x, y(value)) for x, value, _ in timed]
    bounded = [(x, p.low, p.high) for x, _, p in timed if labelled and p.low and p.high]
    band = [(x, y(high)) for x, _, high in bounded] + [(x, y(low)) for x, low, _ in bounded[::-1]]
    failures, level = [], line[0][1] if line else height / 2
    for x, point in placed:  # a failure has no value, so it goes where the line last was
        if point.value is None:
            failures.append((x, level))
        else:
            level = y(point.value)
    changed = [x - step / 2 for x, point in placed[1:] if point.run_id == change_run]
    return Sketch(
        width,
        height,
        left,
        _described(values, len(failures), unit),
        _path(line),
        _path(band),
        dots=line[-1:],
        failures=failures + ([(width - _PADDING, level)] if extra_failed else []),
        ticks=list(zip(map(y, ends), labels, strict=True)),
        change=round(changed[0], 1) if changed else None,
        extra=None if extra is None else (width - _PADDING, y(extra)),
    )


def _described(values: Sequence[float], failures: int, unit: str) -> str:
    ends = " to ".join(numbers.with_unit(value, unit) for value in (*values[:1], *values[-1:]))
    parts = [f"{numbers.plural(len(values), 'value')}, from {ends}"] if values else []
    return ", ".join(parts + ([numbers.plural(failures, "failure")] if failures else []))


def trace(values: Sequence[float], unit: str, width: int, height: int) -> Sketch:
    points = [Point(0, 0, 0, None, "pass", False, "", value, None, None) for value in values]
    return history(points, unit, width, height, labelled=True)


def across(values: Sequence[float], start: float, stop: float) -> Callable[[float], float]:
    """A scale for samples in a row, which fills its width however close they are."""
    low, high = min(values), max(values)
    if low == high:
        return lambda value: (start + stop) / 2
    return lambda value: round(start + (value - low) / (high - low) * (stop - start), 1)


def ratio_place(ratio: float) -> float:
    """On an axis 140 wide with 1 in the middle. It is finest there, and any ratio fits it."""
    return round(70 + 66 * math.tanh(2.5 * math.log(max(ratio, 1e-9))), 1)
