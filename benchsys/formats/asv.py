"""airspeed velocity's result files, versions 1 and 2.

An environment of asv's matrix is an implementation, since a commit is run in each of them.
"""

import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from benchsys.formats import quantities, units
from benchsys.formats.dates import from_epoch
from benchsys.formats.documents import Part, machine, numbered, parsed, qualifiers
from benchsys.formats.source import FormatError, Hints
from benchsys.spec.imported import ImportedRun, Origin, Quantity, Reading, Splits, Subject
from benchsys.spec.metrics import Direction
from benchsys.spec.result import Status

T = TypeVar("T")
_Each = Annotated[list[T | None], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
"""An entry for each combination of parameters. Without any, version 1 has no list."""
_MEMORY = Quantity("memory_bytes", "B", Direction.LOWER)


class Definition(Part):
    type: str | None = None
    unit: str | None = None
    param_names: list[str] | None = None


class _Stats(Part):
    ci_99: tuple[float | None, float | None] | None = None


class _Entry(Part):
    result: _Each[float] = Field([None])
    params: list[list[str]] | None = None
    version: str | None = None
    started_at: float | None = None
    stats_ci_99_a: _Each[float] = Field([])
    stats_ci_99_b: _Each[float] = Field([])
    stats: _Each[_Stats] = Field([])
    samples: list[list[float] | float | None] | None = None


class _Document(Part):
    commit_hash: str
    date: float | None = None
    env_name: str | None = None
    python: str | None = None
    params: dict[str, Any] = Field({})
    requirements: dict[str, Any] = Field({})
    results: dict[str, Any]
    result_columns: list[str] | None = None
    benchmark_version: dict[str, str | None] = Field({})
    started_at: dict[str, float | None] = Field({})


def recognises(document: dict[str, Any]) -> bool:
    return "commit_hash" in document and "results" in document


def describes_machine(document: dict[str, Any]) -> bool:
    """machine.json, all of which each result file repeats."""
    return {"machine", "version"} <= document.keys() and "results" not in document


def definitions(document: Any) -> dict[str, Definition]:
    """Those of a benchmarks.json; none for any other document."""
    if not isinstance(document, dict):
        return {}
    entries = {name: entry for name, entry in document.items() if name != "version"}
    if all(isinstance(e, dict) and {"unit", "param_names"} & e.keys() for e in entries.values()):
        return {name: parsed(Definition, entry, name) for name, entry in entries.items()}
    return {}


def read(document: dict[str, Any], hints: Hints, defined: Mapping[str, Definition]) -> ImportedRun:
    content = parsed(_Document, document)
    about = content.params
    facts = {"cores": about.get("num_cpu"), "arch": about.get("arch"), "ram": about.get("ram")}
    packages = {**content.requirements, "python": content.python, "os": about.get("os")}
    where = machine(about.get("cpu") or about.get("arch"), about.get("machine"), facts, packages)
    pinned = (f"{k}{v or ''}" for k, v in sorted(content.requirements.items()) if v is not None)
    environment = content.env_name or "-".join([f"py{content.python or ''}", *pinned])
    told = tuple(  # the user names an asv machine, and asv keeps each one's results apart
        each._replace(splits=Splits.AT_ONE_COMMIT) if each.name == "node" else each
        for each in qualifiers(where)
    )
    readings: list[Reading] = []
    starts = [start for start in content.started_at.values() if start]
    for name, raw in content.results.items():
        if content.result_columns and isinstance(raw, list):
            raw = dict(zip(content.result_columns, raw, strict=False))  # trailing nulls are cut
        entry = parsed(_Entry, raw if isinstance(raw, dict) else {"result": raw}, "results", name)
        version = entry.version or content.benchmark_version.get(name) or "1"
        subject = Subject(name, where, environment, version=version[:12], qualifiers=told)
        readings += _readings(subject, entry, defined.get(name, Definition()))
        starts += [entry.started_at] if entry.started_at else []
    committed = from_epoch(content.date) if content.date else None
    time = from_epoch(min(starts)) if starts else committed
    return ImportedRun(Origin(time, content.commit_hash, committed), readings)


def _readings(subject: Subject, entry: _Entry, definition: Definition) -> Iterator[Reading]:
    axes = entry.params or []
    size = math.prod(map(len, axes))
    if len(entry.result) != size and (entry.result != [None] or size > 100_000):
        raise FormatError(
            f"at results.{subject.job}: {len(entry.result)} results for {size} sets of parameters"
        )
    names = definition.param_names or []
    if len(set(names)) != len(axes):
        names = [f"param{number}" for number in range(1, len(axes) + 1)]
    what, unit = _quantity(subject.job, definition)
    points = (dict(zip(names, map(_parameter, p), strict=False)) for p in itertools.product(*axes))
    cases = [subject._replace(params=json.dumps(params)) for params in points]
    for place, case in enumerate(numbered(cases)):
        value = _at(entry.result, place)
        if value is None:
            yield Reading(case, status=Status.ERROR, message="it failed under asv")
        elif math.isnan(value):
            yield Reading(case, status=Status.SKIPPED, message="asv skipped it")
        else:
            raw = _at(entry.samples or [], place)
            raw = entry.samples if isinstance(raw, float) and size == 1 else raw
            samples = (
                [unit.convert(s) for s in raw if s is not None]
                if raw and isinstance(raw, list)
                else None
            )
            low, high = (end and unit.convert(end) for end in _interval(entry, place))
            yield quantities.reading(case, what, unit.convert(value), samples, low, high)


def _interval(entry: _Entry, place: int) -> list[float | None]:
    if (stats := _at(entry.stats, place)) and stats.ci_99:
        return list(stats.ci_99)
    return [_at(entry.stats_ci_99_a, place), _at(entry.stats_ci_99_b, place)]


def _at(values: list[Any], place: int) -> Any:
    return values[place] if place < len(values) else None


def _parameter(text: str) -> int | str:
    """asv keeps each value's repr, in which an address would differ from run to run."""
    if re.fullmatch(r"-?\d{1,18}", text):
        return int(text)
    quoted = re.fullmatch(r"u?'([^'\\]*)'", text)
    return quoted[1] if quoted else re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def _quantity(name: str, definition: Definition) -> tuple[Quantity, units.Unit]:
    """Without benchmarks.json, the name's prefix gives the type, as it does for asv."""
    prefixes = (
        re.match(r"(timeraw|time|peakmem|mem|track)(_|[A-Z])", part[:1].lower() + part[1:])
        for part in reversed(name.split("."))
    )
    kind = definition.type or next((found[1] for found in prefixes if found), "track")
    if kind in ("time", "timeraw"):
        return quantities.SECONDS, units.unit("s")
    if kind in ("peakmem", "peakmemory", "mem", "memory"):
        return quantities.PEAK_MEMORY if kind.startswith("peak") else _MEMORY, units.unit("B")
    text = "" if definition.unit == "unit" else definition.unit or ""
    unit, earlier = units.unit(text), units.earlier_unit(text)
    former = (_tracked(name, earlier), earlier.convert(1) / unit.convert(1))
    return _tracked(name, unit)._replace(former=None if earlier == unit else former), unit


def _tracked(name: str, unit: units.Unit) -> Quantity:
    what = quantities.quantity(f"{name.rpartition('.')[2]} {unit.name}", unit)
    metric = {"s": "seconds", "B": "bytes"}.get(unit.name, "value")
    direction = Direction.LOWER if what.direction is Direction.NONE else what.direction
    return what._replace(metric=metric, direction=direction)
