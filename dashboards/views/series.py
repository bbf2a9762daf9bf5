"""The list of series, and the history of one."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from flask import Response, request

from benchsys.errors import UsageError
from benchsys.report import changes, verdicts
from benchsys.report.documents import case_fields
from benchsys.report.wording import LIBRARIES
from benchsys.spec.quantities import told_apart
from benchsys.store.browse import comparisons, nodes, runs
from benchsys.store.browse import series as stored
from benchsys.store.browse.series import Point, Series, Stretch

from .. import query, series_chart, series_view, site
from ..series_chart import Line

_PER_PAGE, _POINTS_LISTED, _POINTS_CHARTED = 50, 40, 1000
_LINES = 24  # the chart has no more ways to tell lines apart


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
    ends = runs.by_id(database, {points[-1].run_id for _, points in rows if points})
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
        ends=ends,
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
    log, comparison = query.choice("scale", ("linear", "log")) == "log", query.number("comparison")
    peers = {name: stored.peers(database, one, name) for name in ("impl", "hardware")}
    every = [one, *peers.get(overlay, ())]
    shown, zoom = every[:_LINES], (query.number("from"), query.number("to"))
    view = series_view.view_of(database, shown, last, query.number("run"), zoom)
    lines = [Line(s, _name(s, overlay), p) for s, p in zip(shown, view.histories, strict=True)]
    points = lines[0].points
    own = {point.environment_id for point in points if point.environment_id}
    environments = nodes.versions(database, own, LIBRARIES)
    hosts = {number: node for number, (node, _) in environments.items()}
    document: dict[str, Any] = {
        "runs": list(map(_stop_fields, view.stops)),
        "series": [
            series_fields(line.series) | {"points": list(map(point_fields, line.points))}
            for line in lines
        ],
        "changes": [_mark_fields(mark, one) for mark in stored.marks(database, one)],
        "versions": list(_upgrades(points, environments)),
        "alerts": [{"id": n, "state": s} for n, s in stored.alert_states(database, one).items()],
        "comparison": _compared(one, comparison) if comparison else None,
        "notices": view.notices,
    }
    for fields, point in zip(document["series"][0]["points"], points, strict=True):
        fields["node"] = hosts.get(point.environment_id)
    if comparison and not document["comparison"]:
        view.notices.append(f"Comparison {comparison} did not measure this series.")
    if len(every) > _LINES:
        view.notices.append(f"The chart has room for {_LINES} of the {len(every):,} lines.")
    return site.respond(
        "series.html",
        lambda: document,
        one=one,
        document=document,
        chart=lambda: series_chart.described(lines, view, document, hosts, log),
        points=points,
        siblings=stored.of_benchmarks(database, [one.benchmark.id]),
        peers=peers,
        left_out=[(other, _name(other, overlay)) for other in every[_LINES:]],
        overlay=overlay,
        last=last,
        extended=view.extended,
        log=log,
        told_apart=told_apart,
    )


def _name(one: Series, overlay: str) -> str:
    case = one.benchmark.case
    return (one.benchmark.hardware if overlay == "hardware" else case.impl) or case.job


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
    about = {"run": mark.run_id, "kind": mark.kind, "related": mark.related}
    return {**about, **levels, "alert": mark.alert_id}


def _upgrades(
    points: Sequence[Point], environments: dict[int | None, tuple[str, dict[str, str]]]
) -> Iterator[dict[str, Any]]:
    known = [(p.run_id, environments[p.environment_id][1]) for p in points if p.environment_id]
    for (_, old), (run, new) in itertools.pairwise(known):
        for name in LIBRARIES if old and new and old != new else ():
            if old.get(name) != new.get(name):
                yield {"run": run, "package": name, "before": old.get(name), "after": new.get(name)}


def _compared(one: Series, number: int) -> dict[str, Any] | None:
    """The head of a comparison, as a point beside the history."""
    comparison = comparisons.one(site.database(), number)
    if comparison.head.project != one.project:
        raise UsageError(f"comparison {number} belongs to another project")
    if (row := comparisons.row_of(site.database(), number, one.benchmark.id, one.metric)) is None:
        return None
    base, head = (side.metrics.get(one.metric) if side else None for side in (row.base, row.head))
    name = verdicts.side_name(comparison.head)
    return {"id": number, "name": name, "verdict": row.word, "base": base, "head": head}
