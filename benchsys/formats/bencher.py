"""The Bencher Metric Format, versions 0 and 1. A measure's name stands for its unit."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from benchsys.formats import measures, quantities, units
from benchsys.formats.columns import plain
from benchsys.formats.documents import Part, parsed
from benchsys.formats.measures import Found
from benchsys.formats.source import Hints
from benchsys.formats.units import Unit
from benchsys.spec.imported import ImportedRun, Origin, Quantity, Reading, Subject
from benchsys.spec.metrics import Direction

BUILT_IN = {
    "latency": (quantities.SECONDS, units.unit("ns")),
    "throughput": (Quantity("throughput", "1/s", Direction.HIGHER), Unit("1/s")),
    "bytes-throughput": (Quantity("bytes_per_second", "B/s", Direction.HIGHER), Unit("B/s")),
    "cpu-time": (Quantity("cpu_seconds", "s", Direction.LOWER), units.unit("ns")),
    "build-time": (Quantity("build_seconds", "s", Direction.LOWER), Unit("s")),
    "file-size": (Quantity("file_size_bytes", "B", Direction.LOWER), Unit("B")),
    "allocated": (Quantity("allocated_bytes", "B", Direction.LOWER), Unit("B")),
}
_SPEED = "latency throughput bytes-throughput instructions cycles estimated-cycles cpu-time".split()
"""The first of these that a benchmark has is watched."""
_BOUNDS = ("lower_value", "upper_value")
_IGNORED = re.compile(r"(-bencher-ignore|_bencher_ignore|BencherIgnore)$")
_COUNT = re.compile(r"count|samples|iterations|rounds|outliers")

_Measures = dict[str, dict[str, float | None]]


class _Variant(Part):
    parameters: dict[str, Any] | None = None
    measures: _Measures


def recognises(document: Any) -> bool:
    first = next(iter(document.values()), None) if isinstance(document, dict) else None
    if isinstance(first, list):
        return bool(first) and isinstance(first[0], dict) and "measures" in first[0]
    measure = next(iter(first.values()), None) if isinstance(first, dict) else None
    return isinstance(measure, dict) and "value" in measure


def slug(name: str) -> str:
    return plain(name).replace("_", "-")


def read(document: Any, stem: str, hints: Hints) -> Found:
    readings: list[Reading] = []
    for name, entries in document.items():
        variants: dict[str, _Measures] = {}
        for entry in entries if isinstance(entries, list) else [{"measures": entries}]:
            variant = parsed(_Variant, entry, name)
            suite = {measures.SUITE: hints.job} if hints.job else {}
            params = {key: _number(value) for key, value in (variant.parameters or {}).items()}
            own = variants.setdefault(json.dumps(params | suite, sort_keys=True), {})
            for measure, metrics in variant.measures.items():  # as in Bencher, the later one wins
                own.setdefault(measure, {}).update(metrics)
        for text, own in variants.items():
            found = _readings(Subject(_IGNORED.sub("", name), params=text), own, hints)
            readings += (
                each._replace(quantity=measures.unwatched(each.quantity))
                if each.quantity and _IGNORED.search(name)
                else each
                for each in found
            )
    return Found([ImportedRun(Origin(), measures.one_statistic_watched(readings))])


def _number(value: Any) -> Any:
    return measures.typed(value) if isinstance(value, float) else value


def _readings(subject: Subject, own: _Measures, hints: Hints) -> Iterator[Reading]:
    slugs = set(map(slug, own))
    speed = next((name for name in _SPEED if name in slugs), None)
    for measure, metrics in own.items():
        name = slug(measure)
        what, unit = _quantity(measure, hints)
        counter = speed == "instructions" and name not in BUILT_IN  # of the same simulated run
        if name != speed and (name in _SPEED or counter):
            what = measures.unwatched(what)
        named = [key for key in metrics if key not in _BOUNDS]
        main = next((key for key in ("value", *measures.STATISTICS) if key in named), None)
        for key in named:
            value = unit.convert(_or_nan(metrics, key))
            other = what._replace(metric=f"{plain(key)}_{what.metric}")
            if key == main:
                low, high = (unit.convert(_or_nan(metrics, bound)) for bound in _BOUNDS)
                yield measures.bounded(subject, what, value, low, high)
            elif _COUNT.search(key):
                count = quantities.secondary(f"{plain(measure)}_{plain(key)}")
                yield quantities.reading(subject, count, _or_nan(metrics, key))
            else:
                alone = main is None and key == min(named)
                yield quantities.reading(
                    subject, other if alone else measures.unwatched(other), value
                )


def _quantity(measure: str, hints: Hints) -> tuple[Quantity, Unit]:
    """A project may have given a built-in measure another unit, which --unit then says."""
    if (built_in := BUILT_IN.get(slug(measure))) is None:
        return measures.quantity(re.sub(r"(?<=\w)-(?=\w)", "_", measure), "", hints)
    given = next((text for key, text in hints.units.items() if slug(key) == slug(measure)), None)
    unit = units.unit(given) if given else built_in[1]
    return built_in[0]._replace(unit=unit.name), unit


def _or_nan(metrics: Mapping[str, float | None], key: str) -> float:
    return math.nan if (value := metrics.get(key)) is None else value
