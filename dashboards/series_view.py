"""The part of a history that an address asks for. Where it cannot be given, a notice says so."""

import bisect
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from benchsys.store.browse import runs
from benchsys.store.browse import series as stored
from benchsys.store.browse.series import Point, Series, Stretch
from benchsys.store.database import Database

_BEFORE = 20  # values that are shown before a run that is older than the range
_OUTSIDE = "is not in this project's history"
_ORDINAL = operator.attrgetter("ordinal")


@dataclass
class View:
    histories: list[list[Point]]
    stops: list[runs.Stop]
    """The runs in which any history has a point. The places below are indices of these."""
    selected: int
    first: int
    last: int
    extended: bool
    """Whether it goes back further than was asked, to reach a run that the address names."""
    notices: list[str] = field(default_factory=list)


def view_of(
    database: Database,
    lines: Sequence[Series],
    count: int | None,
    run: int | None,
    zoom: tuple[int | None, int | None],
) -> View:
    """The last `count` values of each line, with `run` selected, zoomed to the runs `zoom`."""
    named = [number for number in (run, *zoom) if number]
    ordinals = runs.in_history(database, lines[0].project, named)
    latest = stored.histories(database, [Stretch(s.benchmark.id, s.id, count) for s in lines])
    oldest = min(ordinals.values(), default=None)
    histories = [
        _back_to(database, line, oldest)
        if oldest is not None and len(points) == count and oldest < points[0].ordinal
        else points
        for line, points in zip(lines, latest, strict=True)
    ]
    used = {point.ordinal for points in histories for point in points}
    stops = runs.stops(database, lines[0].project, min(used, default=0), max(used, default=-1))
    stops = [stop for stop in stops if stop.ordinal in used]
    view = View(histories, stops, 0, 0, len(stops) - 1, extended=histories != latest)
    if view.extended:
        earliest = min(ordinals, key=ordinals.__getitem__)
        view.notices.append(
            f"Run {earliest} is before the last {count:,} values, so the chart goes further back."
        )
    if stops:
        _select(view, run, ordinals)
        _zoom(view, zoom, ordinals)
    return view


def _select(view: View, run: int | None, ordinals: Mapping[int, int]) -> None:
    """For want of the run, the series' last one before it."""
    shown = [stop.ordinal for stop in view.stops]
    own = [point.ordinal for point in view.histories[0]] or shown
    wanted = ordinals.get(run, own[-1]) if run else own[-1]
    nearest = wanted if wanted in shown else own[max(bisect.bisect(own, wanted) - 1, 0)]
    view.selected = shown.index(nearest)
    if run and run not in (point.run_id for point in view.histories[0]):
        why = "has no value in this series" if run in ordinals else _OUTSIDE
        other = view.stops[view.selected].id
        instead = "" if other == run else f", so the chart opens at run {other}"
        view.notices.append(f"Run {run} {why}{instead}.")


def _zoom(view: View, zoom: tuple[int | None, int | None], ordinals: Mapping[int, int]) -> None:
    if missing := [number for number in zoom if number and number not in ordinals]:
        view.notices.append(f"Run {missing[0]} {_OUTSIDE}, so the zoom is left out.")
        return
    ends = (ordinals[n] if n else end for n, end in zip(zoom, (-math.inf, math.inf), strict=True))
    start, stop = sorted(ends)
    if inside := [place for place, one in enumerate(view.stops) if start <= one.ordinal <= stop]:
        view.first, view.last = inside[0], inside[-1]
    else:
        view.notices.append("The runs to zoom to have no value here, so the zoom is left out.")


def _back_to(database: Database, line: Series, ordinal: int) -> list[Point]:
    (points,) = stored.histories(database, [Stretch(line.benchmark.id, line.id)])
    return points[max(bisect.bisect_left(points, ordinal, key=_ORDINAL) - _BEFORE, 0) :]
