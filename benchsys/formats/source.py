"""A file to import: its bytes, unpacked and within the limits, and what the user said of it."""

import contextlib
import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO, Literal, TextIO, cast

from benchsys.errors import UsageError
from benchsys.spec.metrics import Direction

DOCUMENT_BYTES = 256 << 20  # parsed whole, into several times its size
TABLE_BYTES = 1 << 30
STORE_BYTES = 16 << 30
LINE_BYTES = 16 << 20
VALUES = 5_000_000  # a file's values are held at once, at about 200 bytes each

_CHUNK = 1 << 20


class FormatError(UsageError):
    """What is wrong with a file, and where. Whoever opened the file adds its name."""


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What the command line adds to a file, or says in its place."""

    commit: str | None = None
    time: datetime | None = None
    branch: str | None = None
    machine: str | None = None
    clean: bool = False
    job: str | None = None
    params: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    directions: Mapping[str, Direction] = field(default_factory=dict)
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    as_table: bool = False
    fixed: Mapping[str, str] = field(default_factory=dict)
    """Parameters for all of a file's results."""
    whole_name: bool = False
    """Whether a job that is named after its file keeps that name's date, as stored ones do."""


@contextlib.contextmanager
def binary(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise FormatError(f"the gzip data is cut short or damaged: {error}") from None
    except OSError as error:
        raise FormatError(error.strerror or str(error)) from None


@contextlib.contextmanager
def text(path: Path) -> Iterator[TextIO]:
    with binary(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 20, 0) : error.end + 20]
            raise FormatError(f"it is not UTF-8 text, at {near!r}: save it as UTF-8") from None


def scan(path: Path, limit: int, by_line: bool = False) -> tuple[str, int]:
    """The digest of the unpacked content and its lines. A file past a limit is refused here."""
    refuse_over(path.stat().st_size, limit)
    digest, size, lines, unbroken = hashlib.sha256(), 0, 0, 0
    with binary(path) as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
            size, lines = size + len(chunk), lines + chunk.count(b"\n")
            refuse_over(size, limit)
            unbroken = 0 if b"\n" in chunk or b"\r" in chunk else unbroken + len(chunk)
            if by_line and unbroken > LINE_BYTES:
                raise FormatError(f"line {lines + 1} is over the limit of {LINE_BYTES >> 20} MiB")
    return digest.hexdigest(), lines


def refuse_over(size: int, limit: int) -> None:
    if size > limit:
        raise FormatError(f"unpacked, it is over the limit of {limit >> 20:,} MiB: split it")


def refuse_many(values: int) -> None:
    if values > VALUES:
        raise FormatError(f"it is over the limit of {VALUES:,} rows or values: split it")
