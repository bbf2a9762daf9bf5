"""pytest-benchmark's JSON, from `--benchmark-json` or `--benchmark-save`."""

from collections.abc import Iterator
from typing import Any

from benchsys.formats import quantities
from benchsys.formats.dates import instant
from benchsys.formats.documents import Part, first_of, machine, numbered, parsed, qualifiers
from benchsys.formats.source import Hints
from benchsys.spec.imported import ImportedRun, Machine, Origin, Reading, Subject, python_release

_NO_COMMIT = (None, "", "unversioned", "unknown")
_NO_BRANCH = ("", "HEAD", "(unknown)", "(detached head)")


class _Stats(Part):
    median: float
    rounds: int = 0
    data: Any = None


class _Benchmark(Part):
    name: str
    fullname: str | None = None
    stats: _Stats
    extra_info: dict[str, Any] | None = None


class _Commit(Part):
    id: str | None = None
    time: str | None = None
    branch: str | None = None
    dirty: bool = False


class _Document(Part):
    benchmarks: list[_Benchmark]
    machine_info: dict[str, Any] | None = None
    commit_info: _Commit | None = None
    datetime: str | None = None
    version: str | None = None


def recognises(document: dict[str, Any]) -> bool:
    rows = document.get("benchmarks")
    return isinstance(rows, list) and (
        "machine_info" in document or any(isinstance(r, dict) and "stats" in r for r in rows[:1])
    )


def read(document: dict[str, Any], hints: Hints) -> ImportedRun:
    content = parsed(_Document, document)
    commit, where = content.commit_info or _Commit(), _machine(content)
    origin = Origin(
        time=hints.time
        or (instant(content.datetime, hints.day_first) if content.datetime else None),
        commit=None if commit.id in _NO_COMMIT else commit.id,
        committed_at=instant(commit.time) if commit.time else None,
        branch=None if commit.branch in _NO_BRANCH else commit.branch,
        dirty=commit.dirty,
    )
    info = content.machine_info or {}
    about = qualifiers(
        where,
        interpreter=str(info.get("python_implementation") or "").lower(),
        python=python_release(info.get("python_version")),
        system=info.get("system"),
    )
    subjects = [Subject(b.fullname or b.name, where, qualifiers=about) for b in content.benchmarks]
    pairs = zip(content.benchmarks, numbered(subjects), strict=True)
    return ImportedRun(origin, [reading for pair in pairs for reading in _readings(*pair)])


def _machine(content: _Document) -> Machine:
    info = content.machine_info or {}
    cpu = info["cpu"] if isinstance(info.get("cpu"), dict) else {}
    model = first_of(cpu, "brand_raw", "brand")
    if model in (None, "unknown"):
        model = first_of(info, "processor", "machine")
    packages = {
        "pytest-benchmark": content.version,
        "python": info.get("python_version"),
        str(info.get("system") or "system"): info.get("release"),
    }
    facts = {"cores": cpu.get("count"), "arch": info.get("machine")}
    return machine(model, info.get("node"), facts, packages)


def _readings(benchmark: _Benchmark, subject: Subject) -> Iterator[Reading]:
    """The name holds the parameters. Raw data is kept only if all of it is there."""
    stats = benchmark.stats
    whole = isinstance(stats.data, list) and len(stats.data) == stats.rounds
    whole = whole and all(type(sample) in (int, float) for sample in stats.data)
    yield quantities.reading(
        subject, quantities.SECONDS, stats.median, stats.data if whole else None
    )
    for name, value in (benchmark.extra_info or {}).items():
        if type(value) in (int, float) and name != quantities.SECONDS.metric:
            yield quantities.reading(subject, quantities.secondary(name), float(value))
