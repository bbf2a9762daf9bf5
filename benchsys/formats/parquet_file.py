"""Parquet: a whole store, with each row's `table` and every table's columns, or a row per value."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchsys.formats import manifest, source
from benchsys.formats.source import FormatError
from benchsys.formats.table import Table, cell_text
from benchsys.spec.dump import Dump, Rows

_BATCH = 10_000
_TYPES = {
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "str": pa.string(),
    "json": pa.string(),
    "time": pa.timestamp("us", "UTC"),
}


def write_store(dump: Dump, out: IO[bytes]) -> None:
    """Columns of the same name share a field, so they must have the same type in every table."""
    schemas = [_schema(types) for types in ({"table": "str"}, *dump.types.values())]
    schema = pa.unify_schemas(schemas).with_metadata({manifest.KEY: manifest.of(dump)})
    _write(schema, (Rows("", {"table": [b.table] * len(b), **b.columns}) for b in dump.rows), out)


def write_values(types: Mapping[str, str], batches: Iterable[Rows], out: IO[bytes]) -> None:
    _write(_schema(types), batches, out)


def _schema(types: Mapping[str, str]) -> Any:
    return pa.schema({name: _TYPES[kind] for name, kind in types.items()})


def _write(schema: Any, batches: Iterable[Rows], out: IO[bytes]) -> None:
    with pq.ParquetWriter(out, schema, compression="zstd", write_page_checksum=True) as writer:
        for batch in batches:
            arrays = [
                _array(batch.columns[field.name], field.type)
                if field.name in batch.columns
                else pa.nulls(len(batch), field.type)
                for field in schema
            ]
            writer.write_batch(pa.record_batch(arrays, schema=schema))


def _array(values: Sequence[Any], kind: Any) -> Any:
    if kind != _TYPES["time"]:
        return pa.array(values, kind)
    places = {time: place for place, time in enumerate(set(values))}  # zones convert slowly
    return pa.array(list(places), kind).take(pa.array(map(places.get, values), pa.int32()))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise FormatError(f"the Parquet data is cut short or damaged: {error}") from None


def read(path: Path) -> Dump | Table:
    with _opened(path) as file:
        about, names = file.metadata, file.schema_arrow.names
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        stated = (about.metadata or {}).get(manifest.KEY.encode())
    source.refuse_over(size, source.STORE_BYTES if stated else source.TABLE_BYTES)
    if not stated:
        source.refuse_many(about.num_rows)
        return Table(names, lambda: _rows(path))
    try:
        content = manifest.read(json.loads(stated))
    except ValueError:
        raise FormatError("its description of the store is damaged") from None
    if lacking := {"table", *itertools.chain(*content.types.values())} - set(names):
        raise FormatError(f"it lacks the column {min(lacking)!r}")
    return manifest.dump(content, _batches(path, content.types))


def _batches(path: Path, types: Mapping[str, Mapping[str, str]]) -> Iterator[Rows]:
    with _opened(path) as file:
        for batch in file.iter_batches(_BATCH, use_threads=False):
            start = 0
            for table, group in itertools.groupby(_values(batch["table"])):
                if table not in types:
                    raise FormatError(f"it has rows of an unknown table, {table!r}")
                part = batch.slice(start, sum(1 for _ in group))
                start += len(part)
                yield Rows(table, {name: _values(part[name]) for name in types[table]})


def _values(array: Any, convert: Any = None) -> list[Any]:
    """Each distinct value is converted once: Arrow makes Python objects slowly."""
    if pa.types.is_nested(array.type) or pa.types.is_floating(array.type):
        return list(map(convert, array.to_pylist())) if convert else list(array.to_pylist())
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    encoded = array.dictionary_encode(null_encoding="encode")
    distinct = encoded.dictionary.to_pylist()
    distinct = list(map(convert, distinct)) if convert else distinct
    return list(map(distinct.__getitem__, encoded.indices.to_numpy().tolist()))


def _rows(path: Path) -> Iterator[tuple[int, Sequence[str]]]:
    numbers = itertools.count(1)
    with _opened(path) as file:
        for batch in file.iter_batches(_BATCH, use_threads=False):
            cells = [_values(column, cell_text) for column in batch.columns]
            for row in zip(*cells, [""] * len(batch), strict=True):
                yield next(numbers), row
