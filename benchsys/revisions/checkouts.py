"""Packing one revision of the project, without touching the user's working tree."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchsys.errors import UsageError
from benchsys.revisions import job_files, shipping
from benchsys.revisions.exporting import Gap
from benchsys.revisions.git import Repository
from benchsys.revisions.packing import Packer, packer_for
from benchsys.revisions.provenance import provenance
from benchsys.settings import Project, Settings, project_at
from benchsys.spec.loading import BUILTIN
from benchsys.spec.result import Commit
from benchsys.worker.messages import Workspace

_CODE = (".py", ".so", ".pyd", ".dylib")


@dataclass(frozen=True)
class Revision:
    commit: Commit | None = None
    """None stands for the working tree."""
    name: str = ""
    python: str = ""

    @staticmethod
    def at(commit: Commit) -> "Revision":
        return Revision(commit, commit.short)

    @property
    def label(self) -> str:
        return self.name or (self.commit.short if self.commit else "the working tree")


@dataclass(frozen=True)
class Checkout:
    workspace: Workspace
    archive: bytes
    files: list[str]
    borrowed: bool
    """Whether the revision has no job files, and runs those of the working tree."""
    warnings: list[str]
    settings: Settings
    gaps: frozenset[Gap]
    origin: dict[str, Any]
    """The provenance of the working tree, as it was when it was copied."""


def check_out(
    project: Project,
    revision: Revision,
    paths: Sequence[str],
    borrow: bool,
    withheld: Sequence[str],
) -> Checkout:
    """With `borrow`, a revision that has no job files gets the working tree's."""
    origin = {} if revision.commit else provenance(project.root)
    with packer_for(project, revision.commit is not None) as packer:
        top, export = packer.top, packer.export
        tree, own, folder = top, project, project.root.relative_to(top)
        if revision.commit:
            export.commit(revision.commit.sha)
            tree, own = export.tree, _settings_of(export.tree / folder, project)

        def moved(path: Path) -> Path:
            return tree / path.relative_to(top) if path.is_relative_to(packer.shipped) else path

        places = [p for p in job_files.declared_places(own, paths, moved) if p.exists()]
        lent = job_files.job_places(project, paths) if borrow and not places else []
        files = [_named(f, tree, folder, packer) for f in job_files.files_in(places)]
        files += [_named(f, top, folder, packer) for f in job_files.files_in(lent)]
        entries, tracked = [], []
        if revision.commit:
            tracked = list(shipping.project_entries(packer.shipped, top))
            entries = [*shipping.every_file(tree), *(e for e in tracked if _goes_with(e[1], lent))]
        elif project.file or any(not file.startswith((BUILTIN, "/")) for file in files):
            entries = tracked = list(packer.working_tree())
        ignored = sorted(
            set(shipping.matching(project.root, project.settings.ship, top)) - {*tracked}
        )
        outside = sorted({Path(file).parent for file in files if file.startswith("/")})
        entries = [*entries, *ignored, *shipping.beside(outside)]
        workspace, archive = packer.packed(entries, own.settings, withheld)
    if origin and origin != (later := provenance(project.root)):
        origin = later | {"dirty": True}
    others = sorted({*Repository(top).working_trees()} - {str(top)}) if packer.in_git else []
    shared = [name for name, _ in ignored if name.endswith(_CODE)] if revision.commit else []
    warnings = [
        f"`ship` gives every revision the working tree's {name}: have `build` make it instead"
        for name in shared[:1]
    ]
    return Checkout(
        workspace=replace(workspace, origins=(str(top), *others), python=revision.python),
        archive=archive,
        files=list(dict.fromkeys(files)),
        borrowed=bool(lent),
        warnings=[*warnings, *(f"{revision.label} {text}" for text in packer.warnings)],
        settings=own.settings,
        gaps=frozenset(export.gaps),
        origin=origin,
    )


def _settings_of(root: Path, project: Project) -> Project:
    """A revision's own jobs and build command; the working tree's if it has no usable settings."""
    with contextlib.suppress(UsageError):
        if own := project_at(root):
            return own
    return Project(root, project.settings, project.file)


def _named(file: Path, tree: Path, folder: Path, packer: Packer) -> str:
    name = job_files.name_of(tree / folder, file)
    beside = name.startswith("/") and file.is_relative_to(tree) and packer.shipped == packer.top
    return os.path.relpath(file, tree / folder) if beside else name


def _goes_with(file: Path, places: Sequence[Path]) -> bool:
    """Whether a file is one of these jobs, or a helper of theirs."""

    def helpers(place: Path) -> Iterator[Path]:
        return place.parent.glob("_*.py") if place.is_file() else iter(())

    return any(file.is_relative_to(place) or file in helpers(place) for place in places)
