"""Storing comparisons, and reading them back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import insert, select

from benchsys.errors import NotStoredError
from benchsys.spec.comparison import BASE, HEAD, Comparison, Row, Verdict
from benchsys.spec.result import Result, Run
from benchsys.store import profiles, reading, tables, writing
from benchsys.store.database import Database

_FIGURES = ("metric", "threshold", "ratio", "low", "high")


def save(database: Database, comparison: Comparison) -> Comparison:
    """The same comparison, with its ids. All of it is stored, or nothing."""
    tried: list[Comparison] = []

    def attempt() -> Comparison:
        with database.atomic(), database.transaction() as connection:
            # A connection that breaks during the commit leaves open whether that took effect.
            earlier = select(tables.Comparison.id).where(
                tables.Comparison.id.in_([c.id for c in tried]),
                tables.Comparison.head_run_id == tables.Run.id,
                tables.Run.uid == comparison.head.uid,
            )
            if not tried or connection.scalar(earlier) is None:
                tried[:] = [_save(database, comparison)]
        return tried[0]

    return database.patiently(attempt, for_room=True)


def _save(database: Database, comparison: Comparison) -> Comparison:
    base, bases = _save_side(database, comparison, BASE)
    head, heads = _save_side(database, comparison, HEAD)
    rows = [
        replace(row, base=first, head=second)
        for row, first, second in zip(comparison.rows, bases, heads, strict=True)
    ]
    details: dict[str, object] = {"problems": comparison.problems, "strict": comparison.strict}
    if comparison.unaffected:  # an earlier release that shares the store refuses an unknown key
        details["unaffected"] = comparison.unaffected
    with database.transaction(write=True) as connection:
        values = {
            "purpose": comparison.purpose,
            "base_run_id": base.id,
            "head_run_id": head.id,
            "details": details,
        }
        number = connection.scalar(
            insert(tables.Comparison).returning(tables.Comparison.id), values
        )
        if rows:
            verdicts = [_verdict(row) | {"comparison_id": number} for row in rows]
            connection.execute(insert(tables.Verdict), verdicts)
            own = select(tables.Verdict.id).filter_by(comparison_id=number)
            ids = connection.scalars(own.order_by(tables.Verdict.id))
            rows = [replace(row, id=n) for row, n in zip(rows, ids, strict=True)]
            profiles.save(connection, head.project, rows)
    return replace(comparison, base=base, head=head, rows=rows, id=number)


def _save_side(
    database: Database, comparison: Comparison, side: str
) -> tuple[Run, list[Result | None]]:
    run: Run = getattr(comparison, side)
    by_row: list[Result | None] = [getattr(row, side) for row in comparison.rows]
    results = {(r.case.id, r.hardware): r for r in by_row if r}
    run = replace(run, id=writing.begin_run(database, run))
    batch = writing.Batch(run.uid, [*results.values()], comparison.nodes.get(side, {}), run.state)
    ids = dict(zip(results, writing.store(database, batch) or (), strict=True))
    return run, [r and replace(r, id=ids[r.case.id, r.hardware]) for r in by_row]


def _verdict(row: Row) -> dict[str, object]:
    return {name: getattr(row, name) for name in _FIGURES} | {
        "base_result_id": row.base and row.base.id,
        "head_result_id": row.head and row.head.id,
        "verdict": row.verdict.value,
        "samples": list(row.samples) or None,
        "details": {"message": row.message, "excuse": row.excuse} | profiles.details_of(row),
    }


def row_from(verdict: Any, results: Mapping[int | None, Result]) -> Row:
    return Row(
        results.get(verdict.base_result_id),
        results.get(verdict.head_result_id),
        Verdict(verdict.verdict),
        samples=tuple(verdict.samples or ()),
        **{name: getattr(verdict, name) for name in _FIGURES},
        message=verdict.details.get("message", ""),
        excuse=verdict.details.get("excuse", ""),
        explanation=profiles.explanation_in(verdict.details),
        id=verdict.id,
    )


def load(database: Database, project: str, number: int | None) -> Comparison:
    """The comparison with this id, or the project's latest."""
    query = select(tables.Comparison).order_by(tables.Comparison.id.desc()).limit(1)
    if number is None:
        query = query.join(tables.Run, tables.Run.id == tables.Comparison.head_run_id)
        query = query.where(tables.Run.project == project)
    else:
        query = query.where(tables.Comparison.id == min(number, reading.LARGEST_ID))
    with database.transaction() as connection:
        if (found := connection.execute(query).first()) is None:
            raise NotStoredError(f"{database.name} has no comparison {number or 'yet'}")
        own = select(tables.Verdict).filter_by(comparison_id=found.id).order_by(tables.Verdict.id)
        verdicts = connection.execute(own).all()
    runs = {BASE: found.base_run_id, HEAD: found.head_run_id}
    results = {r.id: r for run_id in runs.values() for r in reading.results(database, run_id)}
    return Comparison(
        base=reading.run(database, project, runs[BASE]),
        head=reading.run(database, project, runs[HEAD]),
        rows=[row_from(verdict, results) for verdict in verdicts],
        nodes={side: reading.nodes(database, run_id) for side, run_id in runs.items()},
        purpose=found.purpose,
        id=found.id,
        **found.details,
    )


def last_head(database: Database, project: str, purpose: str) -> str | None:
    """The head commit of the latest comparison made for this purpose."""
    query = (
        select(tables.Commit.sha)
        .join(tables.Run)
        .join(tables.Comparison, tables.Comparison.head_run_id == tables.Run.id)
        .where(tables.Run.project == project, tables.Comparison.purpose == purpose)
    )
    with database.transaction() as connection:
        return connection.scalar(query.order_by(tables.Comparison.id.desc()).limit(1))
