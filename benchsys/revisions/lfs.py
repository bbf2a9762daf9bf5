"""The content of Git LFS files. Only downloading it needs git-lfs."""

import hashlib
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchsys.revisions.git import GitError, Repository

_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?:ext-.*\n)*"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*"
)
_LONGEST_POINTER = 1024  # by the specification
_NAMES_AT_ONCE = 200


@dataclass(frozen=True)
class Pointer:
    id: str
    size: int

    def describes(self, file: Path) -> bool:
        if not file.is_file() or file.stat().st_size != self.size:
            return False
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() == self.id


def pointer_in(file: Path) -> Pointer | None:
    if file.is_symlink() or not file.is_file() or file.stat().st_size > _LONGEST_POINTER:
        return None
    return parsed(file.read_bytes())


def parsed(content: bytes) -> Pointer | None:
    found = _POINTER.fullmatch(content)
    return Pointer(found[1].decode(), int(found[2])) if found else None


def contents(
    repository: Repository, sha: str, pointers: Mapping[str, Pointer], working: Path
) -> tuple[dict[str, Path], str]:
    """By name, a file that has the content; and why the others have none.

    `working` is where the repository's files are in the user's working tree.
    """
    storage = repository.ask("config", "lfs.storage") or "lfs"
    objects = repository.common_dir / storage / "objects"
    found: dict[str, Path] = {}

    def lacking() -> list[str]:
        for name in pointers.keys() - found.keys():
            pointer = pointers[name]
            places = objects / pointer.id[:2] / pointer.id[2:4] / pointer.id, working / name
            if place := next(filter(pointer.describes, places), None):
                found[name] = place
        return sorted(pointers.keys() - found.keys())

    cause = _download(repository, sha, names) if (names := lacking()) else ""
    return found, cause if lacking() else ""


def _download(repository: Repository, sha: str, names: list[str]) -> str:
    """The likely cause, should some be missing afterwards."""
    remotes = repository.ask("remote").split()
    if not remotes:
        return "there is no remote to fetch from"
    if not shutil.which("git-lfs"):
        return "git-lfs is not installed"
    remote, cause = min(remotes, key=lambda name: name != "origin"), "git-lfs did not fetch it"
    for start in range(0, len(names), _NAMES_AT_ONCE):
        patterns = (re.sub(r"[][,*\\\s]", "?", n) for n in names[start : start + _NAMES_AT_ONCE])
        try:
            repository.run("lfs", "fetch", f"--include={','.join(patterns)}", remote, sha)
        except GitError as error:
            cause = str(error)
    return cause
