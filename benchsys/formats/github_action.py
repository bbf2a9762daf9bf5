"""github-action-benchmark: the list that its custom tools take, and its history, `data.js`."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from benchsys.formats import columns, dates, google_benchmark, measures, units
from benchsys.formats.documents import Part, parsed
from benchsys.formats.measures import Found
from benchsys.formats.source import FormatError, Hints
from benchsys.spec.imported import ImportedRun, Origin, Quantity, Reading, Subject
from benchsys.spec.metrics import Direction

PREFIX = "window.BENCHMARK_DATA = "
DEFAULT_SUITE = "Benchmark"
CUSTOM_TOOLS = {Direction.LOWER: "customSmallerIsBetter", Direction.HIGHER: "customBiggerIsBetter"}
BIGGER = " (bigger is better)"
"""Ends the name of an exported suite's second half, since a suite has one direction."""
_STATED = {tool: direction for direction, tool in CUSTOM_TOOLS.items()}
_NEEDED = {"name", "value", "unit"}
_REPEATING = ("go", "googlecpp")
_RANGE = re.compile(r"(?:±|\+/?-)\s*(\d+(?:\.\d+)?(?:e[-+]?\d+)?)\s*(%?)")
_THREADS = re.compile(r"^(\d{1,6}) procs$|^threads: (\d{1,6})$", re.MULTILINE)


class _Bench(Part):
    name: str
    value: float | None = None
    unit: str | None = None
    range: str | None = None
    extra: Any = None


class _Commit(Part):
    id: str
    timestamp: str | None = None
    url: str | None = None


class _Entry(Part):
    commit: _Commit
    date: float
    tool: str = ""
    benches: list[_Bench]


class _History(Part):
    entries: dict[str, list[_Entry]]


def recognises(document: Any) -> bool:
    if isinstance(document, dict):
        return {"entries", "lastUpdate"} <= document.keys()
    first = document[0] if isinstance(document, list) and document else None
    if not (isinstance(first, dict) and first.keys() >= _NEEDED):
        return False
    return not any(map(columns.has_role, first.keys() - _NEEDED))  # with a date, it is a table


def read(document: Any, stem: str, hints: Hints) -> Found:
    if isinstance(document, list):
        benches = [parsed(_Bench, each, str(n)) for n, each in enumerate(document)]
        keys = {key for bench in benches for key in bench.model_extra or ()}
        remarks = measures.remarks(sorted(keys), hints)
        if unknown := sorted(keys - {*hints.params, *hints.ignored, *remarks}):
            raise FormatError(
                f"the action reads no key {unknown[0]!r}: give --param or --ignore for it"
            )
        readings = list(_readings(benches, hints.job or DEFAULT_SUITE, "", hints))
        return Found([ImportedRun(Origin(), readings)], measures.left_out(remarks))
    runs = []
    for suite, entries in parsed(_History, document).entries.items():
        for entry in entries:
            found = _readings(entry.benches, suite.removesuffix(BIGGER), entry.tool, hints)
            runs.append(ImportedRun(_origin(entry), measures.merged(found)[0]))
    metrics = {reading.quantity for run in runs for reading in run.readings}
    notes = [
        f"{what.direction.value} is better for {what.metric}, as the file's tool says; "
        "--direction changes that"
        for what in sorted(filter(None, metrics))
        if (what.unit == "s" and what.direction is Direction.HIGHER)
        or (what.unit.endswith("/s") and what.direction is Direction.LOWER)
    ]
    return Found([run for run in runs if run.readings], notes)


def _origin(entry: _Entry) -> Origin:
    commit = entry.commit
    request = re.search(r"/pull/(\d+)/commits/", commit.url or "")
    # For a pull request, the action writes the time at which the repository last changed.
    committed_at = dates.instant(commit.timestamp) if commit.timestamp and not request else None
    number = request[1] if request else None
    return Origin(
        dates.from_epoch(entry.date), commit.id or None, committed_at, pull_request=number
    )


def _readings(benches: Sequence[_Bench], suite: str, tool: str, hints: Hints) -> Iterator[Reading]:
    names, seen = {bench.name for bench in benches}, Counter[tuple[Subject, str]]()
    for bench in benches:
        params = {k: v for k, v in (bench.model_extra or {}).items() if k in hints.params}
        params[measures.SUITE] = None if suite == DEFAULT_SUITE else suite
        told = _THREADS.search(str(bench.extra)) if tool in ("go", "jmh") else None
        threads = int(told[1] or told[2]) if told else 1
        subject = Subject(bench.name, params=measures.params_text(params), threads=threads)
        what, unit = _quantity(bench, tool, names, hints)
        seen[subject, what.metric] += 1
        if (count := seen[subject, what.metric]) > 1 and tool not in _REPEATING:
            subject = subject._replace(params=measures.params_text(params | {"occurrence": count}))
        value = math.nan if bench.value is None else bench.value
        margin = math.nan
        if found := _RANGE.fullmatch((bench.range or "").strip()):
            margin = float(found[1]) * (abs(value) / 100 if found[2] else 1)
        low, high = unit.convert(value - margin), unit.convert(value + margin)
        yield measures.bounded(subject, what, unit.convert(value), low, high)


def _quantity(
    bench: _Bench, tool: str, names: set[str], hints: Hints
) -> tuple[Quantity, units.Unit]:
    text = bench.unit or ""
    if tool == "go":  # the first entry of a line has the rest of that line in its unit
        text = "".join(text.split()[:1])
    what, unit = measures.quantity("", text, hints)
    if tool in _STATED:
        return what._replace(direction=_STATED[tool], assumed=False, by_name=False), unit
    if tool == "go" and bench.name.endswith(f" - {text}"):
        timed = bench.name.removesuffix(f" - {text}") in names
        if timed and (unit.name == "s" or unit.name.endswith("/s")):
            return measures.unwatched(what), unit
    if tool == "googlecpp" and (found := google_benchmark.AGGREGATE.fullmatch(bench.name)):
        summarised = found[1] in names or f"{found[1]}_stddev" in names
        if summarised and (found[1] in names or found[2] != "median"):
            return measures.unwatched(what), unit
    if what.assumed and tool in ("pytest", "benchmarkjs"):
        return what._replace(direction=Direction.HIGHER, assumed=False, by_name=False), unit
    return what, unit
