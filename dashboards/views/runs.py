"""The list of runs, one run, and one result."""

import itertools
from collections.abc import Mapping
from typing import Any

from flask import Response

from benchsys.errors import NotStoredError
from benchsys.kinds.registry import KINDS, main_metrics
from benchsys.report import summary_lines, wording
from benchsys.report.columns import own_scores
from benchsys.report.documents import result_fields, run_fields
from benchsys.report.summaries import Summary, summaries
from benchsys.spec.result import Result, Run
from benchsys.store import reading
from benchsys.store.browse import runs, series
from benchsys.store.browse.series import Stretch

from .. import matrices, query, rows, site
from . import plots
from .series import point_fields, series_fields

_RUNS_PER_PAGE, _FAILURES_PER_PAGE, _RESULTS_PER_PAGE = 25, 25, 300
_SKIPS_PER_PAGE, _SKIP_REASONS, _POINTS = 50, 20, 40
_SUMMARISED = 1000  # a larger run is summarised on request, since that reads all its results


def progress_fields(run: Run, counts: Mapping[str, int]) -> dict[str, Any]:
    done = {"done": sum(counts.values()), "counts": counts, "tally": wording.tally_text(counts)}
    return run_fields(run) | done


def _repro(result: Result, run: Run) -> str:
    """Empty for what cannot be replayed."""
    replayable = not result.case.is_file and run.kind != "import"
    return wording.repro_command(result, run) if replayable else ""


def run_list() -> Response:
    page = runs.listed(site.database(), site.enter(), query.window(_RUNS_PER_PAGE))
    counts = reading.counts(site.database(), [run.id for run in page.items])
    return site.respond(
        "run_list.html",
        lambda: {
            **site.paging_fields(page),
            "runs": [progress_fields(run, counts[run.id]) for run in page.items],
        },
        page=page,
        counts=counts,
    )


def progress(number: int) -> Response:
    run = runs.one(site.database(), number)
    site.enter(run.project)
    return site.respond(
        "", lambda: progress_fields(run, reading.counts(site.database(), [number])[number])
    )


def _summarised(number: int, total: int) -> list[Summary] | None:
    asked = query.choice("summary", ["all"]) or site.site().standalone
    if not asked and (query.text("q") or total > _SUMMARISED):
        return None
    return summaries(reading.results(site.database(), number))


def run(number: int) -> Response:
    database, paged = site.database(), not site.site().standalone
    found = runs.one(database, number)
    site.enter(found.project)
    text, backward = query.text("q"), query.choice("pass", ("forward", "backward")) == "backward"
    counts, nodes = reading.counts(database, [number])[number], reading.nodes(database, number)
    window = query.window(_FAILURES_PER_PAGE if paged else None, "failures")
    status = query.choice("status", runs.FAILURE_WORDS)
    failures = runs.failures(database, found, text, window, status, rows.linked("result"))
    page = runs.measured(database, found, text, query.window(_RESULTS_PER_PAGE if paged else None))
    window = query.window(_SKIPS_PER_PAGE if paged else None, "skips")
    skipped = runs.skipped(database, found, text, window)
    summarised = _summarised(number, sum(counts.values()))
    return site.respond(
        "run.html",
        lambda: {
            "run": progress_fields(found, counts),
            "nodes": nodes,
            **({} if summarised is None else summary_lines.fields(summarised)),
            "failures": site.paging_fields(failures)
            | {
                "results": [
                    result_fields(r) | {"command": _repro(r, found)} for r in failures.items
                ]
            },
            "skipped": [
                {"reason": reason, "count": count}
                for reason, count in runs.skip_reasons(database, found, _SKIP_REASONS)
            ],
            "skips": site.paging_fields(skipped)
            | {"results": list(map(result_fields, skipped.items))},
            **site.paging_fields(page),
            "results": list(map(result_fields, page.items)),
        },
        run=found,
        counts=counts,
        nodes=nodes,
        failures=failures,
        page=page,
        status=status,
        skipped=skipped,
        reasons=itertools.groupby(skipped.items, lambda result: result.message),
        summarised=summarised,
        text=text,
        backward=backward,
        repro=_repro,
        matrices=matrices,
        plots=plots.preview(found, text, page.items),
        speedups=matrices.speedups(page.items),
        scored=matrices.scored(page.items),
        imported=[r for r in page.items if KINDS.get(r.case.kind) is None],
    )


def result(number: int) -> Response:
    database = site.database()
    if (owners := runs.owners(database, [number]).get(number)) is None:
        raise NotStoredError(f"there is no result {number}")
    (found,), of_run = runs.results(database, [number]), runs.one(database, owners[0])
    site.enter(of_run.project)
    own = series.of_benchmarks(database, [owners[1]])
    first = {*main_metrics(), *own_scores([found]), "loss"}
    own.sort(key=lambda one: one.metric not in first)
    stretches = [Stretch(one.benchmark.id, one.id, _POINTS) for one in own]
    shown = list(zip(own, series.histories(database, stretches), strict=True))
    return site.respond(
        "result.html",
        lambda: {
            "run": run_fields(of_run),
            "result": result_fields(found) | {"command": _repro(found, of_run)},
            "series": [series_fields(s) | {"points": list(map(point_fields, p))} for s, p in shown],
        },
        result=found,
        run=of_run,
        rows=shown,
        command=_repro(found, of_run),
    )
