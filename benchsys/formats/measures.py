"""What the readers of tools that name their own metrics share."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from benchsys.formats import quantities, units
from benchsys.formats.columns import plain
from benchsys.formats.source import Hints
from benchsys.spec.imported import ImportedRun, Origin, Quantity, Reading, Subject
from benchsys.spec.metrics import Direction

UNKNOWN_DEVICE = "unknown"
SUITE = "suite"
"""The parameter that keeps apart the results of one name which were run in different ways."""
STATISTICS = ("median", "p50", "typical", "mean", "avg", "average", "trimmean")
"""Of one measurement, the first of these that a file has is watched."""
REMARK = re.compile(r"(^|_)(description|remarks?|notes?|comments?)$")
_STATISTIC = re.compile(rf"(?:^|_)({'|'.join(STATISTICS)}|p\d+(?:_\d+)?)(?=_|$)")


class Found(NamedTuple):
    runs: list[ImportedRun]
    notes: Sequence[str] = ()


def cleaned(text: str) -> str:
    """One name, however it was typed or saved."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def device(text: str | None) -> str:
    return cleaned(text or "").lower().removesuffix(".") or UNKNOWN_DEVICE


def usual_metric(unit: str) -> str:
    """The name of a value of which only the stored unit is known."""
    if unit.endswith("/s"):
        return "bytes_per_second" if unit == "B/s" else "throughput"
    return quantities.metric_name("", units.Unit(unit)) or plain(unit) or "value"


def quantity(name: str, unit_text: str, hints: Hints) -> tuple[Quantity, units.Unit]:
    """The unit is the one that --unit gives for this name, the file's, or else any from --unit."""
    stem, written = units.split_unit(name)
    given = {plain(key): text for key, text in hints.units.items()}
    own = given.get(plain(name)) if name else None
    text = own or unit_text or written or given.get("", "")
    unit = units.unit(text)
    metric = quantities.metric_name(plain(stem), unit) if stem else usual_metric(unit.name)
    what = quantities.quantity(metric or usual_metric(unit.name), unit)
    if what.assumed and unit.name:
        by_unit = quantities.quantity(plain(unit.name), unit)
        what = by_unit._replace(metric=what.metric)
    return what, unit


def unwatched(what: Quantity) -> Quantity:
    return quantities.secondary(what.metric, what.unit)


def bounded(
    subject: Subject, what: Quantity, value: float, low: float | None, high: float | None
) -> Reading:
    """Bounds that do not enclose the value are something else, such as a deviation."""
    if low is None or high is None or not low <= value <= high:
        low = high = None
    return quantities.reading(subject, what, value, None, low, high)


def typed(value: Any) -> Any:
    """A parameter is the same whether it was written 8, 8.0 or "8"."""
    if isinstance(value, str):
        text = cleaned(value)
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        if re.fullmatch(r"-?(0|[1-9]\d{0,18})", text):
            return int(text)
        if not re.fullmatch(r"-?\d+\.\d+(e[-+]?\d\d?)?|-?\d+e[-+]\d\d?", text, re.I):
            return text
        value = float(text)
    if isinstance(value, float):
        return int(value) if value.is_integer() else value if math.isfinite(value) else str(value)
    return value


def params_text(params: Mapping[str, Any]) -> str:
    values = {name: typed(value) for name, value in params.items() if value not in (None, "")}
    return json.dumps(json.loads(json.dumps(values, sort_keys=True), parse_constant=str))


def merged(readings: Iterable[Reading]) -> tuple[list[Reading], int]:
    """Repetitions become the samples of one value. Also gives the number of cases with some."""
    groups: dict[tuple[Subject, Quantity | None], list[Reading]] = {}
    for reading in readings:
        groups.setdefault((reading.subject, reading.quantity), []).append(reading)
    found, repeated = [], set()
    for (subject, what), group in groups.items():
        if what is None or len(group) == 1:
            found += group
            continue
        samples = [sample for each in group for sample in each.samples or [each.value or 0.0]]
        found.append(quantities.summary(subject, what, samples))
        repeated.add(subject)
    return found, len(repeated)


def left_out(columns: Iterable[str]) -> list[str]:
    return [f"left out the column {name!r}; --param takes it as a parameter" for name in columns]


def remarks(names: Iterable[str], hints: Hints) -> list[str]:
    """Those that hold someone's notes, and that no option names."""
    told = set(map(plain, (*hints.params, *hints.ignored)))
    return [name for name in names if REMARK.search(plain(name)) and plain(name) not in told]


def runs(found: Mapping[Origin, Iterable[Reading]]) -> tuple[list[ImportedRun], list[str]]:
    """With repetitions merged, and a note if there were some."""
    each = [(origin, *merged(readings)) for origin, readings in found.items()]
    cases = sum(count for _, _, count in each)
    note = f"measured more than once in a run, and stored as the median: {cases:,} of the cases"
    return [ImportedRun(origin, readings) for origin, readings, _ in each], [note] if cases else []


def one_statistic_watched(readings: Sequence[Reading]) -> list[Reading]:
    """The mean, the median and the percentiles of a measurement move together."""

    def family(subject: Subject, what: Quantity) -> tuple[Subject, str]:
        return subject, _STATISTIC.sub("", what.metric).strip("_")

    def rank(what: Quantity) -> tuple[int, str]:
        found = _STATISTIC.search(what.metric)
        order = (*STATISTICS, found[1]).index(found[1]) if found else -1
        return order, what.metric

    best: dict[tuple[Subject, str], Quantity] = {}
    for subject, what, *_ in readings:
        if what and what.direction is not Direction.NONE:
            key = family(subject, what)
            best[key] = min(best.get(key, what), what, key=rank)
    return [
        each._replace(quantity=unwatched(what))
        if (what := each.quantity) and best.get(family(each.subject, what), what) != what
        else each
        for each in readings
    ]
