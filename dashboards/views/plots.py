"""A run's plots: a few on its own page, and all of them on another."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from flask import Response
from markupsafe import Markup

from benchsys.report.plots import choosing
from benchsys.report.plots.description import Choice, Kind, Plot
from benchsys.spec.result import Result, Run
from benchsys.store.browse import jobs, runs

from .. import query, site

_PER_PAGE = 12
_PREVIEWED, _REPORTED = (4, 2), (24, 8)  # plots of jobs, and rooflines


@dataclass(frozen=True)
class Plots:
    shown: Sequence[Plot]
    left_out: int = 0
    fields: Callable[[Plot], dict[str, Any]] = asdict

    def svg(self, plot: Plot) -> Markup:
        """A report holds drawings, which are far smaller than the script that would draw them."""
        from benchsys.report.plots import images  # only a report needs matplotlib

        return Markup(images.inline_svg(plot))


def preview(run: Run, text: str, listed: Sequence[Result]) -> Plots:
    """Of the jobs on this page of the run."""
    if site.wants_json():
        return Plots([])
    batches = jobs.batches(site.database(), run, text, {result.id for result in listed})
    every = list(choosing.plots_of(batches, Choice()))
    plain, rooflines = _REPORTED if site.site().standalone else _PREVIEWED
    shown = [plot for plot in every if plot.kind is not Kind.ROOFLINE][:plain]
    shown += [plot for plot in every if plot.kind is Kind.ROOFLINE][:rooflines]
    return Plots(shown, len(every) - len(shown))


def run_plots(number: int) -> Response:
    run = runs.one(site.database(), number)
    site.enter(run.project)
    choice = Choice(
        kind=query.choice("kind", list(Kind)),
        scale=query.choice("scale", ("log", "linear")),
        **{name: query.text(name).strip() for name in ("metric", "x", "y")},
    )
    text, window, read = query.text("q"), query.window(_PER_PAGE), list[Result]()

    def batches() -> Iterator[list[Result]]:
        for batch in jobs.batches(site.database(), run, text):
            read.extend(batch)
            yield batch

    every = choosing.plots_of(batches(), choice)
    found = list(itertools.islice(every, window.start, window.start + _PER_PAGE + 1))
    shown, more = found[:_PER_PAGE], len(found) > _PER_PAGE
    why = "" if found else choosing.why_none(read, choice) if read else "no result matches"
    why = f"there is no page {window.number}" if why and window.number > 1 else why
    return site.respond(
        "plots.html",
        lambda: {
            "page": window.number,
            "more": more,
            "plots": [*map(asdict, shown)],
            "problem": why,
        },
        run=run,
        plots=Plots(shown),
        choice=choice,
        text=text,
        number=window.number,
        more=more,
        why=why,
        offered=choosing.offered(read),
    )
