"""Packing the user's code for nodes that share no file system with the coordinator."""

import hashlib
import io
import itertools
import os
import subprocess
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.worker.workspaces import OUTSIDE

MAX_BYTES = 200_000_000
MAX_FILES = 50_000
_JOB_SUFFIXES = (".py", ".json", ".npy", ".arr", ".f32")
_NEVER = (".benchsys", "__pycache__", ".git", ".env")

Entry = tuple[str, Path]
"""A name in the archive, and the file that goes there."""


@dataclass(frozen=True)
class Shipment:
    archive: bytes
    digest: str


def pack(
    root: Path | None,
    extra: Sequence[str],
    outside: Iterable[Path],
    withheld: Sequence[str] = (),
) -> Shipment:
    """The project's files, those that match `extra`, and the job folders that lie `outside` it."""
    own = [project_entries(root), matching(root, extra, root)] if root else []
    return archive(itertools.chain(*own, beside(outside)), withheld)


def archive(entries: Iterable[Entry], withheld: Sequence[str]) -> Shipment:
    """Of two entries with one name, the first counts.

    A file whose name starts with one of `withheld` stays here, and that text is blanked in TOML
    files: it is the database's address.
    """
    files: dict[str, Path] = {}
    size = 0
    for name, path in entries:
        if name in files or not path.is_file() or str(path).startswith(tuple(withheld)):
            continue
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
            content = path.read_bytes()
            for secret in withheld if path.suffix == ".toml" else ():
                content = content.replace(secret.encode(), b"withheld")
            member = zipfile.ZipInfo(name)  # undated, so that equal sources give equal digests
            member.external_attr = (0o755 if os.access(path, os.X_OK) else 0o644) << 16
            zipped.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return Shipment(data.getvalue(), hashlib.sha256(data.getvalue()).hexdigest())


def project_entries(root: Path) -> Iterator[Entry]:
    return _shippable(root, _project_files(root))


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


def _project_files(root: Path) -> Iterator[Path]:
    """What git tracks or would track, submodules included; without git, all that is not hidden."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listed = subprocess.run(command, cwd=root, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        listed = b""
    if not listed:
        yield from _walk(root)
    for name in filter(None, listed.split(b"\0")):
        path = root / os.fsdecode(name)
        yield from _project_files(path) if (path / ".git").exists() else [path]


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__pycache__"))
            and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        yield from (Path(parent, name) for name in names if not name.startswith("."))
