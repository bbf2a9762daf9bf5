"""hyperfine's `--export-json`. It names no time, commit or machine."""

import json
from collections.abc import Iterator
from typing import Any

from benchsys.formats import quantities
from benchsys.formats.documents import Part, numbered, parsed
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
    subjects, memory = numbered([_subject(each) for each in results]), list(_own_memory(results))
    readings = [r for each in zip(subjects, results, memory, strict=True) for r in _readings(*each)]
    notes = [
        f"left out the memory of {result.command!r}: hyperfine gave an earlier command's peak"
        for result, own in zip(results, memory, strict=True)
        if any(result.memory_usage_byte or ()) and not own
    ]
    return ImportedRun(Origin(), readings, notes)


def _subject(result: _Result) -> Subject:
    params = result.parameters or ({"parameter": result.parameter} if result.parameter else {})
    return Subject(result.command, params=json.dumps(params))


def _own_memory(results: list[_Result]) -> Iterator[list[float]]:
    """Each command's figures that cannot be an earlier command's.

    hyperfine asks getrusage(RUSAGE_CHILDREN), which gives the peak of all its children so far.
    A figure that falls shows a version that measures each child. Zero means not measured.
    """
    figures = [result.memory_usage_byte or [] for result in results]
    every = [figure for own in figures for figure in own]
    accumulates, earlier = every == sorted(every), 0.0
    for own in figures:
        above = [figure for figure in own if figure > earlier]
        yield above if 2 * len(above) > len(own) else []
        earlier = max([earlier, *own]) if accumulates else 0.0


def _readings(subject: Subject, result: _Result, memory: list[float]) -> Iterator[Reading]:
    if failed := [code for code in result.exit_codes or () if code != 0]:
        how = "a signal" if failed[0] is None else f"exit code {failed[0]}"
        message = f"{len(failed)} of {len(result.exit_codes or ())} runs ended with {how}"
        status = Status.CRASH if failed[0] is None else Status.ERROR
        yield Reading(subject, status=status, message=message)
        return
    if result.median is None and result.times:
        yield quantities.summary(subject, quantities.SECONDS, result.times)
    else:
        value = next((v for v in (result.median, result.mean) if v is not None), float("nan"))
        yield quantities.reading(subject, quantities.SECONDS, value, result.times)
    for name, seconds in (("user_seconds", result.user), ("system_seconds", result.system)):
        if seconds is not None:
            yield quantities.reading(subject, quantities.secondary(name, "s"), seconds)
    if memory:
        yield quantities.summary(subject, quantities.PEAK_MEMORY, memory)
