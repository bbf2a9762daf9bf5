"""Whether a file that one revision used would have looked the same to the other."""

import filecmp
import os
import stat
from pathlib import Path

from benchsys.worker.watched_imports import DISTRIBUTIONS
from benchsys.worker.watching import Use

_BYTECODE = "__pycache__"  # it is never shipped, and Python looks up the source before it uses it


def difference(base: Path, head: Path, name: str, use: Use) -> str:
    """The end of a sentence about the file; empty if there is none. Both trees are built.

    A file that was only looked up counts with its content, since a cache may have stood in for it.
    """
    if _BYTECODE in name.split("/"):
        return ""
    paths = f"{base}/{name}", f"{head}/{name}"
    try:
        before, after = map(_mode, paths)
        if bool(before) != bool(after):
            return f"only the {'base' if before else 'head'} has"
        if before != after or _link(paths[0]) != _link(paths[1]):
            return "differs in its type, its mode or its target"
        if stat.S_ISDIR(after):
            listed = use is not Use.LOOKED_UP
            if listed and _entries(paths[0], use) != _entries(paths[1], use):
                return "holds other files"
        elif after and not filecmp.cmp(*paths, shallow=False):
            return "differs"
    except OSError as error:
        return f"cannot be compared: {error.strerror}"
    return ""


def _mode(path: str) -> int:
    """0 if there is no such file."""
    try:
        return os.stat(path).st_mode  # noqa: PTH116  (Path drops a final slash)
    except (FileNotFoundError, NotADirectoryError):
        return 0


def _link(path: str) -> Path | None:
    return Path(path).readlink() if Path(path).is_symlink() else None


def _entries(folder: str, use: Use) -> set[tuple[str, bool, bool]]:
    with os.scandir(folder) as entries:
        return {
            (entry.name, entry.is_dir(), entry.is_symlink())
            for entry in entries
            if entry.name != _BYTECODE
            and (use is Use.OPENED or entry.name.lower().endswith(DISTRIBUTIONS))
        }
