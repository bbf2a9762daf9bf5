"""Packing the user's code for nodes that share no file system with the coordinator."""

import hashlib
import io
import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.revisions.git import Repository
from benchsys.revisions.secrets import Secrets
from benchsys.worker.workspaces import OUTSIDE, cache

MAX_BYTES = 200_000_000
MAX_FILES = 50_000
_JOB_SUFFIXES = (".py", ".json", ".npy", ".arr", ".f32")
_SOURCES = (
    *(".py", ".pyx", ".pxd", ".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh", ".rs", ".sh"),
    *(".cmake", ".so", ".pyd", ".dylib"),
)
_NEVER = (".benchsys", "__pycache__", ".git", ".env")

Entry = tuple[str, Path]
"""A name in the archive, and the file that goes there."""


@dataclass(frozen=True)
class Shipment:
    archive: bytes
    digest: str
    names: frozenset[str]


def is_source(path: Path) -> bool:
    return path.suffix in _SOURCES or path.name in ("Makefile", "CMakeLists.txt")


def is_text(name: str) -> bool:
    """An archive's names are UTF-8, and a file's may be any bytes."""
    return name.encode(errors="replace").decode() == name


def archive(entries: Iterable[Entry], withheld: Sequence[str]) -> Shipment:
    """Of two entries with one name, the first counts. `withheld` is as for `Secrets`."""
    secrets = Secrets(withheld)
    files: dict[str, Path] = {}
    size = 0
    for name, path in entries:
        if name in files or not path.is_file() or secrets.is_store(path):
            continue
        if not (is_text(name) and os.access(path, os.R_OK)):
            why = "it cannot be read" if is_text(name) else "its name is not UTF-8"
            raise UsageError(f"cannot ship {name!a}, since {why}: have git ignore it")
        files[name], size = path, size + path.stat().st_size
        if size > MAX_BYTES or len(files) > MAX_FILES:
            largest = max(files.values(), key=lambda file: file.stat().st_size)
            raise UsageError(
                f"the code to ship exceeds {MAX_BYTES // 10**6} MB or {MAX_FILES:,} files (the "
                f"largest is {largest}): have git ignore data and weights; keep them on the nodes"
            )
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as zipped:
        for name, path in sorted(files.items()):
            content = secrets.blanked(name, path.read_bytes())
            member = zipfile.ZipInfo(name)  # undated, so that equal sources give equal digests
            member.external_attr = (0o755 if os.access(path, os.X_OK) else 0o644) << 16
            zipped.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return Shipment(data.getvalue(), hashlib.sha256(data.getvalue()).hexdigest(), frozenset(files))


def project_entries(folder: Path, top: Path) -> Iterator[Entry]:
    """The names start at `top`, which is or holds the folder."""
    return _shippable(top, _project_files(folder))


def every_file(root: Path) -> Iterator[Entry]:
    """For a tree that holds a commit and nothing else."""
    return _shippable(root, root.rglob("*"))


def _shippable(root: Path, paths: Iterable[Path]) -> Iterator[Entry]:
    """A link to a folder of the project becomes a copy of what is shipped of that folder."""
    kept, links = [], []
    for path in paths:
        parts = path.relative_to(root).parts
        if not set(parts) & set(_NEVER) and not path.name.startswith(".env."):
            if path.is_symlink() and path.is_dir():
                links.append(path)
            kept.append(path)
            yield "/".join(parts), path
    for link in links:
        target, name = link.resolve(), link.relative_to(root)
        if not link.is_relative_to(target):
            inside = (path for path in kept if path.is_relative_to(target))
            yield from (((name / path.relative_to(target)).as_posix(), path) for path in inside)


def matching(root: Path, patterns: Sequence[str], top: Path) -> Iterator[Entry]:
    """The setting `ship`. The names start at `top`, which is or holds the project's root."""
    for pattern in patterns:
        inside = not Path(pattern).is_absolute() and ".." not in Path(pattern).parts
        if not inside or not (matches := sorted(root.glob(pattern))):
            raise UsageError(f"ship: {pattern!r} matches nothing inside {root}")
        for match in matches:
            for path in _walk(match) if match.is_dir() else [match]:
                yield path.relative_to(top).as_posix(), path


def beside(folders: Iterable[Path]) -> Iterator[Entry]:
    """The folders of job files that lie outside the project."""
    for folder in folders:
        yield from ((OUTSIDE + str(p), p) for p in _walk(folder) if p.suffix in _JOB_SUFFIXES)


def untracked(repository: Repository) -> list[str]:
    """What git would track, apart from virtual environments and our own cache."""
    names = repository.listed("ls-files", "-z", "--others", "--exclude-standard")
    foreign = [name.removesuffix("pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg")]
    foreign.append(os.path.relpath(cache().parent, repository.folder) + "/")
    return [name for name in names if not name.startswith(tuple(foreign))]


def _project_files(root: Path) -> Iterator[Path]:
    """What git tracks or would track, submodules included; without git, all that is not hidden."""
    repository = Repository(root)
    names = (
        [*repository.listed("ls-files", "-z"), *untracked(repository)] if repository.exists else []
    )
    if not names:
        yield from _walk(root)
    for path in (root / name for name in names):
        if path.is_symlink() or not path.is_dir():
            yield path
        else:
            yield from _project_files(path) if (path / ".git").exists() else _walk(path)


def _walk(folder: Path) -> Iterator[Path]:
    ours = cache().parent
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__pycache__"))
            and not os.access(Path(parent, name, "pyvenv.cfg"), os.F_OK)
            and Path(parent, name) != ours
        ]
        yield from (Path(parent, name) for name in names if not name.startswith("."))
