"""JSON Lines: a whole store, with each row's `table` and a manifest first, or a row per value."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from pydantic_core import from_json, to_json

from benchsys.formats import manifest, source
from benchsys.formats.source import FormatError
from benchsys.formats.table import Table, of_records
from benchsys.spec.dump import Dump, Rows

_BATCH = 10_000


def write_store(dump: Dump, out: IO[bytes]) -> None:
    out.write(manifest.of(dump).encode() + b"\n")
    for batch in dump.rows:
        _write({"table": [batch.table] * len(batch), **batch.columns}, out)


def write_values(types: Mapping[str, str], batches: Iterable[Rows], out: IO[bytes]) -> None:
    for batch in batches:
        columns = dict(batch.columns)
        for name in (name for name, kind in types.items() if kind == "json"):
            values = {text: json.loads(text) for text in set(columns[name])}
            columns[name] = list(map(values.get, columns[name]))
        _write(columns, out)


def _write(columns: Mapping[str, Sequence[Any]], out: IO[bytes]) -> None:
    names = list(columns)
    rows = zip(*columns.values(), strict=True)
    out.write(b"\n".join([to_json(dict(zip(names, row, strict=True))) for row in rows]) + b"\n")


def _objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    with source.text(path) as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                row = from_json(line)
            except ValueError as error:
                cause = str(error).replace("line 1 ", "")
                raise FormatError(f"line {number} is cut short or damaged: {cause}") from None
            if not isinstance(row, dict):
                raise FormatError(f"line {number} is not a JSON object")
            yield number, row


def read_store(path: Path) -> Dump:
    objects = _objects(path)
    about = manifest.read(next(objects)[1])
    return manifest.dump(about, _batches(objects, about.types))


def _batches(
    objects: Iterator[tuple[int, dict[str, Any]]], types: Mapping[str, Mapping[str, str]]
) -> Iterator[Rows]:
    for table, group in itertools.groupby(objects, lambda pair: pair[1].get("table")):
        while batch := list(itertools.islice(group, _BATCH)):
            if not isinstance(table, str) or table not in types:
                raise FormatError(f"line {batch[0][0]} names no table of the first line's")
            columns = {name: _column(batch, name, kind) for name, kind in types[table].items()}
            yield Rows(table, columns)


def _column(batch: list[tuple[int, dict[str, Any]]], name: str, kind: str) -> Sequence[Any]:
    try:
        values = [row[name] for _, row in batch]
    except KeyError:
        line = next(line for line, row in batch if name not in row)
        raise FormatError(f"line {line} lacks {name!r}") from None
    try:
        return [v and datetime.fromisoformat(v) for v in values] if kind == "time" else values
    except (ValueError, TypeError) as error:
        raise FormatError(f"lines {batch[0][0]} to {batch[-1][0]}, {name}: {error}") from None


def table(path: Path) -> Table:
    return of_records(lambda: _objects(path))
