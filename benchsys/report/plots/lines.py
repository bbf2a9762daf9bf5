"""A metric against a parameter, with a line for each implementation."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from benchsys.report.plots import axes, metrics, variables
from benchsys.report.plots.description import Axis, Choice, Gap, Kind, Line, Plot, Point, Style
from benchsys.report.plots.metrics import Metric
from benchsys.report.plots.variables import Entry, Value, word
from benchsys.spec.metrics import Direction, MetricSpec
from benchsys.spec.quantities import common_scale
from benchsys.spec.result import Status

_BETTER = {Direction.LOWER: "lower is better", Direction.HIGHER: "higher is better"}


def plots(entries: Sequence[Entry], colours: Mapping[str, int], choice: Choice) -> Iterator[Plot]:
    """The entries share their job, hardware class, device and dtype."""
    metric = metrics.chosen((one.result for one in entries), choice.metric)
    if metric is None and not any(one.result.metrics for one in entries):
        metric = Metric(choice.metric or metrics.TIME, MetricSpec())  # all of it failed
    if choice.x:
        entries = [one for one in entries if choice.x in one.values]
    if metric is None or not entries:
        return
    if not (x := [choice.x] if choice.x else variables.default_x(entries)):
        return
    x = variables.equal_to(entries, x[0]) if len(x) == 1 else x
    same = all(len({one[name] for name in x}) == 1 for one in entries)
    tied = _tied(entries, x) if same else []
    for words, own in variables.split(entries, [*x, *tied]):
        yield _plot(own, x[:1] if same else x, tied, metric, colours, choice.scale, words, x)


def _tied(entries: Sequence[Entry], x: Sequence[str]) -> list[str]:
    """The other sizes that each value of x settles. Fixing them would leave single points."""
    owner, count = variables.owners(entries), variables.distinct(entries, *x)
    opened = {owner.get(name) for name in x}
    return [
        name
        for name in variables.varying(entries)
        if name not in (*x, *opened, variables.THREADS)
        and (name not in owner or owner[name] in opened)
        and not any(isinstance(one[name], str) for one in entries)
        and variables.distinct(entries, *x, name) == count
    ]


def _plot(
    entries: Sequence[Entry],
    x: Sequence[str],
    tied: Sequence[str],
    metric: Metric,
    colours: Mapping[str, int],
    scale: str,
    words: str,
    titles: Sequence[str],
) -> Plot:
    axis, places = _x_axis(entries, x, (" = " if len(x) == 1 else ", ").join(titles))
    values = [figures[0] for one in entries if (figures := metric.read(one.result))]
    unit, size = common_scale(values, metric.spec.unit)

    def where(one: Entry) -> str:
        return " ".join(f"{name}={word(one[name])}" for name in (*x, *tied))

    points: dict[str, list[Point]] = defaultdict(list)
    gaps = []
    entries = sorted(entries, key=lambda one: places[tuple(one[name] for name in x)])
    for one in entries:
        result, at = one.result, places[tuple(one[name] for name in x)]
        name = axes.one_line(f"{one.impl}, {where(one)}", 100)
        if figures := metric.read(result):
            value, *ends = (figure / size for figure in figures)
            low, high = (min(ends[0], value), max(ends[1], value)) if ends else (None, None)
            imprecise = result.status is Status.IMPRECISE
            text = f"{name}: {metric.words(figures)}" + ", imprecise" * imprecise
            points[one.impl].append(Point(at, value, low, high, text, result.id, imprecise))
        else:
            why = metrics.why_none(result)
            points[one.impl].append(Point(at, None))
            gaps.append(Gap(at, why, colours[one.impl], f"{name}: {why}", result.id))
    sized = len(x) == 1 and not any(isinstance(one[x[0]], str) for one in entries)
    style = Style.LINE if sized and not tied else Style.DOTS
    notes = metrics.notes(entries, lambda result: bool(metric.read(result)), where)
    if tied:
        notes.append(axes.one_line(f"Not joined: {', '.join(tied)} changes with {x[0]}."))
    lines = [
        Line(axes.one_line(impl, 40), colours[impl], style, points[impl])
        for impl in sorted(points, key=colours.__getitem__)
    ]
    title = f"{axes.one_line(entries[0].result.case.job, 80)}: {metric.title}"
    subtitle = variables.subtitle(entries[0], words)
    y = _y_axis(lines, metric, unit, scale)
    return Plot(Kind.LINES, title, subtitle, axis, y, lines, gaps, notes=notes)


def _x_axis(
    entries: Sequence[Entry], x: Sequence[str], title: str
) -> tuple[Axis, dict[tuple[Value, ...], float]]:
    keys = variables.ordered(tuple(one[name] for name in x) for one in entries)
    title = axes.one_line(title, 60)
    numbers = {key: value for key in keys if isinstance(value := key[0], float) and not key[1:]}
    if len(numbers) == len(keys):
        return axes.numbered(title, numbers.values()), numbers
    names = [", ".join(map(word, key)) for key in keys]
    return axes.named(title, names), {key: float(place) for place, key in enumerate(keys)}


def _y_axis(lines: Sequence[Line], metric: Metric, unit: str, scale: str) -> Axis:
    """An interval widens it only so far, or one that is vast would flatten every line."""
    points = [point for line in lines for point in line.points]
    values = [point.y for point in points if point.y is not None]
    ends = [end for point in points for end in (point.low, point.high) if end is not None]
    if values and min(values) > 0:
        ends = [min(max(end, min(values) / 1.5), max(values) * 1.5) for end in ends]
    name = metric.title + (f" ({axes.one_line(unit, 20)})" if unit else "")
    title = ", ".join(filter(None, [name, _BETTER.get(metric.spec.direction)]))
    return axes.measured(title, values + ends, scale, zero=metric.spec.unit not in ("", "fraction"))
