"""The readings in one row of a table."""

import functools
import json
import operator
import re
import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from benchsys.formats import (
    columns,
    decimals,
    headings,
    quantities,
    units,
)
from benchsys.formats.cells import restored, truth
from benchsys.formats.source import FormatError, Hints
from benchsys.formats.table import Table
from benchsys.spec.imported import (
    Machine,
    Qualifier,
    Quantity,
    Reading,
    Splits,
    Subject,
)
from benchsys.spec.result import Status

Cells = tuple[str, ...]
_PLAIN = ("impl", "version", "dtype", "device", "kind", "timer")
SUBJECT = ("job", "hardware", "node", "params", "shapes", "threads", "case_id", "known", *_PLAIN)
_WHOLE = {
    point_is_usual: re.compile(rf"([1-9]\d{{0,2}}(?:[{marks} ']\d{{3}})+|\d+)(?:[.,]0+)?")
    for point_is_usual, marks in ((True, ","), (False, "."))
}
_STATUSES = {status.value: status for status in Status} | {
    **dict.fromkeys(("", "ok", "passed", "success", "succeeded"), Status.PASS),
    **columns.FAILURES,
}


def picker(places: Sequence[int | None]) -> Callable[[Sequence[str]], Cells]:
    """A row's extra cell stands for every column that the table lacks."""
    return operator.itemgetter(*(-1 if place is None else place for place in places))


class Interpreter:
    """Turns a row into readings. Cells repeat from row to row, so each meaning is kept."""

    def __init__(
        self,
        table: Table,
        layout: columns.Layout,
        hints: Hints,
        job: str,
        qualifying: Mapping[int, Splits],
    ) -> None:
        self._table, self._layout, self._hints, self._job = table, layout, hints, job
        roles, self._qualifying = layout.roles, qualifying
        self._subject_cells = picker([*map(roles.get, SUBJECT), *layout.params, *qualifying])
        self._metric_cells = picker(
            [*map(roles.get, ("metric", "unit", "direction")), *layout.units.values()]
        )
        self._outcome_cells = picker([roles.get(r) for r in ("status", "message", "low", "high")])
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
                heading, cell = self._table.header[place], row[place].strip()
                if (failed := columns.FAILURES.get(columns.plain(cell))) is None:
                    raise FormatError(f"column {heading!r}: {error}") from None
                readings.append(Reading(subject, status=failed, message=f"{heading}: {cell}"))
                continue
            readings.append(quantities.reading(subject, what, unit.convert(number[0]), None, *ends))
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
        given = dict(zip(SUBJECT, texts, strict=False))
        params = _json(given["params"], dict) or {"params": given["params"]}
        params = {} if given["params"] in ("", "{}") else params
        qualifiers = []
        places = (*self._layout.params, *self._qualifying)
        for place, text in zip(places, texts[len(SUBJECT) :], strict=True):
            name = columns.PARAMETER.sub("", columns.plain(self._table.header[place]))
            if place in self._qualifying:
                value = self._qualifier(place, text)
                name = f"{name}_column" if name in params or not name else name
                qualifiers.append(Qualifier(name.lstrip("_"), value, self._qualifying[place]))
            else:
                params[name] = _typed(text)
        if given["node"] and not self._layout.ours:
            splits = Splits.REPEATEDLY if given["hardware"] else Splits.IN_ONE_IMPORT
            qualifiers.append(Qualifier("node", given["node"], splits))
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
            known=truth(given["known"]),
            qualifiers=tuple(qualifiers),
            **plain,
        )

    def _qualifier(self, place: int, text: str) -> int | str:
        """A size is the same however a spreadsheet wrote it."""
        whole = place in self._layout.sizes and _WHOLE[self._table.point_is_usual].fullmatch(text)
        return _typed(re.sub(r"\D", "", whole[1]) if whole else text)

    def _new_quantity(self, place: int, about: Cells, suffix: str) -> tuple[Quantity, units.Unit]:
        return headings.quantity(self._layout, self._hints, place, [*map(self.text, about)], suffix)


def _typed(text: str) -> int | str:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 19 else text


def _json(text: str, kind: type) -> Any:
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, kind) else None
