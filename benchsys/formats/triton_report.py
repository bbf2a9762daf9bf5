"""The CSV file of Triton's `perf_report`: the sizes, then a column for each implementation.

Newer versions add the plot's `ylabel` to each heading. Older ones write no unit at all.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

from benchsys.formats import columns, measures, quantities, tool_tables, units
from benchsys.formats.columns import plain
from benchsys.formats.measures import Found
from benchsys.formats.source import FormatError, Hints
from benchsys.formats.table import Table, at
from benchsys.formats.tool_tables import Rows
from benchsys.spec.imported import ImportedRun, Origin, Reading, Subject
from benchsys.spec.result import Status

_PROVIDER = re.compile(r"triton|torch|cublas|rocblas|cudnn|cutlass|liger|apex|flash|hugging", re.I)
_LABELLED = re.compile(r"(.+) \(((?:[^()]|\([^()]*\))*)\)")
_WORK = re.compile(r"[kmgtp]?(fl)?op(s|/s)|[kmgt]bps|speedup", re.I)
_ALSO_SIZES = ("dtype", "device", "threads")
_SAMPLE_ROWS = 50


def familiarity(row: Sequence[str]) -> int:
    """Its header has no known names, so it is the widest line that holds no number."""
    cells = [cell.strip() for cell in row if cell.strip()]
    return len(cells) if len(cells) > 1 and not any(map(tool_tables.is_number, cells)) else 0


def recognises(table: Table, familiar: bool) -> bool:
    """A table with `familiar` headings must name kernels' libraries or have Triton's numbers."""
    names = [_split(cell.strip())[0] for cell in table.header]
    if any(columns.has_role(name) for name in names if plain(name) not in _ALSO_SIZES):
        return False
    try:
        sample = [row for _, row in itertools.islice(table.rows(), _SAMPLE_ROWS)]
    except FormatError:
        return not familiar and any(map(_PROVIDER.search, names))
    if not any(tool_tables.is_number(cell) for row in sample for cell in row[1:]):
        return False
    if not familiar:
        return True
    if any(map(_is_metric, names[1:])):
        return False
    return any(map(_PROVIDER.search, names[1:])) or all(
        re.fullmatch(r"\d+\.0+", row[0]) or re.fullmatch(r"\d+\.\d{6}", row[len(names) - 1])
        for row in sample
    )


def _is_metric(name: str) -> bool:
    stem, unit = units.split_unit(name)
    told = bool(unit) or not quantities.quantity(stem, units.Unit("")).assumed
    return told and not name.endswith(("-min", "-max")) and "size" not in name.lower()


def read(table: Table, job: str, hints: Hints) -> Found:
    rows = tool_tables.read(table, [" ".join(cell.split()) for cell in table.header], hints)
    remarks = measures.remarks(rows.names, hints)
    unused = {"", "diff", *map(plain, (*hints.ignored, *remarks))}
    names = [name for name in rows.names if plain(name) not in unused]
    sizes, guessed = _sizes(rows, names, hints)
    lines = {name: _split(name) for name in names if name not in sizes}
    if not lines:
        raise FormatError("every column is a parameter, so none holds values")
    given = {plain(name): unit for name, unit in hints.units.items()}
    for name, (impl, unit) in lines.items():
        own = re.sub("-(min|max)$", "", impl)
        lines[name] = (
            impl,
            given.get(plain(own)) or given.get(plain(name)) or unit or given.get("", ""),
        )
        if not lines[name][1]:
            params = "".join(f" --param {size}" for size in sizes) if guessed else ""
            raise FormatError(
                f"it looks like Triton's perf_report, and {name!r} has no unit: "
                f"give the plot's, as in --unit ms{params}"
            )
    readings: list[Reading] = []
    for line, row in rows.lines:
        with at(line):
            if empty := [size for size in sizes if row[size] in ("", "-")]:
                raise FormatError(f"it has no {empty[0]}")
            params_text = measures.params_text({size: rows.parameter(row, size) for size in sizes})
            subject = Subject(job, params=params_text, device=measures.UNKNOWN_DEVICE)
            readings += _readings(rows, row, subject, lines)
    found, repeated = measures.merged(readings)
    if repeated:
        raise FormatError(
            f"two rows have the same {', '.join(sizes)}: give --param for each column of sizes"
        )
    note = (
        f"taken as parameters: {', '.join(sizes)}; as implementations: {', '.join(lines)}; "
        "--param COLUMN names the parameters"
    )
    notes = [*([note] if guessed else []), *measures.left_out(remarks)]
    return Found([ImportedRun(Origin(), found)], notes)


def _split(heading: str) -> tuple[str, str]:
    """The implementation and the unit. Brackets that hold no unit are part of the name."""
    if found := _LABELLED.fullmatch(heading):
        label = found[2].strip()
        unit = label if units.is_unit(label) else units.split_unit(label)[1]
        work = next(filter(_WORK.fullmatch, re.split(r"[\s()\[\]]+", label)), "")
        if unit or work or not label:
            return found[1], unit or work
    return heading, ""


def _sizes(rows: Rows, names: Sequence[str], hints: Hints) -> tuple[list[str], bool]:
    """The columns of `x_names`, which come first, and whether the headings leave that open."""
    told = set(map(plain, hints.params))
    if missing := told - set(map(plain, rows.names)):
        raise FormatError(f"--param {missing.pop()}: the columns are {', '.join(rows.names)}")
    bare = list(itertools.takewhile(lambda name: _split(name)[0] == name, names))
    if 0 < len(bare) < len(names):
        return [name for name in names if name in bare or plain(name) in told], False
    if told and bare and plain(names[0]) not in told and not _PROVIDER.search(names[0]):
        raise FormatError(f"Triton's first column is a size too: give --param {names[0]}")
    if told:
        return [name for name in names if plain(name) in told], True

    def describes(name: str) -> bool:
        cells = [rows.parameter(row, name) for _, row in rows.lines if row[name]]
        exact = all(isinstance(cell, str) or cell.is_integer() for cell in cells)
        return bool(cells) and exact and not _PROVIDER.search(name)

    sizes = [*names[:1], *itertools.takewhile(describes, names[1:])]
    if len(sizes) == len(names) or _PROVIDER.search(sizes[0]):
        example = next(filter(describes, names), "COLUMN")
        raise FormatError(
            "it looks like Triton's perf_report, but does not tell sizes from values: "
            f"give --param for each size, as in --param {example}"
        )
    return sizes, True


def _readings(
    rows: Rows, row: dict[str, str], case: Subject, lines: dict[str, tuple[str, str]]
) -> Iterator[Reading]:
    values = {line: rows.number(row, name) for name, line in lines.items()}
    for (impl, unit_text), value in values.items():
        if impl.endswith(("-min", "-max")) and (impl[:-4], unit_text) in values:
            continue
        subject = case._replace(impl=impl)
        if value is None:  # pandas writes NaN so, which scripts return for a size they leave out
            yield Reading(subject, status=Status.SKIPPED, message="it has no value")
            continue
        what, unit = measures.quantity("", unit_text, Hints())
        ends = (values.get((f"{impl}-{end}", unit_text)) for end in ("min", "max"))
        low, high = sorted(unit.convert(math.nan if end is None else end) for end in ends)
        yield measures.bounded(subject, what, unit.convert(value), low, high)
