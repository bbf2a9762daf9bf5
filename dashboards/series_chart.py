"""What static/history.js draws of a series: a panel for each unit, with every text worded here.

A run's place is its index among the runs that are shown.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from benchsys.report import alerts, changes
from benchsys.report.plots.axes import one_line
from benchsys.spec.quantities import Scale, common_scale, with_unit
from benchsys.store.browse.series import Point, Series

from . import site
from .series_view import View

_MARK_LENGTH = 28
_KINDS = {"drift": " (drift)", "node": " with its machine"}
_SIGNS = {changes.WORSE: "✕", changes.BETTER: "✓"}


class Line(NamedTuple):
    series: Series
    name: str
    points: Sequence[Point]


def described(
    lines: Sequence[Line],
    view: View,
    document: Mapping[str, Any],
    nodes: Mapping[Any, str],
    log: bool,
) -> dict[str, Any]:
    """The first panel holds the first line, with the document's marks and its comparison."""
    places = {run["id"]: place for place, run in enumerate(document["runs"])}
    panels: list[dict[str, Any]] = []
    for unit in dict.fromkeys(line.series.unit for line in lines):
        drawn: list[dict[str, Any]] = [
            {"number": number, "id": line.series.id, "name": line.name}
            | {"points": list(_points(line.points, unit, places, nodes))}
            for number, line in enumerate(lines)
            if line.series.unit == unit
        ]
        sides = [] if panels else _sides(document["comparison"], unit)
        marks = [] if panels else [_changes(document, places), _upgrades(document, places)]
        spots = itertools.chain(sides, *(line["points"] for line in drawn))
        values = [spot["value"] for spot in spots if spot["value"] is not None]
        axis = {"log": log and min(values, default=1) > 0, "scales": _scales(values, unit)}
        panels.append({"lines": drawn, "sides": sides, "marks": marks, **axis})
    shown = {"selected": view.selected, "first": view.first, "last": view.last}
    results = site.link("result", number=0)
    return {"runs": document["runs"], "panels": panels, **shown, "results": results}


def _scales(values: Collection[float], unit: str) -> list[Scale]:
    """The multiples of the unit among which a zoom may choose, the smallest first."""
    decades = {10.0 ** math.floor(math.log10(abs(value))) for value in values if value}
    return sorted(
        {common_scale([value], unit) for value in decades or [1.0]}, key=lambda one: one.size
    )


def _points(
    points: Sequence[Point], unit: str, places: Mapping[int, int], nodes: Mapping[Any, str]
) -> Iterator[dict[str, Any]]:
    # A failure has no value, so it goes where the line last was.
    level = next((point.value for point in points if point.value is not None), 0.0)
    for point in points:
        if point.value is None:
            text = point.status + " (known)" * point.known
            remark = ": " + point.message.partition("\n")[0]
        else:
            level = point.value
            ends = [with_unit(end, unit) for end in (point.low, point.high) if end is not None]
            text = with_unit(level, unit) + (f" ({' to '.join(ends)})" if ends else "")
            remark = f" on {nodes[point.environment_id]}" if point.environment_id in nodes else ""
        figures = {"value": point.value, "low": point.low, "high": point.high, "level": level}
        words = {"text": text, "remark": remark}
        yield {"place": places[point.run_id], "result": point.result_id, **figures, **words}


def _sides(compared: Mapping[str, Any] | None, unit: str) -> list[dict[str, Any]]:
    if compared is None:
        return []
    return [
        {"side": side, "name": name, "value": value, "text": with_unit(value, unit)}
        for side, name in (("base", "its base"), ("head", compared["name"]))
        if (value := compared[side]) is not None
    ]


def _changes(document: Mapping[str, Any], places: Mapping[int, int]) -> list[dict[str, Any]]:
    def mark(change: Mapping[str, Any]) -> dict[str, Any]:
        levels = change["before"], change["after"]
        worded = changes.worded(*levels, document["series"][0]["unit"], change["way"])
        kind = _KINDS.get(change["kind"], "")
        return {
            "place": places[change["run"]],
            "style": f"dashed {'plain' if change['kind'] == 'node' else worded.way or 'warn'}",
            "sign": ("▲" if levels[1] > levels[0] else "▼") + _SIGNS.get(worded.way, ""),
            "text": worded.brief + kind,
            "detail": f"{worded}{kind}" + f", {alerts.ON_AVERAGE}" * change["related"],
        }

    return [mark(change) for change in document["changes"] if change["run"] in places]


def _upgrades(document: Mapping[str, Any], places: Mapping[int, int]) -> list[dict[str, Any]]:
    def mark(run: int, versions: list[Mapping[str, Any]]) -> dict[str, Any]:
        text = f"{versions[0]['package']} {versions[0]['after'] or 'removed'}"
        detail = "\n".join(
            f"{one['package']} {one['before'] or 'absent'} to {one['after'] or 'absent'}"
            for one in versions
        )
        words = {"sign": "⚙", "text": one_line(text, _MARK_LENGTH), "detail": detail}
        return {"place": places[run], "style": "dotted plain", **words}

    by_run = itertools.groupby(document["versions"], lambda version: version["run"])
    return [mark(run, list(versions)) for run, versions in by_run]
