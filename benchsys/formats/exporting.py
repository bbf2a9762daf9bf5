"""Exporting the values of a project, or a whole store."""

import contextlib
import gzip
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import IO, cast

from benchsys.errors import UnfinishedError
from benchsys.formats import charts
from benchsys.spec.dump import Rows
from benchsys.store import moving, values
from benchsys.store.database import Database


def export(
    database: Database, format: str, selection: values.Selection | None, out: IO[bytes]
) -> int:
    """Without a selection, the whole store. Gives the number of rows."""
    writer = import_module(f"benchsys.formats.{format}_file")
    if selection is None:
        with moving.dumped(database) as dump:
            writer.write_store(dump, out)
            return sum(dump.counts.values())
    sizes = []

    def counted(batches: Iterable[Rows]) -> Iterator[Rows]:
        for batch in batches:
            sizes.append(len(batch))
            yield batch

    with values.selected(database, selection) as batches:
        writer.write_values(values.TYPES, counted(batches), out)
    return sum(sizes)


def chart(
    database: Database, format: str, selection: values.Selection, units: Sequence[str]
) -> charts.Chart:
    """A chart's history leaves out dirty trees and other branches, unless their runs are named."""
    chosen = "run" in selection.among
    if format == "data.js" and not chosen:
        selection = replace(selection, history_only=True)
    with values.selected(database, replace(selection, failures=False)) as batches:
        rows = (
            dict(zip(batch.columns, row, strict=True))
            for batch in batches
            for row in zip(*batch.columns.values(), strict=True)
        )
        return charts.write(format, rows, chosen, units)


@contextlib.contextmanager
def standard_output() -> Iterator[IO[bytes]]:
    try:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # `| head`, which is no error to speak of
        raise
    except OSError as error:
        raise UnfinishedError(f"cannot write the export: {error.strerror or error}") from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file takes its name only when it is whole, so an earlier one outlives a failure."""
    special = path.exists() and not path.is_file()  # a pipe or a device is written in place
    path = path if special else path.resolve()
    partial = path if special else path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file, contextlib.ExitStack() as stack:
            if path.suffix == ".gz":
                packed = gzip.GzipFile(path.name, "wb", compresslevel=1, fileobj=file)
                yield cast(IO[bytes], stack.enter_context(packed))
            else:
                yield file
        if not special:
            partial.replace(path)
    except OSError as error:
        raise UnfinishedError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        if not special:
            partial.unlink(missing_ok=True)
