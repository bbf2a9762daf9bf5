"""The project that a release's folder in store/earlier/ was made from."""

import os
import shutil
from unittest import mock

HARDWARE = "HARDWARE-CLASS"
"""What the folder's files have in place of the hardware class that they were made on."""
SWEEP = ("--seed", 7, "--random", 2)


def commit_history(project, release):
    """Its commits, which are the same on every machine. The second breaks a kernel and a model."""
    shutil.copytree(
        release / "project",
        project.root,
        ignore=shutil.ignore_patterns("__pycache__"),
        copy_function=shutil.copyfile,
        dirs_exist_ok=True,
    )
    commits = []
    for day, broken in enumerate((False, True), 1):
        project.write("state.py", f"BROKEN = {broken}\n")
        signature = {"NAME": "test", "EMAIL": "test@example.invalid"}
        signature["DATE"] = f"2026-01-0{day}T12:00:00Z"
        env = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in signature.items()}
        with mock.patch.dict(os.environ, env, GIT_CONFIG_GLOBAL=os.devnull):
            commits.append(project.commit(f"day {day}"))
    return commits
