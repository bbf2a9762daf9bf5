"""Which columns tell a table's benchmarks apart, where their names do not say."""

import functools
import operator
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from benchsys.formats.columns import Layout, plain
from benchsys.spec.imported import Splits

Row = Sequence[str]
Rows = Callable[[], Iterator[tuple[int, Row]]]
Picker = Callable[[Row], tuple[str, ...]]
_WHOLE = re.compile(r"[0-9]{0,18}(\.0+)?")
_STEPS_KEPT = 1000
_TOTALS = ("total", "totals", "grand_total", "sum")


@dataclass
class Survey:
    columns: dict[int, Splits]
    doubts: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Column:
    """How its cells differ among rows that otherwise name the same benchmark."""

    place: int
    values: set[str] = field(default_factory=set)
    changes: int = 0
    steps: set[tuple[str, str]] = field(default_factory=set)
    in_a_run: int = 0
    """The number of rows that differ from the first of their run."""
    first_line: int = 0


def is_dated(origin: Sequence[str]) -> bool:
    """By a time, a commit, a commit's date or an exported run's uid."""
    return any(origin[:3]) or bool(origin[6])


def options(names: Sequence[str]) -> str:
    listed = " ".join(f"--param {shlex.quote(name)}" for name in names)
    them = "it" if len(names) == 1 else "them"
    return f"give {listed}, or --ignore for {them} ({', '.join(map(repr, names))})"


def totals(layout: Layout, sample: Sequence[Row]) -> Callable[[Row], bool] | None:
    """It tells a row that is called `Total` and lacks all other text that the first row has."""
    named = (n for role, n in layout.roles.items() if role in ("job", "metric", "unit", "impl"))
    places = sorted({*named, *layout.describing, *layout.texts, *layout.params} - {*layout.sizes})
    filled = [place for place in places if sample and sample[0][place].strip()]
    if layout.ours or len(filled) < 2:
        return None
    first, *rest = filled
    return lambda row: (
        not row[rest[0]] and plain(row[first]) in _TOTALS and not any(row[place] for place in rest)
    )


def survey(layout: Layout, rows: Rows, name_of: Picker, origin_of: Picker) -> Survey:
    if layout.ours:
        return Survey({}, left_out=_names(layout, [*layout.describing, *layout.texts]))
    found = Survey(dict.fromkeys(layout.describing, Splits.ALWAYS))
    texts, count, runs = _scan(layout.texts, rows, name_of, origin_of)
    for column in texts:
        if not column.changes:
            found.columns[column.place] = Splits.IN_ONE_IMPORT
        elif column.in_a_run and (runs == 1 or 2 * len(column.values) <= count):
            found.columns[column.place] = Splits.IN_THIS_FILE
        else:
            found.left_out += _names(layout, [column.place])
    if found.left_out:
        found.doubts.append(
            "its rows differ in text that may describe the benchmark or only the run: "
            + options(found.left_out)
        )
    told = [place for place in found.columns if place in layout.texts]

    def fully_named(row: Row) -> tuple[str, ...]:
        return (*name_of(row), *(row[place] for place in told))

    found.doubts += _doubts_of_numbers(layout, rows, fully_named if told else name_of, origin_of)
    return found


def _doubts_of_numbers(
    layout: Layout, rows: Rows, name_of: Picker, origin_of: Picker
) -> Iterator[str]:
    dated = {"time", "commit", "committed_at"} & layout.roles.keys()
    counters = [] if dated else layout.counters
    numbers, count, runs = _scan([*layout.numbers, *counters], rows, name_of, origin_of)
    if unsure := [c for c in numbers if c.place not in counters and _may_describe(c, count, runs)]:
        line = min((column.first_line for column in unsure if column.in_a_run), default=0)
        yield (
            (f"line {line} measures the same as an earlier line, unless " if line else "perhaps ")
            + "a column of numbers describes the benchmark: "
            + options(_names(layout, [column.place for column in unsure]))
            + "; --unit COLUMN=UNIT or --direction COLUMN=WAY says that one is a metric"
        )
    if names := _names(layout, [c.place for c in numbers if c.place in counters and c.changes]):
        yield (
            f"it has no dates or commits, and so is one run: {options(names)}; "
            "for a history, call that column 'commit'"
        )


def _names(layout: Layout, places: Sequence[int]) -> list[str]:
    return [layout.header[place].strip() for place in places]


def _may_describe(column: _Column, count: int, runs: int) -> bool:
    if column.in_a_run and (runs == 1 or 2 * len(column.values) <= count):
        return True
    if not all(map(_WHOLE.fullmatch, column.values)):
        return False
    sizes = [int(value.partition(".")[0] or 0) for value in column.values]
    doubles = len(sizes) > 2 and all(size.bit_count() == 1 for size in sizes)
    return (
        4 * column.in_a_run >= count
        or (doubles and 2 * column.changes > count)
        or _goes_round(column, sizes, count)
    )


def _goes_round(column: _Column, sizes: Sequence[int], count: int) -> bool:
    """Measurements do not step through the same far-apart values again and again."""
    recurs = 2 * len(sizes) <= count and 2 * column.changes > count
    return (
        recurs
        and len(column.steps) < min(1.5 * len(sizes), _STEPS_KEPT)
        and max(sizes) >= 2 * min(sizes)
    )


def _scan(
    places: Sequence[int],
    rows: Rows,
    name_of: Picker,
    origin_of: Picker,
) -> tuple[list[_Column], int, int]:
    """With the numbers of rows and of runs."""
    columns = [_Column(place) for place in places]
    if not columns:
        return [], 0, 0
    cells_of = operator.itemgetter(*places, -1)
    stripped = functools.lru_cache(_STEPS_KEPT)(lambda cells: tuple(map(str.strip, cells[:-1])))
    origins: set[int] = set()
    first: dict[int, tuple[str, ...]] = {}
    before: dict[tuple[str, ...], tuple[str, ...]] = {}
    count = 0
    for line, row in rows():
        name, origin, cells = name_of(row), hash(origin_of(row)), stripped(cells_of(row))
        count += 1
        origins.add(origin)
        beside = first.setdefault(hash((name, origin)), cells)
        if cells == beside == before.get(name):
            continue
        previous, before[name] = before.get(name, cells), cells
        for column, cell, other, last in zip(columns, cells, beside, previous, strict=True):
            if cell != last:
                column.changes += 1
                if len(column.steps) < _STEPS_KEPT:
                    column.steps.add((last, cell))
            if cell != other:
                column.in_a_run, column.first_line = column.in_a_run + 1, column.first_line or line
            column.values.add(cell)
    return columns, count, len(origins)
