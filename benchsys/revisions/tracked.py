"""The files that git tracks in a commit or a working tree, and writing them somewhere else."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchsys.revisions import lfs
from benchsys.revisions.ancestry import FETCH
from benchsys.revisions.git import GitError, Repository

SUBMODULE, LINK, PROGRAM = "160000", "120000", "100755"
_NAMES_AT_ONCE = 500
OWN_INDEX = tuple(
    word
    for setting in (
        *("core.sparseCheckout=false", "index.sparse=false", "core.splitIndex=false"),
        *("core.fsmonitor=false", "core.hooksPath=/dev/null"),
    )
    for word in ("-c", setting)
)
_NO_LFS = tuple(
    word
    for setting in ("process=", "smudge=", "clean=", "required=false")
    for word in ("-c", f"filter.lfs.{setting}")
)


class File(NamedTuple):
    mode: str
    id: str
    name: str
    unwatched: bool = False
    """Whether `git status` skips it, as it does outside a sparse checkout."""


def in_commit(repository: Repository, sha: str) -> list[File]:
    records = (r.partition("\t") for r in repository.listed("ls-tree", "-rz", "--full-tree", sha))
    return [File(facts[:6], facts.split()[2], name) for facts, _, name in records]


def in_index(repository: Repository) -> list[File]:
    files = {}
    for record in repository.listed("ls-files", "-z", "--stage", "-v"):
        facts, _, name = record.partition("\t")
        tag, mode, blob, _ = facts.split()
        files[name] = File(mode, blob, name, tag == "S" or tag.islower())
    return [*files.values()]


def changed(repository: Repository) -> set[str]:
    """The tracked files and submodules that differ from HEAD, whatever git was told to overlook."""
    status = *_NO_LFS, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"
    records = repository.listed(*status, "--ignore-submodules=dirty")
    staged = {record[3:] for record in records if record[0] != " "}
    edited, files = {record[3:] for record in records} - staged, in_index(repository)
    places = {file: repository.folder / file.name for file in files if file.unwatched}
    hidden = [file for file, path in places.items() if file.mode != LINK and path.is_file()]
    for start in range(0, len(hidden), _NAMES_AT_ONCE):
        some = hidden[start : start + _NAMES_AT_ONCE]
        ids = repository.run(*_NO_LFS, "hash-object", "--", *(f.name for f in some)).split()
        edited |= {file.name for file, blob in zip(some, ids, strict=True) if blob != file.id}
    large = edited & {*in_lfs(repository)} if edited else set()
    for mode, blob, name, _ in (f for f in files if f.mode == SUBMODULE or f.name in large):
        path = repository.folder / name
        if mode != SUBMODULE:  # judged here, since git-lfs may not be installed
            pointer = lfs.parsed(repository.output("cat-file", "blob", blob))
            edited -= {name} if pointer and pointer.describes(path) else set()
        elif (path / ".git").exists() and changed(Repository(path)):
            edited.add(name)
    return staged | edited


def write_index(repository: Repository, files: Iterable[File], index: Path) -> None:
    """Unlike `read-tree`, this makes a partial clone fetch nothing."""
    given = "".join(f"{file.mode} {file.id}\t{file.name}\0" for file in files)
    arguments = *OWN_INDEX, "update-index", "-z", "--index-info"
    repository.run(*arguments, given=given, env={"GIT_INDEX_FILE": str(index)})


def write(repository: Repository, files: Sequence[File], wanted: Sequence[File]) -> list[str]:
    """Into the repository's folder, through filters as in a checkout, and unlike `git archive`
    whatever export-ignore says. Returns the names of the LFS files, which are left as pointers."""
    with tempfile.TemporaryDirectory() as scratch:
        write_index(repository, files, index := Path(scratch, "index"))
        env, names = {"GIT_INDEX_FILE": str(index)}, {file.name for file in wanted}
        arguments = *OWN_INDEX, *_NO_LFS, "checkout-index", "-z", "--stdin"
        repository.run(*arguments, given="".join(f"{name}\0" for name in sorted(names)), env=env)
        return [name for name in in_lfs(repository, env) if name in names]


def in_lfs(repository: Repository, env: dict[str, str] | None = None) -> list[str]:
    return repository.listed(*OWN_INDEX, "ls-files", "-z", "--", ":(attr:filter=lfs)", env=env)


def not_fetched(repository: Repository, sha: str) -> set[str]:
    """The commit's objects that a partial clone lacks."""
    if not _promisors(repository):
        return set()
    lines = repository.run("rev-list", "--objects", "--missing=print", "--no-walk", sha, "--")
    return {line[1:] for line in lines.split("\n") if line.startswith("?")}


def fetch(repository: Repository, sha: str, files: Sequence[File]) -> list[File]:
    """Those that a partial clone cannot get. Left to itself, git would fetch them one by one."""
    lacking = not_fetched(repository, sha) & {file.id for file in files}
    for remote in _promisors(repository) if lacking else ():
        with contextlib.suppress(GitError):
            repository.run(
                *("-c", "fetch.negotiationAlgorithm=noop", *FETCH, "--no-write-fetch-head"),
                *("--filter=blob:none", "--stdin", "--end-of-options", remote),
                given="".join(f"{blob}\n" for blob in lacking),
            )
        if not (lacking := lacking & not_fetched(repository, sha)):
            break
    return [file for file in files if file.id in lacking]


def _promisors(repository: Repository) -> list[str]:
    pattern = r"^(remote\..*\.promisor|extensions\.partialclone)$"
    found = (line.split() for line in repository.ask("config", "--get-regexp", pattern).split("\n"))
    return [
        words[-1] if words[0].startswith("extensions") else words[0][7:-9]
        for words in found
        if words and words[-1] != "false"
    ]


def is_within(name: str, folder: str) -> bool:
    """Both are paths from the repository's root, which itself is `.`."""
    return folder == "." or f"{name}/".startswith(f"{folder}/")


def is_absent(path: Path) -> bool:
    return not os.path.lexists(path)
