"""Packing one revision of the project, without touching the user's working tree."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.revisions import job_files, shipping
from benchsys.revisions.ancestry import require
from benchsys.revisions.git import Repository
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


@dataclass(frozen=True)
class Checkout:
    workspace: Workspace
    archive: bytes
    files: list[str]
    borrowed: bool
    """Whether the revision has no job files, and runs those of the working tree."""
    warnings: list[str]
    settings: Settings


def check_out(
    project: Project,
    revision: Revision,
    paths: Sequence[str],
    borrow: bool,
    withheld: Sequence[str],
) -> Checkout:
    """With `borrow`, a revision that has no job files gets the working tree's."""
    origin = Repository(project.root).top
    top = _shipped_folder(project, origin)
    folder = project.root.relative_to(top)
    with tempfile.TemporaryDirectory(prefix="benchsys-checkout-") as scratch:
        tree, own = top, project
        if revision.commit:
            _export(Repository(origin), revision.commit.sha, top, Path(scratch).resolve() / "tree")
            tree = Path(scratch).resolve() / "tree"
            own = _settings_of(tree / folder, project)

        def moved(path: Path) -> Path:
            return tree / path.relative_to(top) if path.is_relative_to(top) else path

        places = [p for p in job_files.declared_places(own, paths, moved) if p.exists()]
        lent = job_files.job_places(project, paths) if borrow and not places else []
        files = [_named(file, tree, folder) for file in job_files.files_in(places)]
        files += [_named(file, top, folder) for file in job_files.files_in(lent)]
        entries = list(shipping.every_file(tree)) if revision.commit else []
        tracked = []
        if revision.commit or project.file or any(not f.startswith((BUILTIN, "/")) for f in files):
            tracked = list(shipping.project_entries(top))
        entries += [e for e in tracked if not revision.commit or _goes_with(e[1], lent)]
        ignored = sorted(
            set(shipping.matching(project.root, project.settings.ship, top)) - {*tracked}
        )
        outside = sorted({Path(file).parent for file in files if file.startswith("/")})
        shipment = shipping.archive([*entries, *ignored, *shipping.beside(outside)], withheld)
    shared = [name for name, _ in ignored if name.endswith(_CODE)] if revision.commit else []
    workspace = Workspace(
        root="",
        digest=shipment.digest,
        build=own.settings.build,
        build_ignores=tuple(own.settings.build_ignores),
        folder=folder.as_posix(),
        origins=tuple({str(origin), *Repository(origin).working_trees()}),
        python=revision.python,
    )
    warnings = [
        f"`ship` gives every revision the working tree's {name}: have `build` make it instead"
        for name in shared[:1]
    ]
    files = list(dict.fromkeys(files))
    return Checkout(workspace, shipment.archive, files, bool(lent), warnings, own.settings)


def _shipped_folder(project: Project, origin: Path) -> Path:
    """The whole repository if it fits, since the code under test may lie beside the project."""
    if origin == project.root:
        return origin
    listed = Repository(origin).ask("ls-tree", "-r", "--format=%(objectsize)", "HEAD").split()
    size = sum(int(word) for word in listed if word.isdecimal())
    return (
        origin
        if size < shipping.MAX_BYTES / 2 and len(listed) < shipping.MAX_FILES / 2
        else project.root
    )


def _export(repository: Repository, sha: str, part: Path, target: Path) -> None:
    """Through an index of our own: unlike `git archive`, that ignores export-ignore marks."""
    inside = part.relative_to(repository.folder).as_posix()
    tree = sha if inside == "." else f"{sha}:{inside}"
    target.mkdir(parents=True, exist_ok=True)
    if not repository.ask("rev-parse", "--quiet", "--verify", tree):
        return  # the project did not exist yet
    with tempfile.TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        whole = ["-c", "core.sparseCheckout=false", f"--work-tree={target}"]
        repository.run(*whole, "read-tree", tree, env=index)
        repository.run(*whole, "checkout-index", "--all", env=index)
    for line in repository.run("ls-tree", "-r", "-z", tree).split("\0"):
        facts, _, name = line.partition("\t")
        if facts.startswith("160000") and (part / name / ".git").exists():
            submodule, pinned = Repository(part / name), facts.split()[2]
            try:
                require(submodule, pinned)
            except UsageError as error:
                raise UsageError(f"the submodule {name}: {error}") from None
            _export(submodule, pinned, part / name, target / name)


def _settings_of(root: Path, project: Project) -> Project:
    """A revision's own jobs and build command; the working tree's if it has no usable settings."""
    with contextlib.suppress(UsageError):
        if own := project_at(root):
            return own
    return Project(root, project.settings, project.file)


def _named(file: Path, tree: Path, folder: Path) -> str:
    name = job_files.name_of(tree / folder, file)
    beside = name.startswith("/") and file.is_relative_to(tree)
    return os.path.relpath(file, tree / folder) if beside else name


def _goes_with(file: Path, places: Sequence[Path]) -> bool:
    """Whether a file is one of these jobs, or a helper of theirs."""

    def helpers(place: Path) -> Iterator[Path]:
        return place.parent.glob("_*.py") if place.is_file() else iter(())

    return any(file.is_relative_to(place) or file in helpers(place) for place in places)
