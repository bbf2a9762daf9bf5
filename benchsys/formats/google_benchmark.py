"""Google Benchmark's JSON. A benchmark's value is the median of its repetitions' real times."""

import functools
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import PureWindowsPath
from typing import Any, Literal

from benchsys.formats import files, quantities, units
from benchsys.formats.dates import instant
from benchsys.formats.documents import Part, first_of, machine, numbered, parsed, qualifiers
from benchsys.formats.source import FormatError, Hints
from benchsys.spec.imported import (
    ImportedRun,
    Machine,
    Origin,
    Qualifier,
    Quantity,
    Reading,
    Splits,
    Subject,
)
from benchsys.spec.result import Status

AGGREGATE = re.compile(r"(.+)_(mean|median|stddev|cv|BigO|RMS)")
_CPU_TIME = quantities.secondary("cpu_seconds", "s")
_COUNTERS = {
    "bytes_per_second": quantities.secondary("bytes_per_second", "B/s"),
    "items_per_second": quantities.secondary("items_per_second", "1/s"),
    "max_bytes_used": quantities.PEAK_MEMORY,
}


_Key = tuple[str, int | None, int | None]
"""A name may be registered twice. The indices tell so, but shift as benchmarks are added."""


class _Cache(Part):
    level: int
    size: int


class _Context(Part):
    date: str | None = None
    host_name: str | None = None
    executable: str | None = None
    num_cpus: int | None = None
    caches: list[_Cache] = []  # noqa: RUF012


class _Row(Part):
    """Any number that is not declared here is one of the benchmark's own counters."""

    name: str
    run_name: str | None = None
    run_type: str | None = None
    aggregate_name: str | None = None
    threads: int = 1
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool = False
    error_message: str = "an error occurred"
    skipped: bool = False
    skip_message: str = "skipped"
    iterations: Any = None
    repetitions: Any = None
    repetition_index: Any = None
    family_index: int | None = None
    per_family_instance_index: int | None = None


class _Document(Part):
    context: _Context = _Context()
    benchmarks: list[_Row]


def recognises(document: dict[str, Any]) -> bool:
    rows = document.get("benchmarks")
    return isinstance(rows, list) and (
        "context" in document or any(isinstance(r, dict) and "real_time" in r for r in rows[:1])
    )


def read(document: dict[str, Any], hints: Hints) -> ImportedRun:
    content = parsed(_Document, document)
    context, extra = content.context, content.context.model_extra
    where = _machine(context)
    about = (*_executable(context.executable), *qualifiers(where))
    benchmarks = _by_benchmark(content.benchmarks)
    keys = list(benchmarks)
    if all(None not in key for key in keys):
        keys.sort(key=lambda key: key[1:])  # random interleaving shuffles the rows
    subjects = numbered([Subject(name, where, qualifiers=about) for name, _, _ in keys])
    readings = [
        reading
        for subject, key in zip(subjects, keys, strict=True)
        for reading in _readings(subject, benchmarks[key])
    ]
    origin = Origin(
        time=hints.time or (_date(context.date, hints.day_first) if context.date else None),
        commit=first_of(extra, "commit", "git_commit", "commit_hash", "git_hash", "git_sha"),
        branch=first_of(extra, "branch", "git_branch"),
    )
    return ImportedRun(origin, readings)


def _executable(written: str | None) -> tuple[Qualifier, ...]:
    """Its folder, and a hash or a date in its name, may change with each build."""
    if not written:
        return ()
    path = PureWindowsPath(written)  # it takes both kinds of slash
    return (
        Qualifier("executable", files.without_stamps(path.name.removesuffix(".exe"))),
        Qualifier("folder", path.parent.as_posix(), Splits.IN_ONE_IMPORT),
    )


def _date(text: str, day_first: bool | None) -> datetime:
    """Old versions wrote C's `%x`, which has the month first, on Windows."""
    c_locale = day_first is None and re.match(r"\d\d/\d\d/\d\d ", text)
    return instant(text, False if c_locale else day_first)


def _machine(context: _Context) -> Machine:
    """The file names no model unless the user added one. The clock varies; the caches do not."""
    extra = context.model_extra or {}
    parts = [f"{context.num_cpus} CPUs"] if context.num_cpus else []
    parts += [f"{c.size >> 10} KiB L{c.level}" for c in context.caches if c.level > 1]
    model = first_of(extra, "gpu_name", "gpu", "cpu_model", "cpu_model_name", "cpu_name", "cpu")
    versions = {
        "google-benchmark": extra.get("library_version"),
        "build-type": extra.get("library_build_type"),
    }
    facts = {"cores": context.num_cpus}
    return machine(model or ", ".join(parts), context.host_name, facts, versions)


def _by_benchmark(rows: list[_Row]) -> dict[_Key, dict[str, list[_Row]]]:
    """Repetitions are under "", aggregates under their names. Old files say so in names alone."""
    names = {row.name for row in rows}
    indexed = all(row.family_index is not None for row in rows)
    found: dict[_Key, dict[str, list[_Row]]] = {}
    for row in rows:
        name, kind = row.run_name or row.name, row.aggregate_name or ""
        old = row.run_type != "iteration" and not row.run_name and AGGREGATE.fullmatch(name)
        if old and (row.run_type or row.real_time is None or f"{old[1]}_stddev" in names):
            name, kind = old[1], old[2]
        key = (name, row.family_index, row.per_family_instance_index) if indexed else (name, 0, 0)
        found.setdefault(key, {}).setdefault(kind, []).append(row)
    return found


def _readings(subject: Subject, kinds: dict[str, list[_Row]]) -> Iterator[Reading]:
    rows = kinds.get("") or kinds.get("median") or kinds.get("mean")
    if not rows:
        message = f"it has no time, only {' and '.join(kinds)}"
        yield Reading(subject, status=Status.SKIPPED, message=message)
        return
    subject = subject._replace(threads=rows[0].threads)
    samples: dict[Quantity, list[float]] = {}
    for row in rows:
        if row.error_occurred:
            yield Reading(subject, status=Status.ERROR, message=row.error_message)
            return
        if row.skipped:
            yield Reading(subject, status=Status.SKIPPED, message=row.skip_message)
            return
        if row.real_time is None:
            raise FormatError(f"the benchmark {row.name!r} has no real_time")
        unit = units.unit(row.time_unit)
        samples.setdefault(quantities.SECONDS, []).append(unit.convert(row.real_time))
        if row.cpu_time is not None:
            samples.setdefault(_CPU_TIME, []).append(unit.convert(row.cpu_time))
        for key, value in (row.model_extra or {}).items():
            if type(value) in (int, float):
                samples.setdefault(_counter(key), []).append(float(value))
    for what, values in samples.items():
        yield quantities.summary(subject, what, values)


@functools.lru_cache(1024)
def _counter(name: str) -> Quantity:
    taken = name in (quantities.SECONDS.metric, _CPU_TIME.metric, quantities.PEAK_MEMORY.metric)
    return _COUNTERS.get(name) or quantities.secondary(f"{name}_counter" if taken else name)
