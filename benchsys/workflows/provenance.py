"""Which commit a run measured."""

import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchsys.spec.result import Commit


def provenance(root: Path) -> dict[str, Any]:
    """A run's `commit`, `branch` and `dirty`; nothing outside git, or before the first commit."""
    head = _git(root, "log", "-1", "--no-show-signature", "--format=%H%n%P%n%ct%n%s")
    if not head:
        return {}
    sha, parents, seconds, subject = f"{head}\n".split("\n")[:4]
    commit = Commit(
        sha, parents.partition(" ")[0] or None, subject, datetime.fromtimestamp(int(seconds), UTC)
    )
    # Untracked Python files count: they may be the jobs, or the code, that ran.
    changed = _git(root, "status", "--porcelain", "--untracked-files=no")
    untracked = _git(root, "ls-files", "--others", "--exclude-standard", "--", "*.py")
    branch = _git(root, "symbolic-ref", "--quiet", "--short", "HEAD")
    return {"commit": commit, "branch": branch or None, "dirty": bool(changed or untracked)}


def _git(root: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        return ""
    return done.stdout.strip("\n") if done.returncode == 0 else ""
