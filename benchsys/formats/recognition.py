"""Telling a file's format from its content, and reading it."""

import contextlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchsys.formats import (
    asv,
    bencher,
    columns,
    csv_file,
    documents,
    dynamo,
    files,
    github_action,
    google_benchmark,
    hyperfine,
    jsonl_file,
    liger,
    manifest,
    nvbench,
    pyperf,
    pytest_benchmark,
    pytorch_database,
    source,
    table,
    table_runs,
    triton_report,
    vllm,
)
from benchsys.formats.measures import Found
from benchsys.formats.source import FormatError, Hints
from benchsys.spec.case import fingerprint
from benchsys.spec.dump import Dump
from benchsys.spec.imported import ImportedRun

_HEAD = 1 << 16
_TOOLS = {
    "pyperf": pyperf,
    "pytest-benchmark": pytest_benchmark,
    "google-benchmark": google_benchmark,
    "hyperfine": hyperfine,
}
_LISTS = {
    "pytorch-database": pytorch_database,
    "vllm": vllm,
}
"""Their files may also be JSON Lines, which each run appends to."""
_REPORTS = {
    "nvbench": nvbench,
    "github-action-benchmark": github_action,
    **_LISTS,
    "bencher": bencher,
}
_TOOL_TABLES = {"dynamo": dynamo, "liger": liger}
CSV_TOOLS = *_TOOL_TABLES, "triton"
_NAMED_BY_FILE = ("dynamo", "triton", "vllm")
_KNOWN = (
    "benchsys reads the results of Google Benchmark, pytest-benchmark, asv, pyperf, hyperfine, "
    "PyTorch's dynamo benchmarks and benchmark database, Triton, Liger, nvbench, vLLM, "
    "github-action-benchmark and Bencher, CSV with a header, and its own exports"
)


@dataclass(frozen=True)
class Content:
    format: str
    digest: str = ""
    runs: list[ImportedRun] = field(default_factory=list)
    dump: Dump | None = None
    notes: list[str] = field(default_factory=list)
    companion: bool = False
    """Whether it only describes other files."""


def read(path: Path, hints: Hints, definitions: files.Definitions) -> Content:
    with source.binary(path) as file:
        if file.read(4) == b"PAR1":
            return _parquet(path, hints)
    source.refuse_over(path.stat().st_size, source.STORE_BYTES)
    with source.text(path) as text:
        head = text.read(_HEAD).lstrip()
    first = _first_line(head)
    if manifest.KEY in first or head.startswith(f'{{"{manifest.KEY}"'):
        source.scan(path, source.STORE_BYTES, by_line=True)
        return Content("store", dump=jsonl_file.read_store(path))
    named_json = path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl"))
    is_row = _is_row(first, more=bool(re.search(r"[\r\n]\s*\{", head)))
    if not is_row and (named_json or re.match(r'\{|\[\s*[\[\]{"\d]|window\.BENCHMARK_', head)):
        digest, _ = source.scan(path, source.DOCUMENT_BYTES)
        return _document(path, digest, _loaded(path), hints, definitions)
    digest, lines = source.scan(path, source.TABLE_BYTES, by_line=True)
    source.refuse_many(lines - 1)
    if "\0" in head:
        raise FormatError("it is not UTF-8 text, since it holds zero bytes: save it as UTF-8")
    found = jsonl_file.table(path) if first else csv_file.table(path)
    if not (first or hints.as_table) and (of_tool := _tool_table(path, digest, hints, found)):
        return of_tool
    if found is None:
        cause = "no line near its top names columns such as time, commit, job or value"
        raise FormatError(f"its format is unknown: {cause if head else 'it is empty'}. {_KNOWN}")
    return _table(path, "jsonl" if first else "csv", digest, found, hints)


def _first_line(head: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(re.split("[\r\n]", head, maxsplit=1)[0]), dict):
            return found
    return {}


def _is_row(first: dict[str, Any], more: bool) -> bool:
    """Whether a file's first line is a table's row. `more` says that other objects follow."""
    nested = {key for key, value in first.items() if isinstance(value, dict | list)}
    if "value" in first.keys() - nested:
        return True
    tools = (asv, *_TOOLS.values(), *_REPORTS.values())
    if any(tool.recognises(first) for tool in tools) or asv.describes_machine(first):
        return False
    return bool(first) and (more or (not nested and columns.familiarity(list(first)) > 0))


def _loaded(path: Path) -> Any:
    """The JSON of a document, of `data.js`, or of records that were appended one after another."""
    with source.text(path) as file:
        text = file.read()
    if script := re.match(r"\s*window\.BENCHMARK_DATA\s*=", text):
        return documents.decoded(" " * script.end() + text[script.end() :].rstrip().rstrip(";"))
    line, rest = re.split(r"[\r\n]|$", text.lstrip(), maxsplit=1)
    first = None
    with contextlib.suppress(ValueError, RecursionError):
        first = json.loads(line) if rest.strip() else None
    appended = any(tool.recognises(first) for tool in _LISTS.values())
    return documents.decoded_lines(text) if appended else documents.decoded(text)


def _found(path: Path, name: str, digest: str, found: Found) -> Content:
    if name in _NAMED_BY_FILE:  # the same content under another name may be another benchmark
        digest = fingerprint(digest, files.stem(path))
    return Content(name, digest, found.runs, notes=list(found.notes))


def _tool_table(
    path: Path, digest: str, hints: Hints, generic: table.Table | None
) -> Content | None:
    """`generic` is the file as a table of metrics, if it can be read as one."""
    if dynamo.is_compilation_metrics(files.stem(path)) and csv_file.table(
        path, dynamo.names_models
    ):
        note = "left out: dynamo writes each model's phases in its own order, under one header"
        return Content("dynamo", notes=[note], companion=True)
    for name, tool in _TOOL_TABLES.items():
        if found := csv_file.table(path, tool.recognises):
            return _found(path, name, digest, tool.read(found, files.stem(path), hints))
    if generic and hints.params:  # read so before Triton's reports were known: its series continue
        return None
    found = generic or csv_file.table(path, triton_report.familiarity)
    if found and triton_report.recognises(found, familiar=generic is not None):
        return _found(path, "triton", digest, triton_report.read(found, _job(path, hints), hints))
    return None


def _parquet(path: Path, hints: Hints) -> Content:
    from benchsys.formats import parquet_file  # pyarrow takes a while to import

    if isinstance(found := parquet_file.read(path), Dump):
        return Content("store", dump=found)
    return _table(path, "parquet", source.scan(path, source.TABLE_BYTES)[0], found, hints)


def _table(path: Path, name: str, digest: str, found: table.Table, hints: Hints) -> Content:
    runs, notes = table_runs.read(found, hints, _job(path, hints))
    return Content(name, digest, runs, notes=list(notes))


def _job(path: Path, hints: Hints) -> str:
    return hints.job or (files.stem(path) if hints.whole_name else files.job(path))


def _document(
    path: Path, digest: str, document: Any, hints: Hints, definitions: files.Definitions
) -> Content:
    if isinstance(document, dict):
        if asv.recognises(document):
            return Content("asv", digest, [asv.read(document, hints, definitions(path))])
        for name, tool in _TOOLS.items():
            if tool.recognises(document):
                return Content(name, digest, [tool.read(document, hints)])
    for name, report in _REPORTS.items():
        if report.recognises(document):
            return _found(path, name, digest, report.read(document, files.stem(path), hints))
    if isinstance(document, dict):
        if defined := asv.definitions(document):
            note = (
                f"it defines {len(defined)} benchmarks for asv's result files, and has no results"
            )
            return Content("asv", notes=[note], companion=True)
        if asv.describes_machine(document):
            return Content("asv", companion=True)
    records = document if isinstance(document, list) else []
    if all(isinstance(each, dict) for each in records):
        found = table.of_records(lambda: enumerate(records, 1))
        if columns.familiarity(found.header):
            return _table(path, "json", digest, found, hints)
    top = ", ".join(list(document)[:5]) if isinstance(document, dict) else ""
    top = "a list" if isinstance(document, list) else top
    raise FormatError(f"its format is unknown: at its top is {top[:100] or 'no name'}. {_KNOWN}")
