"""What an export of a whole store says of itself, so that a reader can tell if rows are missing."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from benchsys.formats.documents import Part, parsed
from benchsys.formats.source import FormatError
from benchsys.spec.dump import Dump, Rows

KEY = "benchsys_store"


class Manifest(Part):
    benchsys_store: Literal[1]
    revision: str
    types: dict[str, dict[str, str]]
    counts: dict[str, int]


def of(dump: Dump) -> str:
    return json.dumps({KEY: 1, "revision": dump.schema, "types": dump.types, "counts": dump.counts})


def read(data: Any) -> Manifest:
    return parsed(Manifest, data)


def dump(manifest: Manifest, rows: Iterable[Rows]) -> Dump:
    return Dump(manifest.revision, manifest.types, manifest.counts, _counted(manifest, rows))


def _counted(manifest: Manifest, batches: Iterable[Rows]) -> Iterator[Rows]:
    found = dict.fromkeys(manifest.types, 0)
    for batch in batches:
        found[batch.table] += len(batch)
        yield batch
    for table, count in found.items():
        if count != (stated := manifest.counts.get(table, 0)):
            raise FormatError(
                f"it is cut short or was edited: the table {table} has {count:,} rows of {stated:,}"
            )
