"""Two runs side by side."""

from flask import Response

from benchsys.errors import UsageError
from benchsys.pipeline.diff import Question, diff_runs
from benchsys.report import diff as words
from benchsys.spec.case import fingerprint
from benchsys.spec.diff import DiffRow
from benchsys.store.browse import runs, search

from .. import query, site
from ..matrices import costs_of
from ..rows import asked_filter, linked, threshold

_ROWS_PER_PAGE = 40


def _key(row: DiffRow) -> int:
    """A row is not stored, and a link to it must outlast a change of the filter."""
    sides = [result and result.id for result in (row.base, row.head)]
    return int(fingerprint(sides, row.metric or row.message)[:12], 16)


def diff() -> Response:
    database, ids = site.database(), (query.number("base"), query.number("head"))
    if not (ids[0] and ids[1]):
        raise UsageError("base and head must be the ids of two runs")
    base, head = runs.one(database, ids[0]), runs.one(database, ids[1])
    site.enter(head.project)
    shown, text = asked_filter(), query.text("q")
    question = Question(
        search.selects(text),
        site.site().settings.threshold,
        metrics=tuple(filter(None, [query.text("metric")])),
        hardware=(query.text("base_hardware"), query.text("head_hardware")),
    )
    found, window = diff_runs(database, base, head, question), query.window(_ROWS_PER_PAGE)
    rows = [row for row in words.by_importance(found) if row.word in shown.words]
    if wanted := linked("row"):
        window = window.holding(next((n for n, r in enumerate(rows) if _key(r) == wanted), None))
    page = window.page(rows[window.start : window.start + _ROWS_PER_PAGE], len(rows))
    return site.respond(
        "diff.html",
        lambda: {
            **words.diff_fields(found),
            **site.paging_fields(page),
            "results": list(map(words.row_fields, page.items)),
        },
        diff=found,
        words=words,
        page=page,
        shown=shown,
        key=_key,
        threshold=threshold,
        costs_of=costs_of,
        text=text,
    )
