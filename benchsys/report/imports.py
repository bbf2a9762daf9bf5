"""What an import would store, and what undoing one removes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchsys.report import numbers
from benchsys.spec.case import describe
from benchsys.spec.phrases import listed

_RUNS_LISTED = 20
_SERIES_LISTED = 200
_FILES_LISTED = 5
_WAYS = {"lower": "lower is better", "higher": "higher is better", "none": "not watched"}
_USUAL = {"impl": "", "dtype": "", "device": "cpu", "threads": 1, "hardware": "unknown"}


def preview(
    runs: Sequence[Mapping[str, Any]], series: Sequence[Mapping[str, Any]]
) -> Iterator[str]:
    if runs:
        yield f"{numbers.plural(len(runs), 'run')}:"
        yield from _aligned([_run(run) for run in runs[:_RUNS_LISTED]], len(runs))
    if series:
        yield f"{len(series):,} series:"
        yield from _aligned([_series(each) for each in series[:_SERIES_LISTED]], len(series))


def _run(run: Mapping[str, Any]) -> list[str]:
    return [
        run["time"][:19].replace("T", " "),
        (run["commit"] or "no commit")[:12],
        run["branch"] or "",
        numbers.plural(run["results"], "result"),
        "" if run["in_history"] else "outside the history",
    ]


def _series(each: Mapping[str, Any]) -> list[str]:
    unusual = {name: each[name] for name, usual in _USUAL.items() if each[name] != usual}
    ends = {numbers.with_unit(each[end], each["unit"]): None for end in ("least", "greatest")}
    return [
        f"{each['job']} {describe(each['params'] | unusual)}".strip(),
        each["metric"],
        f"in {each['unit']}" if each["unit"] else "no unit",
        _WAYS[each["direction"]],
        f"{numbers.plural(each['values'], 'value')}, {' to '.join(ends)}",
        "new" if each["new"] else "continues",
    ]


def _aligned(rows: Sequence[Sequence[str]], total: int) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        yield f"  {'  '.join(cells)}".rstrip()
    if total > len(rows):
        yield f"  and {total - len(rows):,} more, which --json lists"


def undone(files: Sequence[str], counts: Mapping[str, int], dry_run: bool) -> Iterator[str]:
    named = listed(files, _FILES_LISTED)
    parts = [
        f"{count:,} series" if noun == "series" else numbers.plural(count, noun[:-1])
        for noun, count in counts.items()
    ]
    yield f"{named}: {'would remove' if dry_run else 'removed'} {', '.join(parts)}"
    if not dry_run:
        yield "`benchsys detect` looks at the remaining history again"
