"""Finding a submodule's commit, wherever the submodule has moved since."""

import contextlib
import functools
import os
import posixpath
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.revisions import tracked
from benchsys.revisions.ancestry import FETCH, require
from benchsys.revisions.git import GitError, Repository


@dataclass(frozen=True)
class Submodule:
    path: str
    """From the root of the outermost repository."""
    commit: str
    name: str
    url: str
    """Empty if .gitmodules does not list it."""


def declared(repository: Repository, files: list[tracked.File], prefix: str) -> list[Submodule]:
    """The submodules among a repository's files. It lies at `prefix` in the outermost one."""
    if not (links := [file for file in files if file.mode == tracked.SUBMODULE]):
        return []
    values: dict[str, str] = {}
    for blob in (file.id for file in files if file.name == ".gitmodules"):
        with contextlib.suppress(GitError):  # without it they can still be found by their commits
            records = repository.listed("config", "-z", "--list", f"--blob={blob}")
            values = {key: value for key, _, value in (r.partition("\n") for r in records)}
    sections = {path: key[:-5] for key, path in values.items() if key.endswith(".path")}
    found = []
    for link in links:
        section = sections.get(link.name, f"submodule.{link.name}")
        url = _absolute(values.get(f"{section}.url", ""), repository)
        path = posixpath.normpath(f"{prefix}/{link.name}")
        found.append(Submodule(path, link.id, section.removeprefix("submodule."), url))
    return found


def _absolute(url: str, parent: Repository) -> str:
    """A relative URL starts at the parent's origin, or else at the parent itself."""
    if not url.startswith(("./", "../")):
        return url
    base = (parent.ask("remote", "get-url", "origin") or str(parent.common_dir.parent)).rstrip("/")
    separator = "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == ".." and (cut := max(base.rfind("/"), base.rfind(":"))) >= 0:
            base, separator = base[:cut], base[cut]
    return base + separator + url


class Submodules:
    """Those of the user's clone, with the ones that it had earlier."""

    def __init__(self, top: Path, scratch: Path) -> None:
        self._top, self._scratch = top, scratch

    @functools.cached_property
    def _present(self) -> dict[Submodule, Path | None]:
        """In the working tree, each with its git folder if it is checked out."""

        def within(prefix: str) -> Iterator[tuple[Submodule, Path | None]]:
            repository = Repository(self._top / prefix)
            for submodule in declared(repository, tracked.in_index(repository), prefix):
                if (self._top / submodule.path / ".git").exists():
                    yield submodule, Repository(self._top / submodule.path).common_dir
                    yield from within(submodule.path)
                else:
                    yield submodule, None

        return dict(within("."))

    @functools.cached_property
    def _git_dirs(self) -> list[Path]:
        """git keeps those of removed submodules too, and a set for each working tree."""
        outer, found = Repository(self._top), [*filter(None, self._present.values())]
        homes = [outer.own_path("modules"), *(d / "modules" for d in (outer.common_dir, *found))]
        for home in dict.fromkeys(homes):
            for folder, inner, names in os.walk(home):
                if "HEAD" in names and "objects" in inner:
                    found.append(Path(folder))
                    inner[:] = ["modules"] if "modules" in inner else []
        return [*dict.fromkeys(found)]

    def _namesakes(self, wanted: Submodule) -> list[Path | None]:
        return [
            git_dir
            for other, git_dir in self._present.items()
            if other.path == wanted.path or (other.name, other.url) == (wanted.name, wanted.url)
        ]

    def in_use(self, submodule: Submodule) -> bool:
        """Whether the working tree has it checked out, at whatever commit and place."""
        return any(self._namesakes(submodule))

    def git_dir_of(self, wanted: Submodule) -> Path:
        """One that has its commit, which is fetched unless the user left the submodule out."""
        namesakes = self._namesakes(wanted)
        for git_dir in dict.fromkeys([*filter(None, namesakes), *self._git_dirs]):
            if Repository(self._scratch, git_dir).find(wanted.commit):
                return git_dir
        if namesakes and not any(namesakes):
            raise UsageError("it is not checked out; run `git submodule update --init --recursive`")
        for git_dir in filter(None, namesakes):
            with contextlib.suppress(UsageError):
                require(Repository(self._scratch, git_dir), wanted.commit)
                return git_dir
        try:
            return self._fetched(wanted)
        except GitError as error:
            raise UsageError(
                f"its commit {wanted.commit[:10]} is not here, and cannot be fetched ({error}); "
                "push that commit, or fetch it into the submodule"
            ) from None

    def _fetched(self, wanted: Submodule) -> Path:
        """From the revision's own URL, with the caution that `git submodule` has for such URLs."""
        if not wanted.url:
            raise GitError(".gitmodules has no URL for it")
        new = Repository(Path(tempfile.mkdtemp(dir=self._scratch)))
        hashes = "sha256" if len(wanted.commit) == 64 else "sha1"
        new.run("init", "--quiet", "--template=", f"--object-format={hashes}")
        new.run("remote", "add", "--", "origin", wanted.url)
        new.run(*FETCH, "--depth=1", "origin", wanted.commit, env={"GIT_PROTOCOL_FROM_USER": "0"})
        return new.folder / ".git"
