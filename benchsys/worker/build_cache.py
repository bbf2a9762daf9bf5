"""What a build made, kept for the copies of a project that differ only in files that it ignores."""

import fnmatch
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchsys.spec.case import fingerprint

_RECORD = "products.json"


class BuildCache:
    """Of one entry of the workspace cache, which is unpacked and not yet built."""

    def __init__(self, entry: Path, root: Path, ignored: Sequence[str], made_by: object) -> None:
        """The `ignored` patterns start at `root`, the project's."""
        self._entry, self._tree = entry, entry / "root"
        self._sources = {name: self._digest(name) for name in self._names()}

        def counts(name: str) -> bool:
            inside = os.path.relpath(self._tree / name, root)
            return not any(fnmatch.fnmatchcase(inside, pattern) for pattern in ignored)

        self._key = fingerprint(made_by, {n: d for n, d in self._sources.items() if counts(n)})

    def borrow(self, entries: Iterable[Path]) -> Path | None:
        """Copy them from one of these entries, if its build had the same sources. Returns that."""
        for other in entries:
            if not (other / _RECORD).exists():
                continue
            key, names = json.loads((other / _RECORD).read_text())
            if key == self._key:
                for name in set(names) - self._sources.keys():
                    (target := self._tree / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(other / "root" / name, target, follow_symlinks=False)
                return other
        return None

    def record(self) -> None:
        """A build that edits or removes a source cannot be replayed by copying."""
        names = set(self._names())
        if all(n in names and self._digest(n) == digest for n, digest in self._sources.items()):
            made = sorted(names - self._sources.keys())
            (self._entry / _RECORD).write_text(json.dumps([self._key, made]))

    def _names(self) -> list[str]:
        files = (path for path in self._tree.rglob("*") if path.is_symlink() or path.is_file())
        return [str(path.relative_to(self._tree)) for path in files]

    def _digest(self, name: str) -> str:
        return hashlib.sha256((self._tree / name).read_bytes()).hexdigest()
