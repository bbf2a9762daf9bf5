"""From what a user or a pull request names to the two revisions of a comparison."""

from collections.abc import Sequence
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.revisions.ancestry import merge_base, pull_request_commits
from benchsys.revisions.checkouts import Revision
from benchsys.revisions.git import Repository
from benchsys.settings import Project


def interpreter(given: str | None) -> str:
    """A program's name, its path, or its environment's folder. A link is not followed: a virtual
    environment's python is one."""
    if not given:
        return ""
    path = Path(given).expanduser()
    if path.is_dir():
        return str(path.absolute() / "bin" / "python")
    return str(path.absolute()) if "/" in given else given


def revisions(
    project: Project, base: str | None, head: str | None, pythons: tuple[str, str]
) -> tuple[Revision, Revision]:
    """`A..B` names both; `A...B` takes, as git does, the commit at which B left A."""
    repository = Repository(project.root)
    if base is None and not any(pythons):
        raise UsageError("name a BASE revision, or an interpreter with --base-python")
    if base and head is None and ".." in base:
        dots = "..." if "..." in base else ".."
        base, _, end = base.partition(dots)
        head = end or None
        if dots == "...":
            tips = [repository.commit(name).sha for name in (head or "HEAD", base)]
            base = merge_base(repository, tips[0], tips[1:])[:10]
    first, second = (
        Revision(repository.commit(name), name, python) if name else Revision(python=python)
        for name, python in zip((base, head), pythons, strict=True)
    )
    return first, second


def pull_request_revisions(
    project: Project, head: str, tested: str, targets: Sequence[str], fork_point: str | None
) -> tuple[Revision, Revision]:
    repository = Repository(project.root)
    first, second = pull_request_commits(repository, head, tested, targets, fork_point)
    return Revision.at(repository.commit(first)), Revision.at(repository.commit(second))


def diverged(project: Project, base: Revision, head: Revision) -> bool:
    """Whether each has commits that the other lacks."""
    repository = Repository(project.root)
    if not (base.commit and (tip := head.commit.sha if head.commit else repository.head)):
        return False
    return repository.ask("merge-base", base.commit.sha, tip) not in ("", base.commit.sha, tip)
