"""Importing files: all of them, or none."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.formats import files, recognition
from benchsys.formats.batch import Batch, Imported, storing
from benchsys.formats.source import FormatError, Hints
from benchsys.revisions.git import Repository
from benchsys.revisions.history import arrange
from benchsys.settings import Project, Settings
from benchsys.spec.phrases import listed
from benchsys.store import bulk, earlier_imports, moving
from benchsys.store.database import Database
from benchsys.store.importing import Importer, outside_history


def import_files(
    project: Project, database: Database, paths: Sequence[Path], hints: Hints
) -> tuple[list[Imported], list[str]]:
    """What each file added, and what the user should know of the whole."""
    named, name = files.listed(paths), project.settings.project
    definitions, repository = files.asv_definitions(named), Repository(project.root)
    hints = with_full_commit(hints, repository)
    with bulk.loading(database) as connection:
        importer, before = Importer(connection, name), moving.run_counts(connection)
        batch = Batch(connection, importer, repository, hints)
        for file in named:
            with storing(connection, file):
                content = _read(connection, name, file, hints, definitions)
                if content.dump is None:
                    batch.add(file, content)
            if content.dump is not None or batch.is_full:
                batch.store()
            if content.dump is not None:
                with storing(connection, file):
                    _refuse_hints(hints)
                    counts = moving.merge(connection, content.dump)
                batch.imported.append(Imported(file, content.format, counts=counts))
        batch.store()
        imported = batch.imported
        for metric, direction in hints.directions.items():
            if not importer.direct(metric, direction):
                raise UsageError(f"--direction: no imported series has the metric {metric!r}")
        after = moving.run_counts(connection)
    grown = [owner for owner in after if after[owner] != before.get(owner)]
    if name in after:
        arrange(project, database)
    for other in set(grown) & before.keys() - {name}:
        _arrange_without_git(other, database)
    notes = [*batch.notes, *_guesses(importer, hints), *_remarks(database, name, imported)]
    if grown and name not in after:
        notes.append(
            f"this folder's project is {name!r}; the runs belong to {listed(sorted(grown))}"
        )
    return imported, notes


def _read(
    connection: earlier_imports.Connection,
    project: str,
    file: Path,
    hints: Hints,
    definitions: files.Definitions,
) -> recognition.Content:
    """In the way that continues the stored series."""
    stem = files.stem(file)
    if stem != files.job(file) and earlier_imports.metrics(connection, project, {stem}):
        hints = replace(hints, whole_name=True)
    content = recognition.read(file, hints, definitions)
    if content.format in recognition.CSV_TOOLS:
        return _as_before(connection, project, file, content.format, hints) or content
    return content


def _as_before(
    connection: earlier_imports.Connection, project: str, file: Path, tool: str, hints: Hints
) -> recognition.Content | None:
    """A tool's CSV file as a plain table, if that is how its series began."""
    used = earlier_imports.formats(connection, project)
    if "csv" not in used or tool in used:
        return None
    try:
        content = recognition.read(file, replace(hints, as_table=True), lambda _: {})
    except FormatError:
        return None
    readings = (reading for run in content.runs for reading in run.readings)
    own = {(r.subject.job, r.quantity.metric) for r in readings if r.quantity}
    stored = earlier_imports.metrics(connection, project, {job for job, _ in own})
    if 2 * len(own & stored) <= len(own):
        return None
    note = "read as a plain table, to continue its stored series; undo those imports to change that"
    return replace(content, notes=[*content.notes, note])


def with_full_commit(hints: Hints, repository: Repository) -> Hints:
    return replace(hints, commit=hints.commit and (repository.find(hints.commit) or hints.commit))


def _arrange_without_git(name: str, database: Database) -> None:
    """Two histories of another project were merged, and this folder's git knows nothing of it."""
    with tempfile.TemporaryDirectory() as folder:  # git cannot start in a folder that is absent
        arrange(Project(Path(folder, "absent"), Settings(project=name), None), database)


def _refuse_hints(hints: Hints) -> None:
    if replace(hints, directions={}) != Hints():
        raise FormatError("it is a whole store, which is imported as it is: leave the options out")


def _guesses(importer: Importer, hints: Hints) -> Iterator[str]:
    if assumed := importer.assumed - hints.directions.keys():
        yield (
            f"lower is taken to be better for {listed(sorted(assumed))}; "
            "--direction METRIC=higher (or none) changes that, now or later"
        )
    for way in ("lower", "higher"):
        named = {metric for metric, direction in importer.by_name.items() if direction == way}
        if named := named - hints.directions.keys():
            yield (
                f"by the name alone, {way} is better for {listed(sorted(named))}; "
                "--unit or --direction says otherwise"
            )
    for metric, what in importer.as_before.items():
        yield (
            f"{metric} continues in the scale in which it was first stored, and {what.direction} "
            f"is better by the file; to have it in {what.unit}, undo its imports and repeat them"
        )


def _remarks(database: Database, project: str, imported: Sequence[Imported]) -> list[str]:
    with database.transaction() as connection:
        outside = outside_history(connection, project)
        new = [run for file in imported for run in file.runs]
        apart = earlier_imports.far_apart(connection, project, min(new)) if new else []
    counts = Counter(outside[run] for file in imported for run in file.runs if run in outside)
    remarks = []
    if dirty := counts[True]:
        remarks.append(
            f"outside the history, as measured on a dirty tree: {dirty:,} of the runs; "
            "--clean takes such runs as their commits'"
        )
    if aside := counts[False]:
        remarks.append(f"outside the history, as not on the tracked branch: {aside:,} of the runs")
    if apart:
        remarks.append(
            f"{listed(apart)}: two files give one series values that are far apart, at one commit. "
            "If they are different benchmarks, undo the import, and give each --set NAME=VALUE"
        )
    return remarks
