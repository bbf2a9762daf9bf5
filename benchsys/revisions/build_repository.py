"""A small repository for a build that asks git about its sources, as setuptools-scm does.

It has the revision's commits, tags and files, and no remote, hook or link to the user's own.
"""

import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from benchsys.revisions import tracked
from benchsys.revisions.exporting import Part
from benchsys.revisions.git import Repository
from benchsys.revisions.provenance import current_branch
from benchsys.revisions.secrets import Secrets
from benchsys.spec.case import fingerprint

MAX_COMMITS = 20_000  # about 10 MB
_TAGS = "--format=%(refname) %(objectname) %(*objectname)"


def git_folders(
    parts: Sequence[Part], top: Path, shipped: Collection[str], secrets: Secrets
) -> tuple[dict[str, bytes], str]:
    """The files of each part's .git by their names in the archive, and a fingerprint of them."""
    pinned = {part.path: part.commit for part in parts}
    outer = Repository(top)
    branch = current_branch(outer) if pinned["."] == outer.head else None
    files, facts = {}, []
    for part in parts:
        with tempfile.TemporaryDirectory(prefix="benchsys-git-") as scratch:
            new = Repository(Path(scratch), folder := Path(scratch, ".git"))
            commits, text = _history(part, branch if part.path == "." else None)
            for name, content in text.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(content)
            objects = [*commits, *_trees(part), *_blobs(part, shipped, secrets)]
            _copy(objects, part.repository, new)
            facts.append((part.path, text, _write_index(part, pinned, new)))
            for file in filter(Path.is_file, folder.rglob("*")):
                files[Path(part.path, file.relative_to(scratch)).as_posix()] = file.read_bytes()
    return files, fingerprint(facts)


def _history(part: Part, branch: str | None) -> tuple[list[str], dict[str, str]]:
    """The commits and tags to copy, and the text files of a git folder that names them."""
    repository = part.repository
    lines = repository.run("rev-list", "--parents", f"--max-count={MAX_COMMITS}", part.commit, "--")
    parents = {sha: set(own) for sha, *own in map(str.split, lines.split("\n"))}
    edge = [
        sha
        for sha, own in parents.items()
        if not own <= parents.keys() or (not own and repository.parents(sha))
    ]
    tags = map(str.split, repository.run("for-each-ref", _TAGS, "refs/tags").splitlines())
    refs = {words[0]: words[1] for words in tags if words[-1] in parents}
    refs |= {f"refs/heads/{branch}": part.commit} if branch else {}
    sha256 = "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
    text = {
        "HEAD": f"ref: refs/heads/{branch}\n" if branch else f"{part.commit}\n",
        "config": "[core]\nbare = false\n" + (sha256 if len(part.commit) == 64 else ""),
        "packed-refs": "".join(f"{sha} {name}\n" for name, sha in sorted(refs.items())),
        "refs/.keep": "",  # git needs the folder, and an archive holds only files
    }
    shallow = {"shallow": "".join(f"{sha}\n" for sha in sorted(edge))} if edge else {}
    return [*parents, *refs.values()], text | shallow


def _trees(part: Part) -> Iterator[str]:
    yield part.repository.run("rev-parse", f"{part.commit}^{{tree}}")
    for record in part.repository.listed("ls-tree", "-rdz", "--full-tree", part.commit):
        if not record.startswith(tracked.SUBMODULE):
            yield record.split()[2]


def _blobs(part: Part, shipped: Collection[str], secrets: Secrets) -> Iterator[str]:
    """What is kept out of the archive must stay out of its repository too."""
    committed = tracked.in_commit(part.repository, part.commit) if part.working else []
    lacking = tracked.not_fetched(part.repository, part.commit)
    for mode, blob, name, _ in {*part.files, *committed}:
        sent = name if part.path == "." else f"{part.path}/{name}"
        if mode == tracked.SUBMODULE or blob in lacking or sent not in shipped:
            continue
        text = part.repository.output("cat-file", "blob", blob) if name.endswith(".toml") else b""
        if secrets.blanked(name, text) == text:
            yield blob


def _copy(objects: Sequence[str], source: Repository, target: Repository) -> None:
    (target.folder / ".git/objects/pack").mkdir(parents=True)
    given = "".join(f"{name}\n" for name in dict.fromkeys(objects)).encode()
    pack = source.output("pack-objects", "--quiet", "--stdout", "--window=0", given=given)
    target.output("index-pack", "--stdin", given=pack)


def _write_index(part: Part, pinned: dict[str, str], new: Repository) -> list[str]:
    """Returns the changed files. git is to assume that the others are unchanged, since a filtered,
    blanked or absent one would make a clean revision look dirty."""
    changed = tracked.changed(part.repository) if part.working else set()
    paths = {file: os.path.normpath(f"{part.path}/{file.name}") for file in part.files}
    files = [file._replace(id=pinned.get(path, file.id)) for file, path in paths.items()]
    tracked.write_index(new, files, new.folder / ".git/index")
    given = "".join(f"{file.name}\0" for file in files if file.name not in changed)
    new.run(*tracked.OWN_INDEX, "update-index", "-z", "--assume-unchanged", "--stdin", given=given)
    return sorted(changed)
