"""Which commit a run measured."""

import hashlib
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchsys.revisions import shipping, tracked
from benchsys.revisions.git import Repository
from benchsys.spec.case import fingerprint
from benchsys.spec.loading import BUILTIN


def provenance(root: Path) -> dict[str, Any]:
    """A run's `commit`, `branch`, `dirty` and `pull_request`; the first three need git."""
    repository, found = Repository(root), {"pull_request": pull_request()}
    if not repository.head:
        return found
    # Untracked Python files count: they may be the jobs, or the code, that ran.
    untracked = any(name.endswith(".py") for name in shipping.untracked(repository))
    return found | {
        "commit": repository.commit("HEAD"),
        "branch": current_branch(repository),
        "dirty": bool(tracked.changed(Repository(repository.top))) or untracked,
    }


def edits(root: Path, job_files: Sequence[str]) -> str:
    """A fingerprint of the code beyond its commit. Untracked files count only if they are sources,
    since a run's own logs and reports may be among them."""
    repository = Repository(root)
    if repository.head:
        top = repository.top
        paths = [top / name for name in tracked.changed(Repository(top))]
        others = [root / name for name in shipping.untracked(repository)]
    elif all(file.startswith((BUILTIN, "/")) for file in job_files):  # the folder is any folder
        paths, others = [], []
    else:
        entries = itertools.islice(shipping.project_entries(root, root), shipping.MAX_FILES // 2)
        paths, others = [], [path for _, path in entries]
    paths += [*filter(shipping.is_source, others), *(root / file for file in job_files)]
    return fingerprint({os.path.relpath(path, root): _content(path) for path in paths})


def _content(path: Path) -> str:
    if (path / ".git").exists():
        return Repository(path).head + edits(path, ())
    if not (path.is_file() and os.access(path, os.R_OK)):
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def current_branch(repository: Repository) -> str | None:
    """GitLab checks a branch out detached, and names it in the environment."""
    name = repository.ask("symbolic-ref", "--quiet", "--short", "HEAD")
    return name or os.environ.get("CI_COMMIT_BRANCH")


def pull_request() -> str | None:
    on_github = re.fullmatch(r"refs/pull/(\d+)/merge", os.environ.get("GITHUB_REF", ""))
    return on_github[1] if on_github else os.environ.get("CI_MERGE_REQUEST_IID")
