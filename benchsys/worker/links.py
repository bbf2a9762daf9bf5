"""What joins a local snapshot to its working tree: links, and the files that jobs make."""

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from benchsys.spec.case import fingerprint
from benchsys.worker.messages import Workspace

_MARK = "linked"
_OWN_NAMES = (_MARK, "extensions", "products.json", "asked-git")
_CACHES = ("__pycache__", ".pytest_cache")


def link(entry: Path, workspace: Workspace) -> None:
    """They are no part of the entry's key, so that a new log or data file costs no new copy."""
    mark, wanted = entry / _MARK, _identity(workspace) + fingerprint(workspace.links)
    if not workspace.links or (mark.exists() and mark.read_text() == wanted):
        return
    original, tree = Path(workspace.copy_of), entry / "root"
    for name in workspace.links:
        place, goal = (Path(os.path.normpath(top / name)) for top in (tree, original))
        if not (os.path.lexists(place) or (place.parent == entry and place.name in _OWN_NAMES)):
            place.parent.mkdir(parents=True, exist_ok=True)
            place.symlink_to(tree if goal == original else goal)
    mark.write_text(wanted)


def hand_back(cache: Path, workspace: Workspace, copied: Collection[str]) -> None:
    """Move the files that jobs made in the snapshot to where they would have made them."""
    for mark in cache.glob(f"*/{_MARK}") if workspace.links else ():
        if mark.read_text().startswith(_identity(workspace)):
            tree = mark.parent / "root"
            for name in [name for name in _files(tree) if name not in copied]:
                made, goal = tree / name, Path(workspace.copy_of, name)
                if not goal.exists() or goal.stat().st_mtime < made.stat().st_mtime:
                    goal.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(made, goal)
                made.unlink()
                made.symlink_to(goal)


def _files(tree: Path) -> Iterator[str]:
    for folder, inner, names in os.walk(tree):
        inner[:] = [name for name in inner if name not in _CACHES]
        paths = (Path(folder, name) for name in names)
        yield from (str(p.relative_to(tree)) for p in paths if p.is_file() and not p.is_symlink())


def _identity(workspace: Workspace) -> str:
    return fingerprint(workspace.digest, workspace.copy_of)
