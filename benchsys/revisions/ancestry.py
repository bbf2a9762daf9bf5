"""Finding the commit that a change should be compared with, in CI's shallow clones too."""

import contextlib
from collections.abc import Sequence

from benchsys.errors import UsageError
from benchsys.revisions.git import DEEPEN, GitError, Repository

FETCH = ("fetch", "--quiet", "--no-tags", "--recurse-submodules=no")


def require(repository: Repository, sha: str) -> str:
    """The commit's full hash, once it has been fetched if this clone lacks it."""
    if not repository.find(sha):
        depth = ["--depth=1"] if repository.shallow else []
        with contextlib.suppress(GitError):
            repository.run(*FETCH, *depth, "--end-of-options", "origin", sha)
    if not (found := repository.find(sha)):
        kind = "shallow clone" if repository.shallow else "clone"
        raise UsageError(f"this {kind} lacks the commit {sha[:10]}, and cannot fetch it; {DEEPEN}")
    return found


def merge_base(repository: Repository, head: str, targets: Sequence[str]) -> str:
    """Where `head` left the branch, of which `targets` are tips of any age.

    In a shallow clone git may name a wrong commit without failing, so it is deepened first.
    """
    if repository.shallow:
        try:
            repository.run(*FETCH, "--unshallow", "origin")
        except GitError as error:
            raise UsageError(
                f"a shallow clone cannot tell where the branch began ({error}); {DEEPEN}"
            ) from None
    tips = []
    for target in targets:
        with contextlib.suppress(UsageError):
            tips.append(require(repository, target))
    unmerged = [tip for tip in tips if not repository.contains(tip, head)]
    if not (tips and (found := repository.ask("merge-base", head, *(unmerged or tips)))):
        raise UsageError(f"{head[:10]} shares no commit with its base branch here; {DEEPEN}")
    return found


def pull_request_commits(
    repository: Repository, head: str, tested: str, targets: Sequence[str], fork_point: str | None
) -> tuple[str, str]:
    """The base and the head to measure. A test merge goes with its first parent, which may be newer
    than the base that the event names; the author's own commit goes with its merge-base."""
    here = repository.commit("HEAD").sha
    parents = repository.parents(here)
    if here != head and len(parents) == 2 and (parents[1] == head or here == tested):
        return require(repository, parents[0]), here
    head = require(repository, head)
    if fork_point:
        return require(repository, fork_point), head
    return merge_base(repository, head, targets), head
