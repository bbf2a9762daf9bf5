"""A copy of the working tree for a sweep, which later edits cannot reach."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchsys.errors import UnfinishedError
from benchsys.revisions import shipping
from benchsys.revisions.packing import Packer, packer_for
from benchsys.revisions.provenance import edits, provenance
from benchsys.revisions.shipping import Entry
from benchsys.settings import Project
from benchsys.spec.loading import BUILTIN
from benchsys.worker.links import hand_back
from benchsys.worker.messages import Workspace
from benchsys.worker.workspaces import cache

_ATTEMPTS = 3
_DATA_BYTES = 50_000_000  # copying so much takes a second or two
_MOST_WATCHED = 1_000
_CHANGING = "files kept changing while they were copied, so the run counts as dirty"
_UNLINKED = ("__pycache__", ".benchsys")

_Stamp = tuple[int, int] | None


@dataclass(frozen=True)
class Snapshot:
    workspace: Workspace
    archive: bytes = b""
    origin: dict[str, Any] = field(default_factory=dict)
    """The provenance of these very files."""
    edits: str = ""
    """A fingerprint of what they have beyond their commit."""
    warnings: list[str] = field(default_factory=list)
    uncopied: dict[Path, _Stamp] = field(default_factory=dict)
    """Tracked files that were too large to copy."""
    copied: frozenset[str] = frozenset()

    def hand_back(self) -> None:
        hand_back(cache(), self.workspace, self.copied)

    def require_unchanged(self) -> None:
        for path, stamp in self.uncopied.items():
            if _stamp(path) != stamp:
                raise UnfinishedError(f"{path} changed during the run, and was too large to copy")


def take(project: Project, files: Sequence[str], remote: bool, withheld: Sequence[str]) -> Snapshot:
    """Without a build, workers on this machine also reach what is not copied, through links."""
    doubtful = None
    for _ in range(_ATTEMPTS):
        try:
            before = provenance(project.root), edits(project.root, files)
            with packer_for(project) as packer:
                snapshot, stamps = _packed(packer, files, remote, withheld)
            origin, edited = after = provenance(project.root), edits(project.root, files)
        except FileNotFoundError as error:
            gone = error.filename
            continue
        if before == after and all(_stamp(path) == stamp for path, stamp in stamps.items()):
            return replace(snapshot, origin=origin, edits=edited)
        origin |= {"dirty": "commit" in origin}
        warnings = [*snapshot.warnings, _CHANGING]
        doubtful = replace(snapshot, origin=origin, edits="unknown", warnings=warnings)
    if doubtful is None:
        raise UnfinishedError(f"files such as {gone} keep vanishing while the project is copied")
    return doubtful


def _packed(
    packer: Packer, files: Sequence[str], remote: bool, withheld: Sequence[str]
) -> tuple[Snapshot, dict[Path, _Stamp]]:
    """With the state of each tracked file before it was read."""
    project, top = packer.project, packer.top
    here = not (remote or project.settings.build)
    paths = [project.root / file for file in files if not file.startswith(f"{BUILTIN}.")]
    own = [path for path in paths if path.is_relative_to(top)]
    outside = sorted({path.parent for path in paths if not path.is_relative_to(top)})
    beside = {path.parent for path in own if not path.is_relative_to(packer.shipped)}
    needed = project.file or own or (here and paths and packer.in_git)
    if here and not needed:
        return Snapshot(Workspace(root=str(project.root))), {}
    jobs = [(path.relative_to(top).as_posix(), path) for path in own]
    entries: Iterable[Entry] = itertools.chain(packer.working_tree() if needed else (), jobs)
    stamps = {
        (path := top / part.path / file.name): _stamp(path)
        for part in packer.export.parts
        for file in part.files
        if part.working
    }
    links, copied = list[str](), frozenset[str]()
    if here:
        entries, links = _copied_and_linked(entries, jobs, stamps, top, project.root)
        copied = frozenset(name for name, _ in entries)
    else:
        extra = shipping.matching(project.root, project.settings.ship, top)
        near = (
            entry for folder in sorted(beside) for entry in shipping.project_entries(folder, top)
        )
        entries = itertools.chain(entries, extra, near, shipping.beside(outside))
    workspace, archive = packer.packed(entries, project.settings, withheld)
    workspace = replace(workspace, links=tuple(links))
    if needed:
        workspace = replace(workspace, copy_of=str(top))
    large = (top / name for name in links if (top / name) in stamps and (top / name).is_file())
    uncopied = {path: stamps[path] for path in itertools.islice(large, _MOST_WATCHED)}
    warnings = [f"the working tree {warning}" for warning in packer.warnings]
    return Snapshot(workspace, archive, warnings=warnings, uncopied=uncopied, copied=copied), stamps


def _copied_and_linked(
    entries: Iterable[Entry],
    jobs: Sequence[Entry],
    tracked: Collection[Path],
    top: Path,
    root: Path,
) -> tuple[list[Entry], list[str]]:
    """Code comes first and then the smallest data, so that no project is too large to run here.

    Data that git does not track belongs to no commit, and may be a job's own output.
    """
    found = dict(reversed([*itertools.islice(entries, shipping.MAX_FILES // 2), *jobs]))
    copied = {
        name: path
        for name, path in found.items()
        if _can_copy(name, path) and (path in tracked or path != top / name or _is_code(path))
    }
    homes = [*copied, (root / "_").relative_to(top).as_posix()]
    folders = {str(folder) for name in homes for folder in Path(name).parents}
    beside = {name for name in _children(top, folders) if name not in folders}
    for name in beside - copied.keys():  # such as an extension that was built in place
        if _can_copy(name, path := top / name) and _is_code(path):
            copied[name] = path
    size = {name: path.stat().st_size for name, path in copied.items()}
    kept, total = list[Entry](), 0
    for name in sorted(copied, key=lambda name: (not _is_code(copied[name]), size[name])):
        total += size[name]
        fits = total <= (shipping.MAX_BYTES / 2 if _is_code(copied[name]) else _DATA_BYTES)
        if (fits and len(kept) < shipping.MAX_FILES) or copied[name] != top / name:
            kept.append((name, copied[name]))
    above = {f"../{top.name}", *_children(top, [".."])}
    return kept, sorted((beside | above) - {name for name, _ in kept})


def _can_copy(name: str, path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file() and shipping.is_text(name)


def _is_code(path: Path) -> bool:
    return shipping.is_source(path) or os.access(path, os.X_OK)


def _children(top: Path, folders: Iterable[str]) -> Iterator[str]:
    for folder in folders:
        if os.access(top / folder, os.R_OK) and (top / folder).is_dir():
            names = (path.name for path in (top / folder).iterdir())
            yield from (os.path.normpath(f"{folder}/{n}") for n in names if n not in _UNLINKED)


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return None if path.is_dir() else (status.st_mtime_ns, status.st_size)
