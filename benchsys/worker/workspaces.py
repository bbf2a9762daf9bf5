"""Shipped code on a node: unpacked and built once for each source, environment and hardware."""

import contextlib
import fcntl
import io
import os
import shutil
import stat
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchsys.spec.case import fingerprint
from benchsys.worker import build_git, links
from benchsys.worker.build_cache import BuildCache
from benchsys.worker.locks import locked, try_lock
from benchsys.worker.messages import Workspace
from benchsys.worker.user_cache import user_cache

OUTSIDE = "_outside"
"""The archive's folder for job files from outside the project, under their absolute paths."""
KEPT = 16


def path_of(workspace: Workspace, file: str) -> str:
    """A job file's path from the project's root."""
    if not (workspace.digest and Path(file).is_absolute()):
        return file
    if workspace.copy_of and Path(file).is_relative_to(workspace.copy_of):
        return os.path.relpath(file, Path(workspace.copy_of, workspace.folder))
    if workspace.links:
        return file
    return "../" * len(Path(workspace.folder).parts) + OUTSIDE + file


def top_of(workspace: Workspace, root: Path) -> Path:
    """Where the archive that holds this project's root was unpacked."""
    return [root, *root.parents][len(Path(workspace.folder).parts)]


def entry_of(workspace: Workspace, root: Path) -> Path:
    """The folder in the cache that has all of this revision's own files."""
    return top_of(workspace, root).parent


def cache() -> Path:
    return user_cache() / "workspaces"


@contextlib.contextmanager
def opened(
    workspace: Workspace,
    environment: str,
    archive: Callable[[str], bytes],
    build: Callable[[Path], None],
    waiting: Callable[[], None],
) -> Iterator[Path]:
    """The project's root on this node, safe from eviction while in use."""
    if not workspace.digest:
        yield Path(workspace.root)
        return
    recipe = workspace.build, workspace.build_ignores, workspace.folder
    made_by = *recipe, workspace.python, workspace.packages, environment
    sources = workspace.sources or workspace.digest, *([workspace.copy_of] * bool(workspace.links))
    # Commits with the same files share an entry, unless its build asked git which commit it was.
    for key in (sources, (*sources, workspace.history)):
        entry = cache() / fingerprint(*key, *made_by)[:24]
        entry.mkdir(parents=True, exist_ok=True)
        with (entry / "in-use").open("w") as in_use:  # writing dates it
            fcntl.flock(in_use, fcntl.LOCK_SH)
            with locked(entry / "preparing", waiting):
                if not (entry / "ready").exists():
                    _evict()
                    _prepare(entry, workspace, archive(workspace.digest), build, made_by)
                    (entry / "ready").touch()
                links.link(entry, workspace)
            if build_git.tied_to(entry) in ("", workspace.history):
                yield entry / "root" / workspace.folder
                return


def _prepare(
    entry: Path, workspace: Workspace, data: bytes, build: Callable[[Path], None], made_by: object
) -> None:
    _unpack(data, entry / "root")
    (root := entry / "root" / workspace.folder).mkdir(parents=True, exist_ok=True)
    if not workspace.build:
        return
    ignores = workspace.build_ignores
    built = BuildCache(entry, root, ignores, made_by) if ignores else None
    if built and (lender := _borrowed(built, workspace.history)) is not None:
        build_git.tie(entry, lender)
    else:
        with build_git.provided(entry, data, workspace.history):
            build(root)
    if built:
        built.record()


def _unpack(data: bytes, root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)  # a build that failed or was interrupted
    root.mkdir()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            if not build_git.in_git_folder(member.filename):
                Path(archive.extract(member, root)).chmod(stat.S_IMODE(member.external_attr >> 16))


def _borrowed(built: BuildCache, history: str) -> str | None:
    """The history that the borrowed build is tied to; None if there is none to borrow."""
    with locked(cache() / "evicting", lambda: None):
        entries = (mark.parent for mark in cache().glob("*/ready"))
        lender = built.borrow(e for e in entries if build_git.tied_to(e) in ("", history))
        return build_git.tied_to(lender) if lender else None


def _evict() -> None:
    with locked(cache() / "evicting", lambda: None):
        marks = sorted(cache().glob("*/in-use"), key=lambda mark: mark.stat().st_mtime)
        for mark in marks[:-KEPT]:
            if (lock := try_lock(mark)) is not None:
                shutil.rmtree(mark.parent, ignore_errors=True)
                os.close(lock)
