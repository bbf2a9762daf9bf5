"""Runs from a table of text: a row for each value, or a column for each metric."""

import functools
import itertools
import json
import operator
import unicodedata
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from benchsys.formats import columns, dates, decimals, source, units
from benchsys.formats.cells import restored
from benchsys.formats.source import FormatError, Hints
from benchsys.spec.imported import ImportedRun, Machine, Origin, Quantity, Reading, Subject
from benchsys.spec.metrics import Direction
from benchsys.spec.result import Status

Cells = tuple[str, ...]
_SAMPLE_ROWS = 200
_ORIGIN = ("time", "commit", "committed_at", "branch", "dirty", "pull_request", "run_uid")
_PLAIN = ("impl", "version", "dtype", "device", "kind", "timer")
_SUBJECT = ("job", "hardware", "node", "params", "shapes", "threads", "case_id", "known", *_PLAIN)
_SECOND_TO = dict.fromkeys(("mean", "average", "avg", "user", "system"), "median")
_SECOND_TO |= {"cpu_time": "real_time"}
_STATUSES = {status.value: status for status in Status} | {
    **dict.fromkeys(("", "ok", "passed", "success", "succeeded"), Status.PASS),
    **dict.fromkeys(("fail", "failed", "failure"), Status.ERROR),
    "skip": Status.SKIPPED,
}


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Callable[[], Iterator[tuple[int, Sequence[str]]]]
    """From the start each time, with their line numbers. Each ends with an extra empty cell."""
    point_is_usual: bool = True
    escaped: bool = False
    """Whether text that looks like a formula has an apostrophe before it."""


def cell_text(value: object) -> str:
    """A typed cell, as a CSV file would have it."""
    if isinstance(value, dict | list):
        return json.dumps(value, default=str)
    if isinstance(value, timedelta):
        return f"{value.total_seconds()} s"
    return "" if value is None else str(value)


def read(table: Table, hints: Hints, job: str) -> tuple[list[ImportedRun], list[str]]:
    """The runs, and the columns that were left out. `job` is for rows that name none."""
    sample = [row for _, row in itertools.islice(table.rows(), _SAMPLE_ROWS)]
    layout = columns.layout(table.header, sample, hints)
    interpret = _Interpreter(table, layout, hints, job)
    origin_of = _picker([*map(layout.roles.get, _ORIGIN), layout.clock])
    runs: dict[tuple[Cells, int], list[Reading]] = {}
    origins: dict[Cells, tuple[int, dict[Hashable, int]]] = {}
    count = 0
    for line, row in table.rows():
        try:
            key, readings = interpret(row)
        except FormatError as error:
            raise FormatError(f"line {line}: {error}") from None
        if not readings:
            continue
        cells = origin_of(row)
        seen = (origins.get(cells) or origins.setdefault(cells, (line, {})))[1]
        repeat = seen[key] = seen.get(key, -1) + 1
        if repeat and layout.unused and (any(cells) or "job" in layout.roles):
            raise FormatError(
                f"line {line} measures the same as an earlier line, unless a column tells them "
                f"apart: give --param or --ignore for {', '.join(map(repr, layout.unused))}"
            )
        runs.setdefault((cells, repeat), []).extend(readings)
        source.refuse_many(count := count + len(readings))
    day_first = hints.day_first
    if day_first is None:
        day_first = dates.day_comes_first(cell for cells in origins for cell in cells[:3:2])
    found = []
    for (cells, repeat), readings in runs.items():
        try:
            origin = _origin([interpret.text(cell) for cell in cells], repeat, day_first)
        except FormatError as error:
            raise FormatError(f"line {origins[cells][0]}: {error}") from None
        found.append(ImportedRun(origin, readings))
    return found, layout.unused


def _picker(places: Sequence[int | None]) -> Callable[[Sequence[str]], Cells]:
    """A row's extra cell stands for every column that the table lacks."""
    return operator.itemgetter(*(-1 if place is None else place for place in places))


def _origin(cells: Sequence[str], repeat: int, day_first: bool | None) -> Origin:
    time, commit, committed_at, branch, dirty, pull_request, uid, clock = cells
    return Origin(
        dates.instant(f"{time} {clock}", day_first) if time else None,
        commit or None,
        dates.instant(committed_at, day_first) if committed_at else None,
        branch or None,
        _truth(dirty),
        pull_request or None,
        uid or None,
        repeat,
    )


def _truth(cell: str) -> bool:
    if cell.lower() not in ("", "0", "false", "no", "1", "true", "yes"):
        raise FormatError(f"{cell!r} is neither true nor false")
    return cell.lower() in ("1", "true", "yes")


class _Interpreter:
    """Turns a row into readings. Cells repeat from row to row, so each meaning is kept."""

    def __init__(self, table: Table, layout: columns.Layout, hints: Hints, job: str) -> None:
        self._table, self._layout, self._hints, self._job = table, layout, hints, job
        roles = layout.roles
        self._subject_cells = _picker([*map(roles.get, _SUBJECT), *layout.params])
        self._metric_cells = _picker([roles.get(r) for r in ("metric", "unit", "direction")])
        self._outcome_cells = _picker([roles.get(r) for r in ("status", "message", "low", "high")])
        self._messages_are_errors = "error_message" in map(columns.plain, table.header)
        self._subject = functools.cache(self._new_subject)
        self._quantity = functools.cache(self._new_quantity)
        self._key = functools.cache(lambda subject, metric: object())
        numbers = (row[place] for _, row in table.rows() for place in layout.measures)
        mark = hints.decimal or decimals.decimal_mark(numbers)
        self._number = decimals.reader(mark, table.point_is_usual)

    def __call__(self, row: Sequence[str]) -> tuple[Hashable, list[Reading]]:
        """With what a later row of the same run must not measure again."""
        named, about = self._subject_cells(row), self._metric_cells(row)
        subject = self._subject(named)
        word, message, low, high = self._outcome_cells(row)
        if (status := _STATUSES.get(word.strip().lower())) is None:
            raise FormatError(f"the status {word!r} is none of {', '.join(Status)}")
        readings = []
        for place in self._layout.measures:
            try:
                if (number := self._number(row[place])) is None:
                    continue
                what, unit = self._quantity(place, about, number[1])
                ends = (self._end(low, unit), self._end(high, unit)) if low else (None, None)
            except FormatError as error:
                raise FormatError(f"column {self._table.header[place]!r}: {error}") from None
            readings.append(units.reading(subject, what, unit.convert(number[0]), None, *ends))
        if status is not Status.PASS or (message and (readings or self._messages_are_errors)):
            readings.append(Reading(subject, status=status, message=self.text(message)))
        return self._key(named, about[0]), readings

    def text(self, cell: str) -> str:
        if cell and not self._layout.ours:
            cell = " ".join(unicodedata.normalize("NFC", cell).split())
        return restored(cell) if self._table.escaped else cell

    def _end(self, cell: str, unit: units.Unit) -> float | None:
        number = self._number(cell)
        return unit.convert(number[0]) if number else None

    def _new_subject(self, cells: Cells) -> Subject:
        texts = [self.text(cell) for cell in cells]
        given = dict(zip(_SUBJECT, texts, strict=False))
        params = _json(given["params"], dict) or {"params": given["params"]}
        params = {} if given["params"] in ("", "{}") else params
        for place, text in zip(self._layout.params, texts[len(_SUBJECT) :], strict=True):
            whole = text.isascii() and text.isdecimal() and len(text) < 19
            name = columns.PARAMETER.sub("", columns.plain(self._table.header[place]))
            params[name] = int(text) if whole else text
        threads = given["threads"].removesuffix(".0") or "1"
        if not (threads.isdecimal() and len(threads) < 10):
            raise FormatError(f"{threads!r} is not a number of threads")
        if "job" in self._layout.roles and not (given["job"] or self._hints.job):
            raise FormatError("it names no job")
        machine = Machine(node=given["node"])
        stated = given["hardware"] or self._layout.ours
        if self._layout.ours and not given["case_id"]:
            raise FormatError("it has no case_id, which every row of an export has")
        plain: dict[str, Any] = {name: given[name] for name in _PLAIN if given[name]}
        return Subject(
            given["job"] or self._job,
            machine._replace(hardware=given["hardware"]) if stated else machine,
            params=json.dumps(params),
            shapes=json.dumps(_json(given["shapes"], list) or []),
            threads=int(threads),
            drawn_id=given["case_id"] if "-" in given["case_id"] else "",
            known=_truth(given["known"]),
            **plain,
        )

    def _new_quantity(self, place: int, about: Cells, suffix: str) -> tuple[Quantity, units.Unit]:
        named, stated, direction = map(self.text, about)
        heading = self._table.header[place].strip()
        if suffix and not units.is_unit(suffix):
            raise FormatError(f"{suffix!r} after the number is no unit")
        if self._layout.ours:
            what, unit = units.secondary(named, stated), units.Unit(stated)
        else:
            what, unit = self._foreign(heading, named, suffix, stated)
        if direction:
            word = columns.plain(direction).partition("_")[0]
            if word not in tuple(Direction):
                raise FormatError(f"the direction {direction!r} is none of lower, higher, none")
            what = what._replace(direction=Direction(word), assumed=False)
        return what, unit

    def _foreign(
        self, heading: str, named: str, suffix: str, stated: str
    ) -> tuple[Quantity, units.Unit]:
        stem, written = units.split_unit(heading)
        stem, single = columns.plain(stem), len(self._layout.measures) == 1
        if named and single:
            stem, written = units.split_unit(named)[0], units.split_unit(named)[1] or written
        given = {columns.plain(name): unit for name, unit in self._hints.units.items()}
        if not single and (written or stem in units.COUNTS):
            stated = ""  # a row's unit is for those of its columns that have none
        unit = units.unit(
            suffix or stated or written or given.get(columns.plain(stem)) or given.get("", "")
        )
        metric = units.metric_name(stem, unit) or columns.plain(heading)
        if named and single and (not written or units.unit(written) == units.Unit(unit.name)):
            metric = named
        elif named and not single:
            metric = f"{named}_{metric}"
        what = units.quantity(metric, unit)
        headings = (columns.plain(self._table.header[place]) for place in self._layout.measures)
        if (main := _SECOND_TO.get(stem)) and any(main in other for other in headings):
            what = units.secondary(metric, unit.name)
        return what, unit


def _json(text: str, kind: type) -> Any:
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, kind) else None
