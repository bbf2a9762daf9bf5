"""What the working tree and a commit have in common on their way to the nodes."""

import contextlib
import io
import itertools
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchsys.revisions import shipping, tracked
from benchsys.revisions.build_repository import git_folders
from benchsys.revisions.exporting import Export
from benchsys.revisions.git import Repository
from benchsys.revisions.secrets import Secrets
from benchsys.revisions.shipping import Entry
from benchsys.settings import Project, Settings
from benchsys.spec.case import fingerprint
from benchsys.worker.messages import Workspace


@dataclass(frozen=True)
class Packer:
    project: Project
    top: Path
    """Where the archive's names start: the repository's root, or without one the project's."""
    shipped: Path
    """The folder whose files are sent."""
    in_git: bool
    export: Export

    def working_tree(self) -> Iterator[Entry]:
        """With whatever git has of the files that it lacks."""
        if self.in_git:
            self.export.rest_of_working_tree()
        own = shipping.project_entries(self.shipped, self.top)
        return itertools.chain(shipping.every_file(self.export.tree), own)

    def packed(
        self, entries: Iterable[Entry], settings: Settings, withheld: Sequence[str]
    ) -> tuple[Workspace, bytes]:
        secrets = Secrets(withheld)
        kept = (entry for entry in entries if not secrets.is_store(self.top / entry[0]))
        shipment = shipping.archive(kept, withheld)
        workspace = Workspace(
            root="",
            digest=shipment.digest,
            build=settings.build,
            build_ignores=tuple(settings.build_ignores),
            folder=self.project.root.relative_to(self.top).as_posix(),
        )
        if not (settings.build and self.export.parts):
            return workspace, shipment.archive
        files, history = git_folders(self.export.parts, self.top, shipment.names, secrets)
        with zipfile.ZipFile(data := io.BytesIO(shipment.archive), "a") as zipped:
            for name, content in files.items():
                zipped.writestr(name, content)
        digest = fingerprint(shipment.digest, history)
        workspace = replace(workspace, digest=digest, sources=shipment.digest, history=history)
        return workspace, data.getvalue()

    @property
    def warnings(self) -> list[str]:
        gaps = self.export.gaps
        more = f" (and {len(gaps) - 1:,} more)" if len(gaps) > 1 else ""
        return [f"lacks {gap.message}{more}" for gap in gaps[:1]]


@contextlib.contextmanager
def packer_for(project: Project, of_commit: bool = False) -> Iterator[Packer]:
    repository = Repository(project.root)
    in_git = repository.exists and (of_commit or not _is_ignored(repository))
    top = repository.top if in_git else project.root
    shipped = top if top == project.root or _fits(Repository(top)) else project.root
    with tempfile.TemporaryDirectory(prefix="benchsys-checkout-") as scratch:
        yield Packer(project, top, shipped, in_git, Export(top, shipped, Path(scratch).resolve()))


def _is_ignored(repository: Repository) -> bool:
    """A project in a folder that some outer repository ignores is no part of that repository."""
    inner = repository.folder != repository.top
    return inner and bool(repository.ask("check-ignore", ".")) and not repository.ask("ls-files")


def _fits(repository: Repository) -> bool:
    """Whether to ship the whole repository, since the code under test may lie beside the project.

    Sizes come from the disk where they can: git would make a partial clone fetch each file.
    """
    most, top = shipping.MAX_FILES // 2, repository.folder
    present = [path for _, path in itertools.islice(shipping.project_entries(top, top), most)]
    index = tracked.in_index(repository)
    absent = {f.id for f in index if f.unwatched and tracked.is_absent(top / f.name)}
    if len(present) + len(absent) >= most:
        return False
    size = sum(path.stat().st_size for path in present if path.is_file())
    if absent:
        given = "".join(f"{blob}\n" for blob in absent - tracked.not_fetched(repository, "HEAD"))
        sizes = repository.run("cat-file", "--batch-check=%(objectsize)", given=given).split("\n")
        size += sum(int(line) for line in sizes if line.isdecimal())
    return size < shipping.MAX_BYTES / 2
