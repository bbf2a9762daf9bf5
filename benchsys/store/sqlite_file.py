"""A SQLite store as files: making it, its write-ahead log, and reading it without writing."""

import contextlib
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.store.faults import DAMAGED, READ_ONLY, unavailable

COMPANIONS = ("-wal", "-shm", "-journal", "-new", "-lock")
"""The endings of the files that may lie beside a store."""
_MOUNTS = Path("/proc/self/mounts")
_LOCAL = "bcachefs btrfs ext2 ext3 ext4 f2fs jfs overlay ramfs tmpfs xfs zfs".split()
"""The log's index is shared memory, which a network file system cannot give to several hosts."""
_INDEX_BYTES = 32_768
_BRIEF_SECONDS = 0.5


def file_system(path: Path) -> str:
    """Its type, as Linux names it; empty if that is unknown."""
    found = {}
    with contextlib.suppress(OSError):
        for line in os.fsdecode(_MOUNTS.read_bytes()).splitlines():
            place, kind = line.split(" ")[1:3]
            found[Path(re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), place))] = kind
    return next((found[place] for place in (path, *path.parents) if place in found), "")


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self._name, self._path = str(path), Path(os.path.realpath(path))
        self._logged = False
        self._making = False

    def beside(self, ending: str) -> Path:
        return self._path.with_name(self._path.name + ending)

    @contextlib.contextmanager
    def opening(self) -> Iterator[None]:
        """Around the first transactions. A store is empty while it is made, and `-new` says so."""
        self._making = not self._path.exists()
        if self._making:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._path.parent.name == ".benchsys":
                self._path.with_name(".gitignore").write_text("*\n")
            self.beside("-new").touch()
        else:
            self.check()
            self._inspect()
        yield
        self._making = False
        with contextlib.suppress(OSError):
            self.beside("-new").unlink(missing_ok=True)
        if self._writable:
            self._choose_journal()

    def check(self, write: bool = False) -> None:
        """SQLite would take an empty or missing file for a new store, and delete its log."""
        if self._making:
            return
        if not self._path.exists():
            raise unavailable(self._name, "has been {cause}", "moved or deleted")
        if self._empty and not self.beside("-new").exists() and self._empty:  # or made meanwhile
            raise unavailable(self._name, DAMAGED, "the file is empty")
        if write and not self._writable:
            raise unavailable(self._name, READ_ONLY, "its file or its folder is")

    @property
    def _empty(self) -> bool:
        return (self._size("") or 0) <= 1  # SQLite takes a single byte for none

    def _inspect(self) -> None:
        """Closing a file drops the process's locks on it, so SQLite alone opens a sound store."""
        if not self._path.is_file():
            raise UsageError(f"cannot use the database {self._name}: it is not a file")
        try:
            with contextlib.closing(self.connect_unlocked()) as connection:
                connection.execute("PRAGMA schema_version")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB and not self._was_a_store():
                raise UsageError(f"cannot use the database {self._name}: {error}") from None
        if self._cramped:
            with self._path.open("rb") as file:
                self._logged = file.read(19)[18:] == b"\2"  # the header's write version

    def _was_a_store(self) -> bool:
        with self._path.open("rb") as file:
            return self._path.parent.name == ".benchsys" or b"CONSTRAINT pk_" in file.read(1 << 20)

    def _choose_journal(self) -> None:
        """The mode stays with the file. While another program prevents a change, it can wait."""
        mode = "WAL" if file_system(self._path) in _LOCAL else "DELETE"
        self._attempt(f"PRAGMA journal_mode = {mode}")

    def checkpoint(self) -> None:
        """So that the file alone holds the store, even while a dashboard keeps it open."""
        if self._size("-wal") and self._size("") and self._writable:
            self._attempt("PRAGMA wal_checkpoint(TRUNCATE)")

    def _attempt(self, statement: str) -> None:
        with (
            contextlib.suppress(sqlite3.DatabaseError),
            contextlib.closing(sqlite3.connect(self._path, _BRIEF_SECONDS)) as connection,
        ):
            connection.execute(statement)

    @property
    def _writable(self) -> bool:
        needed = self._path, self._path.parent
        return all(os.access(path, os.W_OK, effective_ids=True) for path in needed)

    @property
    def _cramped(self) -> bool:
        return not self._writable or shutil.disk_usage(self._path).free < _INDEX_BYTES

    @property
    def needs_unlocked_reading(self) -> bool:
        """Even a reader makes the log's files. It may be unable to, or lock the owner out."""
        in_use = self._size("-wal") or (self._size("-shm") or 0) >= _INDEX_BYTES
        return self._logged and not in_use and self._cramped

    def connect_unlocked(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self._path.as_uri()}?mode=ro&immutable=1", uri=True)

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around a read without locks, which a write could have made wrong."""
        before = self._path.stat().st_mtime_ns
        try:
            yield
        finally:
            if self._path.stat().st_mtime_ns != before:
                raise unavailable(self._name, "was written {cause}: try again", "while it was read")

    def _size(self, ending: str) -> int | None:
        try:
            return self.beside(ending).stat().st_size
        except FileNotFoundError:
            return None
