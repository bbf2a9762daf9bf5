"""The git folders that a build gets, and telling afterwards whether it asked them anything."""

import contextlib
import io
import os
import shlex
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

_ASKED = "asked-git"
_TRACE = "git-trace"


def in_git_folder(name: str) -> bool:
    return ".git" in name.split("/")


@contextlib.contextmanager
def provided(entry: Path, data: bytes, history: str) -> Iterator[None]:
    """Only during the build, since the copy may later serve other commits with the same files."""
    tree = entry / "root"
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if in_git_folder(name)]
        archive.extractall(tree, names)
    tops = [(tree / name).parents[1] for name in names if Path(name).match(".git/HEAD")]
    (trace := entry / _TRACE).write_bytes(b"")
    yield
    lines = os.fsdecode(trace.read_bytes())
    if any(f"worktree {top}\n" in lines for top in tops):
        tie(entry, history)
    for top in tops:
        shutil.rmtree(top / ".git", ignore_errors=True)


def tie(entry: Path, history: str) -> None:
    (entry / _ASKED).write_text(history)


def tied_to(entry: Path) -> str:
    """The history that the entry's build may have recorded; empty if it asked git nothing."""
    return (entry / _ASKED).read_text() if (entry / _ASKED).exists() else ""


def watched_git(entry: Path, search_path: str) -> Path:
    """A folder for the PATH, with a git that logs where it works and never looks above the copy.

    Variables would not do: setuptools-scm clears those of git.
    """
    (folder := entry / "bin").mkdir(exist_ok=True)
    if real := shutil.which("git", path=search_path):
        trace, ceiling, git = (shlex.quote(str(path)) for path in (entry / _TRACE, entry, real))
        variables = f"GIT_TRACE2={trace} GIT_CEILING_DIRECTORIES={ceiling}"
        (folder / "git").write_text(f'#!/bin/sh\n{variables} exec {git} "$@"\n')
        (folder / "git").chmod(0o755)
    return folder
