"""hyperfine's `--export-json`. It names no time, commit or machine."""

import json
from collections.abc import Iterator
from typing import Any

from benchsys.formats import units
from benchsys.formats.documents import Part, parsed
from benchsys.formats.source import Hints
from benchsys.spec.imported import ImportedRun, Origin, Reading, Subject
from benchsys.spec.result import Status


class _Result(Part):
    command: str
    mean: float | None
    median: float | None = None
    user: float | None = None
    system: float | None = None
    times: list[float] | None = None
    memory_usage_byte: list[float] | None = None
    exit_codes: list[int | None] | None = None
    parameters: dict[str, str] | None = None
    parameter: str | None = None


class _Document(Part):
    results: list[_Result]


def recognises(document: dict[str, Any]) -> bool:
    rows = document.get("results")
    return isinstance(rows, list) and all(isinstance(r, dict) and "command" in r for r in rows[:1])


def read(document: dict[str, Any], hints: Hints) -> ImportedRun:
    results = parsed(_Document, document).results
    return ImportedRun(Origin(), [reading for each in results for reading in _readings(each)])


def _readings(result: _Result) -> Iterator[Reading]:
    params = result.parameters or ({"parameter": result.parameter} if result.parameter else {})
    subject = Subject(result.command, params=json.dumps(params))
    if failed := [code for code in result.exit_codes or () if code != 0]:
        how = "a signal" if failed[0] is None else f"exit code {failed[0]}"
        message = f"{len(failed)} of {len(result.exit_codes or ())} runs ended with {how}"
        status = Status.CRASH if failed[0] is None else Status.ERROR
        yield Reading(subject, status=status, message=message)
        return
    if result.median is None and result.times:
        yield units.summary(subject, units.SECONDS, result.times)
    else:
        value = next((v for v in (result.median, result.mean) if v is not None), float("nan"))
        yield units.reading(subject, units.SECONDS, value, result.times)
    for name, seconds in (("user_seconds", result.user), ("system_seconds", result.system)):
        if seconds is not None:
            yield units.reading(subject, units.secondary(name, "s"), seconds)
    if result.memory_usage_byte and any(result.memory_usage_byte):  # 0 where it is not measured
        yield units.summary(subject, units.PEAK_MEMORY, result.memory_usage_byte)
