"""What each column of a table of results holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from benchsys.formats import dates, decimals, units
from benchsys.formats.source import FormatError, Hints

_NAMES = {
    "time": "timestamp datetime date_time started_at created_at run_date date time",
    "commit": "commit commit_sha commit_hash commit_id git_commit git_sha sha revision rev hash",
    "committed_at": "committed_at commit_date commit_time",
    "branch": "branch git_branch",
    "job": "job benchmark benchmark_name test test_name name command",
    "impl": "impl implementation variant",
    "params": "params parameters",
    "hardware": "hardware cpu_model gpu_model machine",
    "node": "node host hostname host_name",
    "metric": "metric metric_name",
    "value": "value",
    "unit": "unit units time_unit",
    "status": "status",
    "message": "message error_message",
    **{name: name for name in ("dtype", "device", "threads", "dirty", "pull_request", "direction")},
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
PARAMETER = re.compile(r"^param(?:eter)?_")
_OURS = ("run_uid", "case_id", "kind", "version", "shapes", "timer", "known", "low", "high")
_UNUSED_OF_OURS = ("project", "run", "result", "ordinal")
_COUNTERS = ("", "id", "index", "run", "run_id", "build", "build_id", "build_number", "unnamed_0")


@dataclass(frozen=True)
class Layout:
    header: Sequence[str]
    roles: dict[str, int]
    params: list[int]
    measures: list[int]
    """The columns of values: `value` alone, or one for each metric."""
    clock: int | None
    """The time of day, where it has a column beside the date's."""
    unused: list[str]
    ours: bool
    """Whether benchsys exported it, so that its text is exact."""


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def familiarity(row: Sequence[str]) -> int:
    """How much a row looks like a header."""
    measures = (units.split_unit(cell.strip()) for cell in row if not re.match(r"\W*\d", cell))
    return 10 * len({plain(cell) for cell in row} & _ROLES.keys()) + sum(
        bool(unit) or not units.quantity(stem, units.Unit("")).assumed
        for stem, unit in measures
        if len(stem.split()) < 3
    )


def layout(header: Sequence[str], sample: Sequence[Sequence[str]], hints: Hints) -> Layout:
    """`sample` is the first rows, which tell columns of numbers from those of text."""
    names = [plain(cell) for cell in header]
    written = [cell.strip().lower() for cell in header if cell.strip()]
    if twice := [name for name in written if written.count(name) > 1]:
        raise FormatError(f"two columns are called {twice[0]!r}")
    params, ignored = ({plain(name) for name in given} for given in (hints.params, hints.ignored))
    if missing := params - set(names):
        raise FormatError(f"--param {missing.pop()}: the columns are {', '.join(written)}")
    params |= set(filter(PARAMETER.match, names)) - ignored
    ours = {"run_uid", "case_id"} <= set(names)
    ignored |= set(_UNUSED_OF_OURS if ours else _COUNTERS)
    free = {name: n for n, name in reversed(list(enumerate(names))) if name not in params | ignored}

    def cells(column: int) -> list[str]:
        found = (row[column].strip() for row in sample if column < len(row))
        return [cell for cell in found if cell.lower() not in decimals.MISSING]

    roles = {name: free[name] for name in _OURS if ours and name in free}
    for name, role in _ROLES.items():
        if name in free and role not in roles and not _is_duration(name, cells(free[name])):
            roles[role] = free[name]
    rest = [n for n, name in enumerate(names) if name in free and n not in roles.values()]
    clock = next((n for n in rest if names[n] == "time" and ":" in "".join(cells(n))), None)
    rest = [n for n in rest if n != clock]
    numeric = [n for n in rest if _holds_numbers(cells(n))]
    if "value" not in roles and "metric" in roles and len(numeric) == 1:
        roles["value"] = numeric[0]
    if not (measures := [roles["value"]] if "value" in roles else numeric):
        raise FormatError(f"none of the columns holds values: they are {', '.join(written)}")
    unused = [header[n].strip() for n in rest if n not in measures and cells(n)]
    chosen = [n for n, name in enumerate(names) if name in params]
    return Layout(header, roles, chosen, measures, clock, unused, ours)


def _is_duration(name: str, cells: Sequence[str]) -> bool:
    """`time` is when a benchmark ran, or how long it took."""
    if name != "time" or not cells or not _holds_numbers(cells):
        return False
    whole = (re.fullmatch(r"(\d+)([.,]\d+)?", cell) for cell in cells)
    return not any(
        found and (int(found[1]) >= 10 * dates.EARLIEST_EPOCH or re.fullmatch(r"20\d{6}", found[0]))
        for found in whole
    )


def _holds_numbers(cells: Sequence[str]) -> bool:
    """By a majority, so that one damaged cell is reported, and does not hide its column."""
    parts = [part for part in map(decimals.split, cells) if part]
    numbers = [
        digits
        for digits, unit in parts
        if (not unit or units.is_unit(unit)) and decimals.is_written_well(digits)
    ]
    return 2 * len(numbers) >= len(cells)


def has_role(heading: str) -> bool:
    return plain(heading) in _ROLES
