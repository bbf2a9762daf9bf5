"""Which commit a run measured."""

import os
import re
from pathlib import Path
from typing import Any

from benchsys.revisions.git import Repository


def provenance(root: Path) -> dict[str, Any]:
    """A run's `commit`, `branch`, `dirty` and `pull_request`; the first three need git."""
    repository, found = Repository(root), {"pull_request": _pull_request()}
    if not repository.head:
        return found
    # Untracked Python files count: they may be the jobs, or the code, that ran.
    changed = repository.ask("status", "--porcelain", "--untracked-files=no")
    untracked = repository.ask("ls-files", "--others", "--exclude-standard", "--", "*.py")
    return found | {
        "commit": repository.commit("HEAD"),
        "branch": current_branch(repository),
        "dirty": bool(changed or untracked),
    }


def current_branch(repository: Repository) -> str | None:
    """GitLab checks a branch out detached, and names it in the environment."""
    name = repository.ask("symbolic-ref", "--quiet", "--short", "HEAD")
    return name or os.environ.get("CI_COMMIT_BRANCH")


def _pull_request() -> str | None:
    on_github = re.fullmatch(r"refs/pull/(\d+)/merge", os.environ.get("GITHUB_REF", ""))
    return on_github[1] if on_github else os.environ.get("CI_MERGE_REQUEST_IID")
