"""The list of series, and the history of one."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from flask import Response, request

from benchsys.errors import NotStoredError, UsageError
from benchsys.report import changes, numbers, verdicts
from benchsys.report.documents import case_fields
from benchsys.report.wording import LIBRARIES
from benchsys.spec.quantities import common_scale
from benchsys.store.browse import comparisons, nodes, runs
from benchsys.store.browse import series as stored
from benchsys.store.browse.series import Point, Series, Stretch

from .. import query, site

_PER_PAGE, _POINTS_LISTED, _POINTS_CHARTED = 50, 40, 1000


def series_fields(one: Series) -> dict[str, Any]:
    about = {name: getattr(one, name) for name in ("id", "metric", "unit", "direction")}
    case = {
        name: value for name, value in case_fields(one.benchmark.case).items() if name != "file"
    }
    return about | case | {"label": one.benchmark.case.label, "hardware": one.benchmark.hardware}


def point_fields(point: Point) -> dict[str, Any]:
    figures = {"value": point.value, "low": point.low, "high": point.high}
    outcome = {"status": point.status, "known": point.known, "message": point.message}
    return {"run": point.run_id, "result": point.result_id, **figures, **outcome}


def series_list() -> Response:
    database, project = site.database(), site.enter()
    text, metric = query.text("q"), query.text("metric")
    wanted = "" if metric == "*" else metric or None
    page, elsewhere, metrics = stored.search(
        database, project, text, wanted, query.window(_PER_PAGE)
    )
    stretches = [Stretch(one.benchmark.id, one.id, _POINTS_LISTED) for one in page.items]
    rows = list(zip(page.items, stored.histories(database, stretches), strict=True))
    return site.respond(
        "series_list.html",
        lambda: {
            **site.paging_fields(page),
            "metrics": metrics,
            "under_other_metrics": elsewhere,
            "series": [series_fields(s) | {"points": list(map(point_fields, p))} for s, p in rows],
        },
        page=page,
        rows=rows,
        text=text,
        metric=metric,
        metrics=metrics,
        elsewhere=elsewhere,
    )


def series(number: int) -> Response:
    database = site.database()
    one = stored.one(database, number)
    site.enter(one.project)
    overlay = query.choice("overlay", ("impl", "hardware"))
    last = None if request.args.get("last") == "all" else query.number("last") or _POINTS_CHARTED
    view = {name: query.number(name) for name in ("run", "from", "to")}
    view["log"] = query.choice("scale", ("linear", "log")) == "log"
    peers = {name: stored.peers(database, one, name) for name in ("impl", "hardware")}
    lines = [one, *peers.get(overlay, ())]
    histories = stored.histories(database, [Stretch(s.benchmark.id, s.id, last) for s in lines])
    places = [point.ordinal for points in histories for point in points]
    used = {point.run_id for points in histories for point in points}
    stops = runs.stops(database, one.project, min(places, default=0), max(places, default=-1))
    own = {point.environment_id for point in histories[0] if point.environment_id}
    environments = nodes.versions(database, own, LIBRARIES)
    document: dict[str, Any] = {
        "runs": [_stop_fields(stop) for stop in stops if stop.id in used],
        "series": [
            series_fields(line) | {"points": list(map(point_fields, points))}
            for line, points in zip(lines, histories, strict=True)
        ],
        "changes": [_mark_fields(mark, one) for mark in stored.marks(database, one)],
        "versions": list(_upgrades(histories[0], environments)),
        "alerts": [{"id": n, "state": s} for n, s in stored.alert_states(database, one).items()],
        "comparison": _compared(one, query.number("comparison")),
    }
    for fields, point in zip(document["series"][0]["points"], histories[0], strict=True):
        fields["node"] = environments.get(point.environment_id, (None,))[0]
    return site.respond(
        "series.html",
        lambda: document,
        one=one,
        document=document,
        chart=lambda: _chart(document, lines, histories, overlay) | view,
        points=histories[0],
        siblings=stored.of_benchmarks(database, [one.benchmark.id]),
        peers=peers,
        overlay=overlay,
        last=last,
        log=view["log"],
    )


def _stop_fields(stop: runs.Stop) -> dict[str, Any]:
    return {
        "id": stop.id,
        "started": stop.started.isoformat(),
        "commit": stop.sha,
        "subject": stop.subject,
        "committed": stop.committed_at and stop.committed_at.isoformat(),
        "url": site.commit_link(stop.sha),
    }


def _mark_fields(mark: stored.Mark, one: Series) -> dict[str, Any]:
    way = "" if mark.kind == "node" else changes.way_of(mark.before, mark.after, one.direction)
    size = changes.worded(mark.before, mark.after, one.unit, way).size
    levels = {"before": mark.before, "after": mark.after, "size": size, "way": way}
    return {"run": mark.run_id, "kind": mark.kind, **levels, "alert": mark.alert_id}


def _upgrades(
    points: Sequence[Point], environments: dict[int | None, tuple[str, dict[str, str]]]
) -> Iterator[dict[str, Any]]:
    known = [(p.run_id, environments[p.environment_id][1]) for p in points if p.environment_id]
    for (_, old), (run, new) in itertools.pairwise(known):
        for name in LIBRARIES if old and new and old != new else ():
            if old.get(name) != new.get(name):
                yield {"run": run, "package": name, "before": old.get(name), "after": new.get(name)}


def _compared(one: Series, number: int | None) -> dict[str, Any] | None:
    """The head of a comparison, as a point beside the history."""
    if number is None:
        return None
    comparison = comparisons.one(site.database(), number)
    if comparison.head.project != one.project:
        raise UsageError(f"comparison {number} belongs to another project")
    if (row := comparisons.row_of(site.database(), number, one.benchmark.id, one.metric)) is None:
        raise NotStoredError(f"comparison {number} did not measure this series")
    base, head = (side.metrics.get(one.metric) if side else None for side in (row.base, row.head))
    name = verdicts.side_name(comparison.head)
    return {"id": number, "name": name, "verdict": row.word, "base": base, "head": head}


def _chart(
    document: dict[str, Any], lines: list[Series], histories: list[list[Point]], overlay: str
) -> dict[str, Any]:
    """The document, with the texts that the script shows, worded here like every other."""
    unit = lines[0].unit

    def text(point: Point) -> str:
        if point.value is None:
            return point.status + (" (known)" if point.known else "")
        ends = (numbers.with_unit(end, unit) for end in (point.low, point.high) if end is not None)
        bounds = " to ".join(ends)
        return numbers.with_unit(point.value, unit) + (f" ({bounds})" if bounds else "")

    texts = [list(map(text, points)) for points in histories]
    names = [
        line.benchmark.hardware if overlay == "hardware" else line.benchmark.case.impl
        for line in lines
    ]
    labels = [name or line.benchmark.case.job for name, line in zip(names, lines, strict=True)]
    scales = [
        common_scale([point.value for point in points if point.value is not None], line.unit)
        for line, points in zip(lines, histories, strict=True)
    ]
    sides = {side: (document["comparison"] or {}).get(side) for side in ("base", "head")}
    compared = {side: numbers.with_unit(n, unit) for side, n in sides.items() if n is not None}
    shown = {"texts": texts, "names": labels, "scales": scales, "compared": compared}
    return document | shown | {"results": site.link("result", number=0)}
