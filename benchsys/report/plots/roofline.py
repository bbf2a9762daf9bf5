"""Calls under the hardware's limits.

Calls with matrix products or convolutions get the usual roofline. The others have no arithmetic
that is counted, and so get their rate of data against their size.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from benchsys.report import numbers
from benchsys.report.plots import axes, metrics, variables
from benchsys.report.plots.description import Choice, Kind, Line, Plot, Point, Style
from benchsys.report.plots.variables import Entry
from benchsys.report.roofline import share
from benchsys.spec.case import describe
from benchsys.spec.metrics import SECONDS
from benchsys.spec.quantities import common_scale
from benchsys.spec.result import Status
from benchsys.spec.roofline import Place

_GIGA, _MOST_SERIES = 1e9, 14


def plots(entries: Sequence[Entry], choice: Choice) -> Iterator[Plot]:
    """The entries share their hardware class, device, dtype and threads."""
    time = SECONDS if choice.metric in ("", metrics.TIME) else choice.metric
    groups: dict[str, list[tuple[Entry, Place]]] = defaultdict(list)
    for one in entries:
        place = one.result.roofline.get(time)
        if place and one.result.status.timed and min(place.bytes, place.seconds) > 0:
            groups[place.dtype if place.flops and place.peak else ""].append((one, place))
    shown = {id(one.result) for group in groups.values() for one, _ in group}
    for dtype, group in sorted(groups.items(), reverse=True):
        jobs = {one.result.case.job for one, _ in group}
        own = [one for one in entries if one.result.case.job in jobs]
        notes = metrics.notes(own, lambda result: id(result) in shown, _where)
        yield _plot(group, dtype, time, notes)


def _where(one: Entry) -> str:
    return f"{one.result.case.job} {describe(one.result.case.params)}".strip()


def _series(entries: Sequence[Entry]) -> list[str]:
    """For each entry the name of its series: as exact as the colours allow."""
    jobs, impls = [one.result.case.job for one in entries], [one.impl for one in entries]
    both = [f"{job} {impl}" for job, impl in zip(jobs, impls, strict=True)]
    if len(set(jobs)) == 1:
        return impls
    fitting = (names for names in (both, jobs, impls) if len(set(names)) <= _MOST_SERIES)
    return next(fitting, ["each case"] * len(entries))


def _plot(placed: Sequence[tuple[Entry, Place]], dtype: str, time: str, notes: list[str]) -> Plot:
    """`dtype` is that of the arithmetic, and empty if none is counted."""
    unit, size = common_scale([place.bytes for _, place in placed], "B")
    points, limits = defaultdict(list), {}
    for (one, place), series in zip(placed, _series([one for one, _ in placed]), strict=True):
        x, work = (place.intensity, place.flops) if dtype else (place.bytes / size, place.bytes)
        rate, limit = work / _GIGA / place.seconds, work / _GIGA / place.limit_seconds
        times = one.result.intervals.get(time, (0.0, 0.0))
        low, high = (work / _GIGA / end if min(times) > 0 else None for end in times[::-1])
        name = axes.one_line(f"{one.impl}, {_where(one)}", 100)
        done, most = (numbers.with_unit(n, "GFLOP/s" if dtype else "GB/s") for n in (rate, limit))
        text = f"{name}: {done}, {share(place)} of the {place.bound} limit"
        doubtful = place.flagged or one.result.status is Status.IMPRECISE
        points[series].append(Point(x, rate, low, high, text, one.result.id, doubtful))
        limits[x, limit] = Point(x, limit, text=f"the limit: {most}")
    lines = [
        Line(axes.one_line(series, 40), colour, Style.DOTS, own)
        for colour, (series, own) in enumerate(points.items())
    ]
    lines.append(Line("each call's limit", 0, Style.LIMITS, list(limits.values())))
    across = [x for x, _ in limits]
    if dtype:
        peak = max(place.peak for _, place in placed) / _GIGA
        bandwidths = sorted(place.bandwidth / _GIGA for _, place in placed)
        across += [peak / bandwidths[-1] / 2, peak / bandwidths[0] * 2]
        x_axis = axes.measured("arithmetic intensity (FLOP/B)", across, "log")
        lines += _roofs(peak, bandwidths, x_axis.range)
    else:
        x_axis = axes.measured(f"data moved ({unit})", across, "log")
    rates = [point.y for line in lines for point in line.points if point.y]
    y_axis = axes.measured(f"throughput ({'GFLOP/s' if dtype else 'GB/s'})", rates, "log")
    first = placed[0][0]
    words = f"threads={first.result.case.threads}"
    words += f", arithmetic in {dtype}" if dtype not in ("", first.result.case.dtype) else ""
    jobs = len({one.result.case.job for one, _ in placed})
    title = f"{jobs:,} jobs" if jobs > 1 else axes.one_line(first.result.case.job, 80)
    title += ": roofline" if dtype else ": memory roofline"
    title += "" if time == SECONDS else f" of {axes.one_line(time.removesuffix('_seconds'), 40)}"
    if flagged := [f"{one.impl}, {_where(one)}" for one, place in placed if place.flagged]:
        notes = [axes.one_line(f"Faster than the limit allows: {'; '.join(flagged)}"), *notes]
    subtitle = variables.subtitle(first, words, versioned=False)
    return Plot(Kind.ROOFLINE, title, subtitle, x_axis, y_axis, lines, notes=notes)


def _roofs(peak: float, bandwidths: Sequence[float], ends: tuple[float, float]) -> Iterator[Line]:
    """The bandwidth depends on the cache that a call fits in: these are the best and the worst."""
    for slower, bandwidth in enumerate(dict.fromkeys((bandwidths[-1], bandwidths[0]))):
        name = f"{numbers.with_unit(bandwidth, 'GB/s')}, {numbers.with_unit(peak, 'GFLOP/s')}"
        corners = (ends[0], peak / bandwidth, ends[1])
        yield Line(name, slower, Style.ROOF, [Point(x, min(x * bandwidth, peak)) for x in corners])
