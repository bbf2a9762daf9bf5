"""Repositories with submodules and LFS files, and what benchsys packs of them."""

import io
import os
import shutil
import zipfile

import pytest

from benchsys.revisions.checkouts import Revision, check_out
from benchsys.revisions.git import Repository
from benchsys.settings import find_project

from support.project import Project

ANSWER = """
    import benchsys
    from {module} import answer

    benchsys.benchmark(name="{name}", check=lambda result: result == 42)(answer)
"""


def answer_job(project, module="mylib", name="answer"):
    project.write(f"jobs/{name}.py", ANSWER.format(module=module, name=name))


def answering(value):
    return f"def answer():\n    return {value}\n"


def repository(folder, **files):
    made = Project(folder)
    for name, text in files.items():
        made.write(f"{name}.py", text)
    made.commit()
    return made


def submodule(project, *arguments):
    return project.git("-c", "protocol.file.allow=always", "submodule", "-q", *map(str, arguments))


def cloned(project, *options):
    project.git("clone", "-q", *options, project.root.as_uri(), "../clone")
    clone = Project(project.root.parent / "clone")
    clone.env = project.env
    return clone


def use_lfs(project, pattern):
    if not shutil.which("git-lfs"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("git-lfs is not installed")
    project.commit()
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", pattern)


def checked_out(root, name=None, withheld=()):
    """A commit, or the working tree."""
    commit = Repository(root).commit(name) if name else None
    return check_out(find_project(root), Revision(commit, name or ""), (), False, withheld)


def files_of(packed):
    with zipfile.ZipFile(io.BytesIO(packed.archive)) as archive:
        return {name: archive.read(name).decode(errors="replace") for name in archive.namelist()}
