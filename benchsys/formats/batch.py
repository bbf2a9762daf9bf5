"""Finding the runs of some files that are new, and storing them."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.formats import files, measures, namesakes
from benchsys.formats.recognition import Content
from benchsys.formats.source import FormatError, Hints
from benchsys.revisions.git import Repository
from benchsys.spec.case import fingerprint
from benchsys.spec.imported import ImportedRun, Origin, Quantity, Reading, Splits, Subject
from benchsys.store import bulk, earlier_imports
from benchsys.store.earlier_imports import Connection
from benchsys.store.importing import Importer

_SERIES_REMEMBERED = 200_000
_READINGS_AT_ONCE = 500_000
_OF_THE_MACHINE = ("node", "cores", "arch")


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


def file_digest(content: str, hints: Hints) -> str:
    """With the options that make the same content another run."""
    stated = (hints.commit, str(hints.time), hints.branch, hints.machine, hints.job, hints.clean)
    return fingerprint(content, *stated, hints.params, *sorted(hints.fixed.items()))


class Batch:
    """Files that are read before any is stored, so that namesakes among them are seen together."""

    def __init__(
        self, connection: Connection, importer: Importer, repository: Repository, hints: Hints
    ) -> None:
        self._connection, self._importer = connection, importer
        self._repository, self._hints = repository, hints
        self._waiting: list[tuple[int, Content, dict[str, ImportedRun]]] = []
        self._seen: set[str] = set()
        self._readings = 0
        self.imported: list[Imported] = []
        self.notes: list[str] = []

    def add(self, file: Path, content: Content) -> None:
        if content.companion:
            self.imported.append(
                Imported(file, content.format, notes=content.notes, companion=True)
            )
            return
        runs, notes = self._new_runs(file, content)
        if runs:
            self._waiting.append((len(self.imported), replace(content, runs=[]), runs))
            self._readings += sum(len(run.readings) for run in runs.values())
        self.imported.append(Imported(file, content.format, notes=notes))

    @property
    def is_full(self) -> bool:
        return self._readings >= _READINGS_AT_ONCE

    def _new_runs(self, file: Path, content: Content) -> tuple[dict[str, ImportedRun], list[str]]:
        importer, hints = self._importer, self._hints
        if not any(run.readings for run in content.runs):
            raise FormatError("it holds no results")
        if importer.has_file(file_digest(content.digest, hints)):
            return {}, []
        if hints.commit and len({run.origin.commit for run in content.runs}) > 1:
            raise FormatError("it holds several commits, so --commit cannot name its one")
        runs = [_as_told(run, hints) for run in content.runs]
        by_uid = {_uid(importer.project, run): run for run in runs}
        known = importer.known_runs({*by_uid, *(run.origin.uid for run in runs if run.origin.uid)})
        new = {uid: run for uid, run in by_uid.items() if not {uid, run.origin.uid} & known}
        untimed = {
            uid for uid, run in new.items() if not (run.origin.time or run.origin.committed_at)
        }
        new = _completed(new, self._repository, file)
        held = earlier_imports.held(self._connection, importer.project, new, untimed)
        doubts = list({doubt: None for run in runs for doubt in run.doubts})
        # A table that an earlier release took, and that has grown, goes on as it was read.
        if doubts and not held and not earlier_imports.has_any(self._connection, known):
            raise FormatError("; ".join(doubts))
        new = {uid: run for uid, run in new.items() if uid not in held and uid not in self._seen}
        self._seen |= new.keys()
        notes = {note: None for run in new.values() for note in run.notes}
        return new, [*content.notes, *notes, *doubts] if new else []

    def store(self) -> None:
        every = [run for _, _, runs in self._waiting for run in runs.values()]
        ignored = {*self._hints.ignored, *(_OF_THE_MACHINE if self._hints.machine else ())}
        placed, notes = namesakes.placed(self._connection, self._importer.project, every, ignored)
        self.notes += notes
        for place, content, runs in self._waiting:
            file = self.imported[place].file
            for run in runs.values() if placed else ():
                run.readings[:] = [Reading(placed.get(r[0], r[0]), *r[1:]) for r in run.readings]
            with storing(self._connection, file):
                digest = file_digest(content.digest, self._hints)
                added = self._importer.add(digest, file.name, content.format, runs, content.digest)
            counts = {
                "runs": len(added.runs),
                "results": added.statuses.total(),
                "values": added.values,
            }
            self.imported[place] = replace(
                self.imported[place], runs=added.runs, counts=counts, statuses=added.statuses
            )
        self._waiting, self._readings = [], 0


@contextlib.contextmanager
def storing(connection: Connection, file: Path) -> Iterator[None]:
    try:
        with files.naming(file), bulk.refusing(connection, "it"):
            yield
    except bulk.RefusedError as error:
        raise UsageError(f"{file}: {error}") from None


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
    if hints.machine or hints.fixed:
        moved = cache(lambda subject: _subject_as_told(subject, hints))
        readings = [reading._replace(subject=moved(reading.subject)) for reading in readings]
    return replace(run, origin=origin, readings=readings)


def _subject_as_told(subject: Subject, hints: Hints) -> Subject:
    if hints.fixed:
        params = json.loads(subject.params)
        if taken := hints.fixed.keys() & {*params, *(each.name for each in subject.qualifiers)}:
            raise FormatError(f"--set {min(taken)}: the file has that parameter itself")
        params |= {name: measures.typed(value) for name, value in hints.fixed.items()}
        subject = subject._replace(params=json.dumps(params))
    hardware = hints.machine or subject.machine.hardware
    return subject._replace(machine=subject.machine._replace(hardware=hardware))


def _same_commit(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


@lru_cache(_SERIES_REMEMBERED)
def _series_key(subject: Subject, what: Quantity | None) -> str:
    """Without qualifiers it is that of earlier releases, whose runs a grown table still holds."""
    sure = [each[:2] for each in subject.qualifiers if each.splits is Splits.ALWAYS]
    return fingerprint(subject[:-1], what and what.metric, *sure)[:16]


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
    written = files.time(file)

    def completed(origin: Origin) -> Origin:
        time = origin.time or origin.committed_at or written
        return origin._replace(commit=full.get(origin.commit or "", origin.commit), time=time)

    return {uid: replace(run, origin=completed(run.origin)) for uid, run in runs.items()}
