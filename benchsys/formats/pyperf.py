"""pyperf's JSON, which pyperformance writes too. The value is the median over all processes."""

from statistics import median
from typing import Any

from pydantic import AliasChoices, Field

from benchsys.formats import quantities, units
from benchsys.formats.dates import instant
from benchsys.formats.documents import Part, first_of, machine, numbered, parsed, qualifiers
from benchsys.formats.source import FormatError, Hints
from benchsys.spec.imported import (
    ImportedRun,
    Origin,
    Qualifier,
    Reading,
    Splits,
    Subject,
    python_release,
)
from benchsys.spec.result import Status

_PACKAGES = {
    "pyperf": "perf_version",
    "pyperformance": "performance_version",
    "python": "python_version",
    "platform": "platform",
}


class _Described(Part):
    metadata: dict[str, Any] | None = Field(
        None, validation_alias=AliasChoices("metadata", "common_metadata")
    )


class _Run(_Described):
    values: list[float] = Field([], validation_alias=AliasChoices("values", "samples"))


class _Benchmark(_Described):
    runs: list[_Run]


class _Document(_Described):
    benchmarks: list[_Benchmark]


def recognises(document: dict[str, Any]) -> bool:
    rows = document.get("benchmarks")
    return isinstance(rows, list) and any(isinstance(r, dict) and "runs" in r for r in rows[:1])


def read(document: dict[str, Any], hints: Hints) -> ImportedRun:
    content = parsed(_Document, document)
    described = []
    for number, benchmark in enumerate(content.benchmarks):
        levels = (content, benchmark, *benchmark.runs[:1])
        about = {key: value for level in levels for key, value in (level.metadata or {}).items()}
        if not about.get("name"):
            raise FormatError(f"at benchmarks.{number}: it has no name in its metadata")
        described.append(about)
    subjects = numbered([_subject(about) for about in described])
    readings = list(map(_reading, subjects, content.benchmarks, described))
    dates = (
        instant(str(about["date"]), hints.day_first) for about in described if about.get("date")
    )
    committed = first_of(described[0], "commit_date")
    origin = Origin(
        time=hints.time or min(dates, default=None),
        commit=first_of(described[0], "commit_id", "commit"),
        committed_at=instant(committed) if committed else None,
        branch=first_of(described[0], "commit_branch"),
    )
    return ImportedRun(origin, readings)


def _subject(about: dict[str, Any]) -> Subject:
    packages = {name: about.get(key) for name, key in _PACKAGES.items()}
    facts = {"cores": about.get("cpu_count")}
    where = machine(about.get("cpu_model_name"), about.get("hostname"), facts, packages)
    told = qualifiers(
        where,
        interpreter=str(about.get("python_implementation") or "").lower(),
        python=python_release(about.get("python_version")),
        system=str(about.get("platform") or "").partition("-")[0],
        statement=about.get("timeit_stmt"),  # `pyperf timeit` calls them all `timeit`
        setup=about.get("timeit_setup"),
    )
    if command := about.get("command"):  # its paths may change with each build
        told += (Qualifier("command", str(command), Splits.AT_ONE_COMMIT),)
    return Subject(str(about["name"]), where, qualifiers=told)


def _reading(subject: Subject, benchmark: _Benchmark, about: dict[str, Any]) -> Reading:
    processes = [run.values for run in benchmark.runs if run.values]  # not those that calibrate
    if not processes:
        return Reading(subject, status=Status.SKIPPED, message="it was only calibrated")
    unit = units.unit(str(about.get("unit") or "second"))
    what = {"s": quantities.SECONDS, "B": quantities.PEAK_MEMORY}.get(unit.name)
    what = what or quantities.quantity("value", unit)
    found = quantities.summary(
        subject, what, [unit.convert(v) for values in processes for v in values]
    )
    samples = [unit.convert(median(values)) for values in processes]
    return found._replace(samples=samples) if found.samples else found
