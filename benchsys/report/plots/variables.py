"""What tells a job's cases apart, and the split of its results into those that differ only along
a plot's axes."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchsys.report.plots.axes import one_line
from benchsys.spec.case import describe
from benchsys.spec.result import Result

Value = float | tuple[float, ...] | str
IMPL, THREADS = "impl", "threads"
_SHAPE = re.compile(r"[\[(]?\d+((x|, ?)\d+)+[\])]?")
_UNSET, _LONGEST_SHAPE = "unset", 16
_LARGEST = 1e100  # beyond it an axis's arithmetic could overflow


@dataclass(frozen=True)
class Entry:
    result: Result
    values: dict[str, Value]
    """By variable: the parameters, each element of a shape as `shape[0]`, and the threads."""
    elements: dict[str, str]
    """The variables that are elements, each with its parameter."""
    impl: str

    def __getitem__(self, name: str) -> Value:
        return self.impl if name == IMPL else self.values.get(name, _UNSET)


def _value(given: Any) -> Value:
    """Other tools' files give numbers and shapes as text."""
    if isinstance(given, str) and _SHAPE.fullmatch(given):
        given = re.findall(r"\d+", given)
    if isinstance(given, list | tuple) and 0 < len(given) <= _LONGEST_SHAPE:
        items = [item for item in map(_value, given) if isinstance(item, float)]
        if len(items) == len(given):
            return tuple(items)
    elif not isinstance(given, bool):
        try:
            if abs(number := float(given)) < _LARGEST:
                return number
        except (TypeError, ValueError, OverflowError):
            pass
    return describe({"": given})[1:]


def entry(result: Result, with_timer: bool = False) -> Entry:
    case = result.case
    values = {name + "_" * (name == IMPL): _value(given) for name, given in case.params.items()}
    elements = {}
    for name, value in list(values.items()):
        for place, item in enumerate(value) if isinstance(value, tuple) else ():
            values[f"{name}[{place}]"], elements[f"{name}[{place}]"] = item, name
    values[THREADS if THREADS not in values else "torch threads"] = float(case.threads)
    timer = f" ({case.timer})" if with_timer else ""
    return Entry(result, values, elements, (case.impl or case.job) + timer)


def word(value: Value) -> str:
    if isinstance(value, tuple):
        return "x".join(map(word, value))
    return value if isinstance(value, str) else f"{value:.15g}"


def ordered(values: Iterable[tuple[Value, ...]]) -> list[tuple[Value, ...]]:
    """Numbers and shapes by their size, and then text."""

    def key(value: Value) -> tuple[float, tuple[float, ...], str]:
        if isinstance(value, str):
            return math.inf, (), value
        return (math.prod(value), value, "") if isinstance(value, tuple) else (value, (), "")

    return sorted(set(values), key=lambda several: list(map(key, several)))


def distinct(entries: Sequence[Entry], *names: str) -> int:
    return len({tuple(one[name] for name in names) for one in entries})


def names_in(entries: Iterable[Entry]) -> list[str]:
    return list({name: None for one in entries for name in one.values})


def varying(entries: Sequence[Entry]) -> list[str]:
    """Those with the most values first. A shape stands before its elements."""
    counts = {name: distinct(entries, name) for name in names_in(entries)}
    return sorted((name for name in counts if counts[name] > 1), key=lambda name: -counts[name])


def numeric(entries: Sequence[Entry], name: str) -> bool:
    return all(isinstance(one[name], float) for one in entries)


def owners(entries: Iterable[Entry]) -> dict[str, str]:
    return {name: owner for one in entries for name, owner in one.elements.items()}


def equal_to(entries: Sequence[Entry], name: str) -> list[str]:
    """The variables that always have its value, as the sides of a square do; itself first."""
    others = (other for other in varying(entries) if other != name)
    return [name, *(other for other in others if all(e[other] == e[name] for e in entries))]


def default_x(entries: Sequence[Entry]) -> list[str]:
    """The number or shape with the most values. If it gives no lines, all that varies, at once."""
    names, owner = varying(entries), owners(entries)
    sizes = [n for n in names if any(not isinstance(one[n], str) for one in entries)]
    if not (sizes := [name for name in sizes if name not in owner]):
        return []
    best = min(sizes, key=lambda name: name == THREADS)
    elements = [name for name in names if owner.get(name) == best]
    if elements and numeric(entries, elements[0]):
        same = equal_to(entries, elements[0])
        if set(elements) <= set(same):
            return elements[:1]
    whole = [name for name in names if name not in owner and name != THREADS]
    others = [name for name in whole if name not in equal_to(entries, best)]
    lonely = distinct(entries, best, *others) < 2 * distinct(entries, *others)
    return whole if others and lonely else [best]


def split(entries: Sequence[Entry], free: Collection[str]) -> list[tuple[str, list[Entry]]]:
    """The groups that agree in every variable but the free ones, each with the words for that."""
    owner = owners(entries)
    opened = {owner[name] for name in free if name in owner}
    fixed = [
        name
        for name in names_in(entries)
        if name not in free and (name not in owner or owner[name] in opened - {*free})
    ]

    def value(one: Entry, name: str) -> Value:
        """A shape with a free element is told by its other elements."""
        return _UNSET if name in opened and isinstance(one[name], tuple) else one[name]

    groups = defaultdict(list)
    for one in entries:
        groups[tuple(value(one, name) for name in fixed)].append(one)
    return [(_words(dict(zip(fixed, key, strict=True))), groups[key]) for key in ordered(groups)]


def _words(values: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={word(value)}" for name, value in values.items() if value != _UNSET)


def subtitle(one: Entry, words: str, versioned: bool = True) -> str:
    case = one.result.case
    version = f"version {case.version}" if versioned and case.version != "1" else ""
    parts = (case.dtype, words, version, one.result.hardware)
    return " · ".join(one_line(part, 120) for part in parts if part)
