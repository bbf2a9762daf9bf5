"""Writing a revision's files to a folder, with its submodules and the content of its LFS files."""

import os
import posixpath
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from benchsys.errors import UnfinishedError, UsageError
from benchsys.revisions import lfs, submodules, tracked
from benchsys.revisions.git import GitError, Repository
from benchsys.revisions.shipping import MAX_BYTES
from benchsys.revisions.submodules import Submodule, Submodules
from benchsys.revisions.tracked import File


class ExportError(UnfinishedError):
    """A revision lacks something that the working tree has, and so may well need."""


@dataclass(frozen=True)
class Gap:
    """Something that could not be exported, and that the working tree does without too."""

    path: str
    id: str
    message: str = field(compare=False)


@dataclass(frozen=True)
class Part:
    """The outermost repository or a submodule, in one revision."""

    path: str
    repository: Repository
    commit: str
    files: list[File]
    working: bool
    """Whether it is in the working tree, whose index `files` then lists."""


class Export:
    def __init__(self, top: Path, folder: Path, scratch: Path) -> None:
        """Of the working tree at `top`, only what lies in `folder` is wanted."""
        self._top, self._wanted = top, folder.relative_to(top).as_posix()
        self._submodules = Submodules(top, scratch)
        self.tree = scratch / "tree"
        self.tree.mkdir()
        self.parts: list[Part] = []
        self.gaps: list[Gap] = []

    def commit(self, sha: str) -> None:
        try:
            self._commit(Repository(self._top).common_dir, sha, ".")
        except GitError as error:
            raise ExportError(str(error)) from None

    def rest_of_working_tree(self, path: str = ".") -> None:
        """What git counts as unchanged though it is absent: the files outside a sparse checkout,
        submodules that are not checked out, and the content of LFS pointers."""
        working = Repository(self._top / path)
        if not (sha := working.head):
            return
        files = tracked.in_index(working)
        self.parts.append(Part(path, working, sha, files, working=True))
        target = self._target(working.common_dir, path)
        absent = [f for f in files if f.unwatched and tracked.is_absent(working.folder / f.name)]
        pointers = self._write(target, sha, path, files, absent)
        for name in tracked.in_lfs(working):
            if self._is_wanted(path, name) and (pointer := lfs.pointer_in(working.folder / name)):
                pointers[name] = pointer
        self._resolve(target, sha, path, pointers, files)
        for submodule in self._submodules_in(working, files, path):
            place = self._top / submodule.path
            if (place / ".git").exists():
                self.rest_of_working_tree(submodule.path)
            elif not (place.is_dir() and any(place.iterdir())):  # a copy, as in a container
                self._submodule(submodule)

    def _commit(self, git_dir: Path, sha: str, path: str) -> None:
        target = self._target(git_dir, path)
        files = tracked.in_commit(target, sha)
        self.parts.append(Part(path, target, sha, files, working=False))
        self._resolve(target, sha, path, self._write(target, sha, path, files, files), files)
        for submodule in self._submodules_in(target, files, path):
            self._submodule(submodule)

    def _target(self, git_dir: Path, path: str) -> Repository:
        (self.tree / path).mkdir(parents=True, exist_ok=True)
        return Repository(self.tree / path, git_dir)

    def _is_wanted(self, path: str, name: str) -> bool:
        return tracked.is_within(_joined(path, name), self._wanted)

    def _submodules_in(
        self, repository: Repository, files: list[File], path: str
    ) -> list[Submodule]:
        every = submodules.declared(repository, files, path)
        return [one for one in every if tracked.is_within(one.path, self._wanted)]

    def _submodule(self, submodule: Submodule) -> None:
        try:
            git_dir = self._submodules.git_dir_of(submodule)
        except UsageError as error:
            message = f"the submodule {submodule.path}: {error}"
            self._lack(
                Gap(submodule.path, submodule.commit, message), self._submodules.in_use(submodule)
            )
        else:
            self._commit(git_dir, submodule.commit, submodule.path)

    def _lack(self, gap: Gap, in_use: bool) -> None:
        if in_use:
            raise ExportError(f"it lacks {gap.message}")
        self.gaps.append(gap)

    def _write(
        self, target: Repository, sha: str, path: str, files: list[File], chosen: Iterable[File]
    ) -> dict[str, lfs.Pointer]:
        """Returns the LFS pointers among them."""
        wanted = [
            f for f in chosen if f.mode != tracked.SUBMODULE and self._is_wanted(path, f.name)
        ]
        if not wanted:
            return {}
        for file in (lacking := tracked.fetch(target, sha, wanted)):
            name = _joined(path, file.name)
            message = f"the file {name}: this partial clone cannot fetch it from its remote"
            self._lack(Gap(name, file.id, message), not tracked.is_absent(self._top / name))
        names = tracked.write(target, files, wanted := [*set(wanted) - set(lacking)])
        for file in wanted:
            if file.mode == tracked.LINK:
                self._redirect(_joined(path, file.name))
        return {name: found for name in names if (found := lfs.pointer_in(target.folder / name))}

    def _redirect(self, name: str) -> None:
        """A link leads where it would in the working tree, but to this revision's own files."""
        if (link := self.tree / name).is_symlink():
            goal = Path(os.path.normpath((self._top / name).parent / link.readlink()))
            link.unlink()
            inside = goal.is_relative_to(self._top)
            link.symlink_to(self.tree / goal.relative_to(self._top) if inside else goal)

    def _resolve(
        self,
        target: Repository,
        sha: str,
        path: str,
        pointers: dict[str, lfs.Pointer],
        files: list[File],
    ) -> None:
        if not pointers:
            return
        working = self._top / path
        used = {n for n in pointers if (working / n).is_file() and not lfs.pointer_in(working / n)}
        too_large = sum(p.size for n, p in pointers.items() if n not in used) > MAX_BYTES / 2
        wanted = {name: p for name, p in pointers.items() if name in used or not too_large}
        found, cause = lfs.contents(target, sha, wanted, working)
        programs = {file.name for file in files if file.mode == tracked.PROGRAM}
        for name, pointer in pointers.items():
            if name not in found:
                why = cause if name in wanted else "the LFS files are too large to fetch unasked"
                message = f"the LFS file {_joined(path, name)}: {why}; run `git lfs fetch --all`"
                self._lack(Gap(_joined(path, name), pointer.id, message), name in used)
                continue
            (place := target.folder / name).parent.mkdir(parents=True, exist_ok=True)
            place.unlink(missing_ok=True)
            if name in programs:
                shutil.copyfile(found[name], place).chmod(0o755)
            else:
                place.symlink_to(found[name])


def _joined(path: str, name: str) -> str:
    return name if path == "." else posixpath.join(path, name)
