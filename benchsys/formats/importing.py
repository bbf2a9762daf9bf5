"""Importing files: all of them, or none."""

import hashlib
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.formats import recognition
from benchsys.formats.recognition import Content
from benchsys.formats.source import FormatError, Hints
from benchsys.revisions.git import Repository
from benchsys.revisions.history import arrange
from benchsys.settings import Project, Settings
from benchsys.spec.case import fingerprint
from benchsys.spec.imported import ImportedRun, Origin, Quantity, Subject
from benchsys.store import bulk, moving
from benchsys.store.database import Database
from benchsys.store.importing import Importer, outside_history

_NAMES_SHOWN = 4
_SERIES_REMEMBERED = 200_000


@dataclass(frozen=True)
class Imported:
    """What one file added."""

    file: Path
    format: str
    runs: Sequence[int] = ()
    """The new runs' ids, unless the file is a whole store."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Its runs, results and values; for a whole store, its rows by table."""
    statuses: Mapping[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()
    companion: bool = False


def import_files(
    project: Project, database: Database, paths: Sequence[Path], hints: Hints
) -> tuple[list[Imported], list[str]]:
    """What each file added, and what the user should know of the whole."""
    files, name = recognition.files_in(paths), project.settings.project
    definitions, repository = recognition.asv_definitions(files), Repository(project.root)
    if hints.commit:
        hints = replace(hints, commit=repository.find(hints.commit) or hints.commit)
    imported: list[Imported] = []
    with bulk.loading(database) as connection:
        importer, before = Importer(connection, name), moving.run_counts(connection)
        for file in files:
            try:
                with recognition.naming(file), bulk.refusing(connection, "it"):
                    content = recognition.read(file, hints, definitions)
                    if content.dump is None:
                        imported.append(_add(importer, repository, file, content, hints))
                    else:
                        _refuse_hints(hints)
                        counts = moving.merge(connection, content.dump)
                        imported.append(Imported(file, content.format, counts=counts))
            except bulk.RefusedError as error:
                raise UsageError(f"{file}: {error}") from None
        for metric, direction in hints.directions.items():
            if not importer.direct(metric, direction):
                raise UsageError(f"--direction: no imported series has the metric {metric!r}")
        after = moving.run_counts(connection)
    grown = [owner for owner in after if after[owner] != before.get(owner)]
    if name in after:
        arrange(project, database)
    for other in set(grown) & before.keys() - {name}:
        _arrange_without_git(other, database)
    notes = _remarks(database, name, imported, importer.assumed - hints.directions.keys())
    if grown and name not in after:
        notes.append(f"this folder's project is {name!r}; the runs belong to {_some(grown)}")
    return imported, notes


def _arrange_without_git(name: str, database: Database) -> None:
    """Two histories of another project were merged, and this folder's git knows nothing of it."""
    with tempfile.TemporaryDirectory() as folder:  # git cannot start in a folder that is absent
        arrange(Project(Path(folder, "absent"), Settings(project=name), None), database)


def _refuse_hints(hints: Hints) -> None:
    if replace(hints, directions={}) != Hints():
        raise FormatError("it is a whole store, which is imported as it is: leave the options out")


def _add(
    importer: Importer, repository: Repository, file: Path, content: Content, hints: Hints
) -> Imported:
    if content.companion:
        return Imported(file, content.format, notes=content.notes, companion=True)
    if not any(run.readings for run in content.runs):
        raise FormatError("it holds no results")
    stated = (hints.commit, str(hints.time), hints.branch, hints.machine, hints.job, hints.clean)
    digest = fingerprint(content.digest, *stated, hints.params)
    if importer.has_file(digest):
        return Imported(file, content.format)
    if hints.commit and len({run.origin.commit for run in content.runs}) > 1:
        raise FormatError("it holds several commits, so --commit cannot name its one")
    runs = [_as_told(run, hints) for run in content.runs]
    by_uid = {_uid(importer.project, run): run for run in runs}
    known = importer.known_runs({*by_uid, *(run.origin.uid for run in runs if run.origin.uid)})
    new = {uid: run for uid, run in by_uid.items() if not {uid, run.origin.uid} & known}
    if not new:
        return Imported(file, content.format)
    added = importer.add(digest, file.name, content.format, _completed(new, repository, file))
    counts = {"runs": len(added.runs), "results": added.statuses.total(), "values": added.values}
    return Imported(file, content.format, added.runs, counts, added.statuses, content.notes)


def _as_told(run: ImportedRun, hints: Hints) -> ImportedRun:
    """Options win over the file. What it says of another commit does not hold for theirs."""
    origin, readings = run.origin, run.readings
    if hints.commit and origin.commit and not _same_commit(hints.commit, origin.commit):
        origin = Origin(origin.time, repeat=origin.repeat)
    origin = origin._replace(
        commit=hints.commit or origin.commit,
        time=hints.time or origin.time,
        branch=hints.branch or origin.branch,
        dirty=origin.dirty and not hints.clean,
    )
    if hardware := hints.machine:
        moved = cache(lambda s: s._replace(machine=s.machine._replace(hardware=hardware)))
        readings = [reading._replace(subject=moved(reading.subject)) for reading in readings]
    return ImportedRun(origin, readings)


def _same_commit(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


@lru_cache(_SERIES_REMEMBERED)
def _series_key(subject: Subject, what: Quantity | None) -> str:
    return fingerprint(subject, what and what.metric)[:16]


def _uid(project: str, run: ImportedRun) -> str:
    """From its content, so that a file which grew, or was saved again, adds only what is new."""
    parts = sorted(
        _series_key(subject, what) + (status if value is None else value.hex())
        for subject, what, value, _, _, _, status, _ in run.readings
    )
    content = "\n".join([project, *map(str, run.origin), *parts])
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def _completed(
    runs: Mapping[str, ImportedRun], repository: Repository, file: Path
) -> dict[str, ImportedRun]:
    """With full hashes, so that a commit is one row, and with a time: at worst the file's own."""
    commits = {run.origin.commit or "" for run in runs.values()}
    short = [text for text in commits if re.fullmatch(r"[0-9a-fA-F]{7,39}", text)]
    full = repository.find_all(short) if short else {}
    written = datetime.fromtimestamp(file.stat().st_mtime, UTC)

    def completed(origin: Origin) -> Origin:
        time = origin.time or origin.committed_at or written
        return origin._replace(commit=full.get(origin.commit or "", origin.commit), time=time)

    return {uid: ImportedRun(completed(run.origin), run.readings) for uid, run in runs.items()}


def _remarks(
    database: Database, project: str, imported: Sequence[Imported], assumed: set[str]
) -> list[str]:
    with database.transaction() as connection:
        outside = outside_history(connection, project)
    counts = Counter(outside[run] for file in imported for run in file.runs if run in outside)
    remarks = []
    if assumed:
        remarks.append(
            f"lower is taken to be better for {_some(assumed)}; "
            "--direction METRIC=higher (or none) changes that, now or later"
        )
    if dirty := counts[True]:
        remarks.append(
            f"outside the history, as measured on a dirty tree: {dirty:,} of the runs; "
            "--clean takes such runs as their commits'"
        )
    if aside := counts[False]:
        remarks.append(f"outside the history, as not on the tracked branch: {aside:,} of the runs")
    return remarks


def _some(names: Iterable[str]) -> str:
    listed = sorted(names)
    more = len(listed) - _NAMES_SHOWN
    return ", ".join(listed[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
