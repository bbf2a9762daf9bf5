"""The list of comparisons, and one comparison."""

import itertools
from collections.abc import Sequence
from typing import Any

from flask import Response

from benchsys.report import verdicts
from benchsys.report.comparison import comparison_fields, row_fields
from benchsys.spec.comparison import Row
from benchsys.store.browse import comparisons, runs, series
from benchsys.store.browse.series import Point, Series, Stretch

from .. import query, site
from ..matrices import costs_of
from ..rows import asked_filter, linked, threshold
from .series import point_fields

_PURPOSES = {
    "asked": ("pull request", "compare"),
    "nightly": ("screen", "unfinished screen", "confirm", "bisect"),
    "all": None,
}
_LISTED, _ROWS_PER_PAGE, _POINTS = 20, 40, 50
_CHARTED = 500  # rows of a report that get their history; the gravest come first


def comparison_list() -> Response:
    shown = query.choice("purpose", _PURPOSES) or "asked"
    window = query.window(_LISTED)
    page = comparisons.listed(site.database(), site.enter(), _PURPOSES[shown], window)
    return site.respond(
        "comparison_list.html",
        lambda: {**site.paging_fields(page), "comparisons": list(map(_fields, page.items))},
        page=page,
        shown=shown,
    )


def _fields(found: comparisons.Counted) -> dict[str, Any]:
    return comparison_fields(found) | {"purpose": found.purpose, "tally": verdicts.tally(found)}


def _histories(rows: Sequence[Row]) -> list[tuple[Series | None, list[Point]]]:
    database = site.database()
    results = [(row.base or row.result).id for row in rows]  # a renamed job's past is the base's
    owners = runs.owners(database, [number for number in results if number])
    benchmarks = [owners[number][1] for number in results]
    every = series.of_benchmarks(database, set(benchmarks))
    named, main = {(one.benchmark.id, one.metric): one for one in every}, series.main_ones(every)
    shown = [
        named.get((number, row.metric)) if row.metric else main.get(number)
        for number, row in zip(benchmarks, rows, strict=True)
    ]
    stretches = [
        Stretch(number, one.id if one else None, _POINTS)
        for number, one in zip(benchmarks, shown, strict=True)
    ]
    return list(zip(shown, series.histories(database, stretches), strict=True))


def comparison(number: int) -> Response:
    found = comparisons.one(site.database(), number)
    site.enter(found.head.project)
    shown, text = asked_filter(), query.text("q")
    window = query.window(None if site.site().standalone else _ROWS_PER_PAGE)
    page = comparisons.rows(site.database(), number, shown.words, text, window, linked("row"))
    charted = _histories([row for _, row in page.items[:_CHARTED]])
    pairs = itertools.zip_longest(page.items, charted, fillvalue=(None, None))
    rows: list[Any] = [(*row, *history) for row, history in pairs]
    return site.respond(
        "comparison.html",
        lambda: {
            **_fields(found),
            **site.paging_fields(page),
            "results": [
                row_fields(row)
                | {"command": verdicts.command(row, found), "series_id": one and one.id}
                | {"history": list(map(point_fields, points or ()))}
                for _, row, one, points in rows
            ],
        },
        comparison=found,
        page=page,
        rows=rows,
        shown=shown,
        threshold=threshold,
        costs_of=costs_of,
        text=text,
    )
