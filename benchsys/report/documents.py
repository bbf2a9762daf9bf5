"""Results as JSON."""

import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from benchsys.report import roofline, summary_lines
from benchsys.report.summaries import summaries
from benchsys.spec.case import Case
from benchsys.spec.result import Outcome, Result, Run

SCHEMA_VERSION = 1


def case_fields(case: Case) -> dict[str, Any]:
    names = ("job", "impl", "kind", "dtype", "params", "shapes", "device", "threads", "file")
    fields = {name: getattr(case, name) for name in names}
    return {"case_id": case.id, **fields, "random": case.choices is not None}


def result_fields(result: Result) -> dict[str, Any]:
    return {
        "id": result.id,
        **case_fields(result.case),
        "hardware": result.hardware,
        "node": result.node,
        "seed": result.seed,
        "status": result.status.value,
        "known": bool(result.excuse),
        "known_reason": result.excuse or result.case.known or None,
        "now_passes": result.now_passes,
        "refused": result.refused,
        "message": result.message,
        "metrics": result.metrics,
        "intervals": result.intervals,
        "samples": result.samples,
        "roofline": roofline.fields(result),
        "baseline": result.case.baseline,
        "ran": result.ran,
        "fallback": result.fallback,
        "tried": result.tried,
        "notes": result.notes,
        "power": result.power,
        "blind": result.blind,
        "shrunk": result.shrunk and asdict(result.shrunk),
        "attempts": [asdict(attempt) for attempt in result.attempts],
        "disagreement": result.disagreement,
        "log": result.log,
    }


def run_fields(run: Run) -> dict[str, Any]:
    names = ("id", "project", "kind", "suite", "seed", "state", "planned", "branch", "dirty")
    return {name: getattr(run, name) for name in names} | {
        "commit": run.commit and run.commit.sha,
        "started": run.started.isoformat(),
        "finished": run.finished and run.finished.isoformat(),
    }


def print_outcome(outcome: Outcome) -> None:
    about = {"run": run_fields(outcome.run), "nodes": outcome.nodes, "problems": outcome.problems}
    about |= summary_lines.fields(summaries(outcome.results))
    print_document("results", map(result_fields, outcome.results), seed=outcome.run.seed, **about)


def print_document(name: str, rows: Iterable[dict[str, Any]], **fields: Any) -> None:
    """One object, with a row to a line, so that a large run is never held as text."""
    sys.stdout.write(json.dumps({"schema_version": SCHEMA_VERSION, **fields, name: []})[:-2])
    for position, row in enumerate(rows):
        sys.stdout.write(("," if position else "") + "\n" + json.dumps(row, allow_nan=False))
    sys.stdout.write("\n]}\n")
