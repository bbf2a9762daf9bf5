"""Speed-ups over the baseline across a grid, as a heat map that is centred on 1."""

import math
from collections.abc import Iterator, Mapping, Sequence

from benchsys.errors import UsageError
from benchsys.report import numbers
from benchsys.report.plots import axes, metrics, variables
from benchsys.report.plots.description import Cell, Choice, Kind, Plot
from benchsys.report.plots.metrics import Metric
from benchsys.report.plots.variables import IMPL, Entry, word
from benchsys.spec.metrics import SPEEDUP, TIMES
from benchsys.spec.result import Result, Status

_FULL_SHADE = math.log(4)
_MOST_CELLS = 1_000_000
_FILLED = 0.7  # of two parameters' combinations, for them to count as a grid


def plots(entries: Sequence[Entry], colours: Mapping[str, int], choice: Choice) -> Iterator[Plot]:
    """The entries share their job, hardware class, device and dtype."""
    asked = metrics.chosen((one.result for one in entries), choice.metric)
    name = asked and (asked.name if asked.name.endswith(SPEEDUP) else asked.spec.speedup)
    metric = Metric(name or SPEEDUP, TIMES[SPEEDUP])
    if choice.metric and not name:
        return
    wanted = {choice.x, choice.y} - {"", IMPL}
    entries = [one for one in entries if one.result.case.baseline and wanted <= one.values.keys()]
    others = [one for one in entries if one.result.case.impl != one.result.case.baseline]
    if not others or not any(metric.name in one.result.metrics for one in entries):
        return
    x, y = _axes(others, choice)
    if not (x and y):
        return
    for words, own in variables.split(others, [*x, *y]):
        if IMPL in (*x, *y):
            yield _plot(own, x, y, metric, words, "")
            continue
        for impl in sorted({one.impl for one in own}, key=colours.__getitem__):
            yield _plot([one for one in own if one.impl == impl], x, y, metric, words, impl)


def _axes(entries: Sequence[Entry], choice: Choice) -> tuple[list[str], list[str]]:
    """Two parameters that form a grid; or else the implementations, and the job's points."""
    owner = variables.owners(entries)
    single = [name for name in variables.varying(entries) if name not in owner.values()]
    asked = [name for name in (choice.x, choice.y) if name]
    pair = [
        *asked,
        *(name for name in single if name not in asked and owner.get(name) not in asked),
    ]
    if len(asked) == 2:
        return [choice.x], [choice.y]
    if len(pair) > 1 and IMPL not in asked:
        full = math.prod(variables.distinct(entries, name) for name in pair[:2])
        if variables.distinct(entries, *pair[:2]) >= _FILLED * full:
            return (pair[1:2], pair[:1]) if choice.y else (pair[:1], pair[1:2])
    points = [name for name in variables.varying(entries) if name not in owner]
    points = asked if asked and IMPL not in asked else points
    across = choice.y == IMPL or choice.x not in ("", IMPL)
    return (points, [IMPL]) if across else ([IMPL], points)


def _plot(
    entries: Sequence[Entry],
    x: Sequence[str],
    y: Sequence[str],
    metric: Metric,
    words: str,
    impl: str,
) -> Plot:
    def read(result: Result) -> tuple[float, ...]:
        figures = metric.read(result)
        return figures if figures and figures[0] > 0 else ()

    def where(one: Entry) -> str:
        return " ".join(f"{name}={word(one[name])}" for name in (*x, *y) if name != IMPL)

    keys = [variables.ordered(tuple(one[n] for n in names) for one in entries) for names in (x, y)]
    columns, rows = ({key: place for place, key in enumerate(own)} for own in keys)
    if len(columns) * len(rows) > _MOST_CELLS:
        raise UsageError(f"a grid of {len(columns):,} by {len(rows):,} cells is too large to draw")
    cells, unsure = [], False
    for one in entries:
        shade, label = None, metrics.why_none(one.result)
        told = label
        if figures := read(one.result):
            sure = len(figures) > 1 and not figures[1] <= 1 <= figures[2]
            shade = max(min(math.log(figures[0]) / _FULL_SHADE, 1.0), -1.0) * sure
            value, *ends = (numbers.with_unit(figure, "×") for figure in figures)
            imprecise, unsure = one.result.status is Status.IMPRECISE, unsure or not sure
            label = ("" if sure else "≈") + value + "!" * imprecise
            told = value + (f" ({' to '.join(ends)})" if ends else "") + ", imprecise" * imprecise
        column, row = columns[tuple(one[n] for n in x)], rows[tuple(one[n] for n in y)]
        text = f"{axes.one_line(f'{one.impl}, {where(one)}', 100)}: {told}"
        cells.append(Cell(column, row, shade, label, text, one.result.id))
    across, down = (
        axes.named(axes.one_line(", ".join(names), 50), [", ".join(map(word, key)) for key in own])
        for names, own in zip((x, y), keys, strict=True)
    )
    case = entries[0].result.case
    whose = f" of {axes.one_line(impl, 40)}" if impl else ""
    baseline = axes.one_line(case.baseline, 40)
    what = metric.name.replace(SPEEDUP, "speed-up").replace("_", " ")
    title = f"{axes.one_line(case.job, 80)}: {what}{whose} over {baseline}"
    notes = metrics.notes(entries, lambda result: bool(read(result)), where)
    notes += ["≈ and no colour: the 95 % interval does not exclude 1."] * unsure
    subtitle = variables.subtitle(entries[0], words)
    return Plot(Kind.SPEEDUPS, title, subtitle, across, down, cells=cells, notes=notes)
