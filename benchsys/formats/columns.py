"""What each column of a table of results holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from benchsys.formats import dates, decimals, quantities, units
from benchsys.formats.source import FormatError, Hints
from benchsys.spec.result import Status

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
    "unit": "unit units time_unit metric_unit value_unit result_unit uom unit_of_measure",
    "status": "status",
    "message": "message error_message",
    "direction": "direction higher_is_better bigger_is_better greater_is_better lower_is_better",
    **{name: name for name in ("dtype", "device", "threads", "dirty", "pull_request")},
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
FAILURES = {
    **dict.fromkeys(("error", "fail", "failed", "failure", "oom", "out_of_memory"), Status.ERROR),
    **dict.fromkeys(("skip", "skipped", "unsupported"), Status.SKIPPED),
    "timeout": Status.TIMEOUT,
}
"""What people write in place of a number."""
PARAMETER = re.compile(r"^param(?:eter)?_")
_OURS = ("run_uid", "case_id", "kind", "version", "shapes", "timer", "known", "low", "high")
_UNUSED_OF_OURS = ("project", "run", "result", "ordinal")
_COUNTERS = {"", "id", "index", "run", "run_id", "build", "build_id", "build_number", "unnamed_0"}
_COUNTERS |= {"trial", "rep", "repeat", "repetition", "attempt"}
"""They are left out, unless they hold text."""
_NOT_REPETITIONS = ("id", "build", "build_id", "build_number")
_DESCRIBES = re.compile(
    r"(\w+_)?(model|kernel|op|operator|operation|module|case|backend|provider|framework|mode"
    r"|config|configuration|scenario|workload|dataset|suite|family|group|algorithm|algo|method"
    r"|function|compiler|executable|interpreter|library|engine|precision|layout|shape|shapes"
    r"|dtype|device|arch|platform|os|gpu|cpu|phase|direction|benchmark|test|backward|variant"
    r"|impl|implementation|quantization)(_name|_type)?|name"
)
_SIZES = re.compile(
    r"(\w+_)?((batch|block|hidden|input|tile|vocab|world|problem|matrix|image|img|kernel|chunk"
    r"|group|grid|message|msg|parallel)_?size|head_?dim|hidden_dim"
    r"|(seq|sequence|context|ctx|input|prompt)_?len(gth)?)"
    r"|(n|num)_?(threads|workers|gpus|layers|heads|procs|nodes|warps|stages|batch|prompt|gen|ctx)"
    r"|batch|bs|concurrency|x_value|gpus|heads|(config|args)_\w+"
)
_DIMENSIONS = ({"m", "n", "k"}, {"b", "h", "d"})
"""Sizes if they stand together. Alone, `n` may be the number of samples."""
_IDENTIFIERS = ("_commit", "_sha", "_hash", "_version")
_DEGREES = {"tp", "pp", "dp"}
"""Of parallelism, if they hold powers of two. Otherwise `tp` may be a throughput."""
_BETTER = re.compile(r"low|high|none|small|big|less|more|min|max|-?1$", re.I)
_SETTINGS = re.compile(r"(\w+_)?(delay|timeout|interval|budget|limit)")
_AMOUNTS = re.compile(r"(\w+_)?(size|bytes)")
_MEMORY = re.compile(r"(^|_)(mem|v?ram|rss|peak|alloc|heap)")
_REMARKS = re.compile(
    r"(\w+_)?(author|committer|email|user|comments?|notes?|remarks?|description|subject|title|msg"
    r"|message|url|link|log|uuid|date|time|timestamp|at|sha|hash|commit|version|pr|status|unit)"
    r"|(run|build|job|workflow|pipeline)_(id|name|number)|run|build|trial|rep(eat|etition)?|attempt"
)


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
    describing: list[int]
    """Those whose names say that they describe a benchmark."""
    sizes: list[int]
    """Those of `describing` that hold numbers."""
    texts: list[int]
    """Other text, which may describe a benchmark or a run."""
    numbers: list[int]
    """Those of `measures` and `unused` that may hold a parameter instead."""
    counters: list[int]
    """Those that are left out, but may number benchmarks or builds rather than repetitions."""
    units: dict[int, int]
    """For a column of values, the one that has its unit, as `latency_unit` does."""


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def familiarity(row: Sequence[str]) -> int:
    """How much a row looks like a header."""
    measures = (units.split_unit(cell.strip()) for cell in row if not re.match(r"\W*\d", cell))
    return 10 * len({plain(cell) for cell in row} & _ROLES.keys()) + sum(
        bool(unit) or not quantities.quantity(stem, units.Unit("")).assumed
        for stem, unit in measures
        if len(stem.split()) < 3
    )


def layout(header: Sequence[str], sample: Sequence[Sequence[str]], hints: Hints) -> Layout:
    """`sample` is the first rows, which tell columns of numbers from those of text."""
    _refuse_data(header, sample)
    names = [plain(cell) for cell in header]
    written = [cell.strip().lower() for cell in header if cell.strip()]
    if twice := [name for name in written if written.count(name) > 1]:
        raise FormatError(f"two columns are called {twice[0]!r}")
    params, ignored = ({plain(name) for name in given} for given in (hints.params, hints.ignored))
    if missing := params - set(names):
        raise FormatError(f"--param {missing.pop()}: the columns are {', '.join(written)}")
    params |= set(filter(PARAMETER.match, names)) - ignored
    ours = is_export(header)

    def cells(column: int) -> list[str]:
        found = (row[column].strip() for row in sample if column < len(row))
        return [cell for cell in found if cell.lower() not in decimals.MISSING]

    labels = {
        name for n, name in enumerate(names) if name in _COUNTERS and not _holds_numbers(cells(n))
    }
    counting = set(_NOT_REPETITIONS) - labels - params - ignored
    counters = [n for n, name in enumerate(names) if name in counting]
    ignored |= set(_UNUSED_OF_OURS) if ours else _COUNTERS - labels
    free = {name: n for n, name in reversed(list(enumerate(names))) if name not in params | ignored}
    roles = {name: free[name] for name in _OURS if ours and name in free}
    for name, role in _ROLES.items():
        if name in free and role not in roles and not _means_else(name, cells(free[name])):
            roles[role] = free[name]
    rest = [n for n, name in enumerate(names) if name in free and n not in roles.values()]
    clock = next((n for n in rest if names[n] == "time" and ":" in "".join(cells(n))), None)
    rest = [n for n in rest if n != clock]
    numeric = [n for n in rest if _holds_numbers(cells(n)) and not names[n].endswith(_IDENTIFIERS)]
    sizes = [n for n in numeric if _is_size(names[n], names, cells(n))]
    sizes = [n for n in sizes if not _measures(header[n], cells(n), hints)]
    sizes = sizes if "value" in roles or sizes != numeric else []
    words = [n for n in rest if n not in numeric]
    named = {f"{names[n]}_unit{s}": n for n in (*numeric, *roles.values()) for s in ("", "s")}
    of_units = {named[names[n]]: n for n in words if names[n] in named}
    words = [n for n in words if not _REMARKS.fullmatch(names[n]) and n not in of_units.values()]
    describing = sorted([*sizes, *(n for n in words if _DESCRIBES.fullmatch(names[n]))])
    texts = [n for n in words if n not in describing]
    if "value" not in roles and "metric" in roles and len(numeric) == 1:
        roles["value"] = numeric[0]
    numeric = [n for n in numeric if n not in sizes]
    if not (measures := [roles["value"]] if "value" in roles else numeric):
        raise FormatError(f"none of the columns holds values: they are {', '.join(written)}")
    used = {*measures, *describing, *texts, *of_units.values()}
    unused = [header[n].strip() for n in rest if n not in used and cells(n)]
    numbers = [
        n
        for n in numeric
        if measures != [n] and cells(n) and not _measures(header[n], cells(n), hints)
    ]
    chosen = [n for n, name in enumerate(names) if name in params]
    return Layout(
        header,
        roles,
        chosen,
        measures,
        clock,
        unused,
        ours,
        describing,
        sizes,
        texts,
        numbers,
        counters,
        of_units,
    )


def _is_size(name: str, names: Sequence[str], cells: Sequence[str]) -> bool:
    if name in _DEGREES:
        return bool(cells) and set(cells) <= {str(1 << power) for power in range(11)}
    together = any(name in group and group <= set(names) for group in _DIMENSIONS)
    return bool(cells and (together or _SIZES.fullmatch(name)))


def _measures(heading: str, cells: Sequence[str], hints: Hints) -> bool:
    """Whether its name, its unit or an option says that a column of numbers is a metric."""
    stem, written = units.split_unit(heading.strip())
    name = plain(stem)
    if name in {plain(key.rpartition(":")[2]) for key in (*hints.units, *hints.directions)}:
        return True
    if _SETTINGS.fullmatch(name):
        return False
    suffixes = (part[1] for part in map(decimals.split, cells) if part)
    unit = units.unit(written or next(filter(units.is_unit, suffixes), "")).name
    if unit not in ("", "B"):
        return True
    if unit or _SIZES.fullmatch(name) or _AMOUNTS.fullmatch(name):
        return bool(_MEMORY.search(name))  # other sizes may be the input's
    return (
        name in ("mean", "median", "avg", "average")
        or not quantities.quantity(name, units.Unit("")).assumed
    )


def _refuse_data(header: Sequence[str], sample: Sequence[Sequence[str]]) -> None:
    """A heading is no number, but for percentiles and for rising sizes beside a known column."""
    found = [
        (cell.strip(), part)
        for cell in header
        if (part := decimals.split(cell))
        and re.search(r"\d|nan", part[0], re.I)
        and (not part[1] or (part[1] != "%" and units.is_unit(part[1])))
    ]
    sizes = [int(part[0]) for _, part in found if part[0].isdecimal() and len(part[0]) < 19]
    known = [n for n, cell in enumerate(header) if plain(cell) in _ROLES]
    repeated = any(n < len(row) and row[n] == header[n] for row in sample for n in known)
    if found and not (
        known and not repeated and len(found) == len(sizes) > 1 and sizes == sorted(sizes)
    ):
        raise FormatError(
            f"it has no header: {found[0][0][:60]!r} is a value, where a column's name should be. "
            "Add a first line that names the columns, such as job,metric,value"
        )


def _means_else(name: str, cells: Sequence[str]) -> bool:
    """`time` may be how long a benchmark took, and `direction` that of its pass or its copy."""
    if name == "direction":
        return bool(cells) and not any(_BETTER.match(cell) for cell in cells)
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
        if (not unit or units.may_follow_a_number(unit)) and decimals.is_written_well(digits)
    ]
    failed = sum(plain(cell) in FAILURES for cell in cells) if numbers else 0
    return 2 * len(numbers) >= len(cells) - failed


def has_role(heading: str) -> bool:
    return plain(heading) in _ROLES


def is_export(header: Sequence[str]) -> bool:
    return {"run_uid", "case_id"} <= set(map(plain, header))
