"""Undoing an import."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.formats import files, source
from benchsys.formats.batch import file_digest
from benchsys.formats.importing import with_full_commit
from benchsys.formats.source import Hints
from benchsys.revisions.git import Repository
from benchsys.revisions.history import arrange
from benchsys.settings import Project
from benchsys.spec.case import fingerprint
from benchsys.store import undoing
from benchsys.store.database import Database
from benchsys.store.undoing import StoredFile


def undo(
    project: Project, database: Database, paths: Sequence[Path], hints: Hints
) -> tuple[list[StoredFile], Counter[str]]:
    """Of those files or runs, or else of the latest command. Gives the files, and what went."""
    name = project.settings.project
    hints = with_full_commit(hints, Repository(project.root))
    with database.atomic(), database.transaction() as connection:
        if not (stored := undoing.files(connection, name)):
            raise UsageError(f"the project {name!r} has no import to undo")
        if paths:
            wanted = {file.id for path in paths for file in _named(path, stored, hints)}
        elif hints != Hints():
            raise UsageError("--undo takes the options of an import only with its files")
        else:
            wanted = {file.id for file in stored if file.imported_at == stored[-1].imported_at}
        chosen = [file for file in stored if file.id in wanted]
        counts = undoing.remove(connection, name, chosen)
        arrange(project, database)
    return chosen, counts


def _named(path: Path, stored: Sequence[StoredFile], hints: Hints) -> list[StoredFile]:
    """By content, since the same name holds other results each night."""
    if str(path).isdecimal() and not path.exists():
        if found := [file for file in stored if int(str(path)) in file.runs]:
            return found
        raise UsageError(f"no import stored a run {path}: `benchsys show --runs` lists them")
    contents = set()
    for each in files.listed([path]):
        with files.naming(each):
            content = source.scan(each, source.STORE_BYTES)[0]
        # Some formats take the job from the file's name, and have that in their digest.
        contents |= {content, fingerprint(content, files.stem(each))}
    digests = {file_digest(content, hints) for content in contents}
    if file_digest("", hints) != file_digest("", Hints()):
        contents = set()  # the options choose among the imports of one file
    if found := [file for file in stored if file.digest in digests or file.content in contents]:
        return found
    raise UsageError(
        f"{path}: no stored run came from it as it is now. Give the options that it was imported "
        "with, or the number of one of its runs from `benchsys show --runs`. "
        "The import of a whole store cannot be undone"
    )
