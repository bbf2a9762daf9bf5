"""References that are kept on a node from one command to the next."""

import contextlib
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchsys.check.problem import Problem
from benchsys.kinds.kernel import libraries
from benchsys.kinds.kernel.file_reads import FileReads, content_digest
from benchsys.kinds.kernel.oracle_digest import OracleDigest, UnknownDependencyError
from benchsys.spec.quantities import with_unit

_MANIFEST = "manifest.json"
_MOST_ENTRIES = 2000


@dataclass(frozen=True)
class ReferenceCache:
    """Each entry is a copy of a point's folder, named by the digest of its problem."""

    root: Path
    limit: int
    """In bytes."""

    def fill(self, problem: Problem, folder: Path, compute: Callable[[], object]) -> str:
        """Restore the folder, or have `compute` fill it. Returns what happened, for the log."""
        try:
            digest = OracleDigest(problem)
        except Exception as error:  # it runs the user's code for pickling, and imports
            compute()
            known = isinstance(error, UnknownDependencyError)
            return f"not cached: the oracle {error if known else f'cannot be hashed ({error!r})'}"
        entry = self.root / digest.text
        if _restore(entry, folder):
            return "taken from the cache"
        with (reads := FileReads(ignored=folder)).watching():
            compute()
        if reads.doubt:
            return f"not cached: the oracle {reads.doubt}"
        if reads.digests and (others := libraries.beyond_numerics(digest.packages)):
            return f"not cached: the oracle reads files, and {others[0]} may read more unseen"
        size = sum(file.stat().st_size for file in folder.iterdir())
        if size > self.limit / 4:
            return f"not cached: {with_unit(size, 'B')} is over a quarter of the cache"
        try:
            self._store(entry, folder, reads.digests, size)
        except OSError as error:  # a full or read-only disk, or another process was first
            return f"not cached: {error}"
        return "computed and cached"

    def _store(self, entry: Path, folder: Path, reads: dict[str, str | None], size: int) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._evict(self.limit - size)
        with tempfile.TemporaryDirectory(dir=self.root) as scratch:
            partial = shutil.copytree(folder, Path(scratch, "entry"))
            manifest = {"files": _checksums(partial), "reads": reads}
            (partial / _MANIFEST).write_text(json.dumps(manifest))
            shutil.rmtree(entry, ignore_errors=True)
            partial.rename(entry)

    def _evict(self, room: int) -> None:
        """The least recently used go first."""
        entries = []
        for entry in self.root.iterdir():
            with contextlib.suppress(FileNotFoundError):  # another process has removed it
                size = sum(file.stat().st_size for file in entry.rglob("*"))
                entries.append((entry.stat().st_mtime, size, entry))
        for count, (_, size, entry) in enumerate(sorted(entries, reverse=True), 1):
            room -= size
            if room < 0 or count >= _MOST_ENTRIES:
                shutil.rmtree(entry, ignore_errors=True)


def _checksums(folder: Path) -> dict[str, int]:
    return {file.name: zlib.crc32(file.read_bytes()) for file in folder.iterdir()}


def _restore(entry: Path, folder: Path) -> bool:
    """An entry that is missing, outdated or damaged leaves the folder empty."""
    with contextlib.suppress(OSError, ValueError):
        manifest = json.loads((entry / _MANIFEST).read_text())
        if all(content_digest(path) == digest for path, digest in manifest["reads"].items()):
            for name in manifest["files"]:
                shutil.copyfile(entry / name, folder / name)
            if _checksums(folder) == manifest["files"]:
                os.utime(entry)
                return True
    for file in folder.iterdir():
        file.unlink()
    return False
