"""Runs from a table of text: a row for each value, or a column for each metric."""

import itertools
from collections.abc import Hashable, Sequence

from benchsys.formats import columns, dates, descriptors, measures, source
from benchsys.formats.cells import truth
from benchsys.formats.measures import Found
from benchsys.formats.source import FormatError, Hints
from benchsys.formats.table import Table, at
from benchsys.formats.table_rows import SUBJECT, Cells, Interpreter, picker
from benchsys.spec.imported import (
    ImportedRun,
    Origin,
    Reading,
)

_SAMPLE_ROWS = 200
_ORIGIN = ("time", "commit", "committed_at", "branch", "dirty", "pull_request", "run_uid")


def read(table: Table, hints: Hints, job: str) -> Found:
    """`job` is for rows that name none."""
    sample = _sample(table)
    layout = columns.layout(table.header, sample, hints)
    totals = descriptors.totals(layout, sample)
    origin_of = picker([*map(layout.roles.get, _ORIGIN), layout.clock])
    naming = [*map(layout.roles.get, (*SUBJECT, "metric")), *layout.params, *layout.describing]
    survey = descriptors.survey(layout, table.rows, picker(naming), origin_of)
    interpret = Interpreter(table, layout, hints, job, survey.columns)
    doubts, samples = list(survey.doubts), False
    runs: dict[tuple[Cells, int], list[Reading]] = {}
    origins: dict[Cells, tuple[int, dict[Hashable, int]]] = {}
    count = 0
    for line, row in table.rows():
        if totals and totals(row):
            doubts.append(
                f"line {line} looks like a total of the others, and no benchmark: remove it"
            )
        try:
            key, readings = interpret(row)
        except FormatError as error:
            raise FormatError(f"line {line}: {error}") from None
        if not readings:
            continue
        cells = origin_of(row)
        seen = (origins.get(cells) or origins.setdefault(cells, (line, {})))[1]
        repeat = seen[key] = seen.get(key, -1) + 1
        if repeat and layout.unused and not doubts:
            doubts.append(
                f"line {line} measures the same as an earlier line, unless a column tells them "
                f"apart: {descriptors.options(layout.unused)}"
            )
        if repeat and not descriptors.is_dated(cells):
            repeat, samples = 0, True
        runs.setdefault((cells, repeat), []).extend(readings)
        source.refuse_many(count := count + len(readings))
    day_first = hints.day_first
    if day_first is None:
        day_first = dates.day_comes_first(cell for cells in origins for cell in cells[:3:2])
    found = []
    for (cells, repeat), readings in runs.items():
        with at(origins[cells][0]):
            origin = _origin([interpret.text(cell) for cell in cells], repeat, day_first)
        if samples and not descriptors.is_dated(cells):
            note = "it has no dates or commits, so rows that measure the same are one run's samples"
            found.append(ImportedRun(origin, measures.merged(readings)[0], [note], doubts))
        else:
            found.append(ImportedRun(origin, readings, (), doubts))
    notes = measures.left_out([*layout.unused, *survey.left_out])
    if "job" not in layout.roles and not hints.job:
        notes.append(f"the job {job!r} is named after the file; --job NAME names it")
    return Found(found, notes)


def _sample(table: Table) -> list[Sequence[str]]:
    """The first rows, and the first to fill each column that those leave empty."""
    rows = (row for _, row in table.rows())
    sample = list(itertools.islice(rows, _SAMPLE_ROWS))
    unknown = [] if columns.is_export(table.header) else enumerate(table.header)
    places = (place for place, heading in unknown if not columns.has_role(heading))
    empty = {place for place in places if not any(row[place] for row in sample)}
    while empty and (row := next(rows, None)):
        if filled := {place for place in empty if row[place]}:
            sample.append(row)
            empty -= filled
    return sample


def _origin(cells: Sequence[str], repeat: int, day_first: bool | None) -> Origin:
    time, commit, committed_at, branch, dirty, pull_request, uid, clock = cells
    return Origin(
        dates.instant(f"{time} {clock}", day_first) if time else None,
        commit or None,
        dates.instant(committed_at, day_first) if committed_at else None,
        branch or None,
        truth(dirty),
        pull_request or None,
        uid or None,
        repeat,
    )
