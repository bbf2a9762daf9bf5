"""A store with a row in every table."""

import base64
import gzip
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import insert, select

from benchsys.spec.case import Case
from benchsys.spec.result import Commit, Result, Run, Status
from benchsys.store import tables
from benchsys.store.writing import Batch, begin_run, store

START = datetime(2024, 5, 1, 12, 0, 0, 123456, UTC)
NASTY = "=cmd|' /C calc'!A0; \"x\",\r\n%s :y \\N \U0001f600"
CASE = Case(file="jobs/a.py", job="relu", impl="mine", params={"n": 3}, shapes=[[3]], timer="event")
RESULT = Result(
    CASE,
    Status.PASS,
    metrics={"seconds": 0.1 + 0.2, "speedup": 2.0},
    intervals={"seconds": (0.25, 0.5)},
    samples={"seconds": [0.25, 0.3, 0.5]},
    log="it printed this",
    hardware="cpu A",
    node="one",
)
TRACE = gzip.compress(b'{"traceEvents": []}', mtime=0)
NODES = {"one": {"cpu": "cpu A", "packages": {"torch": "2.13.0"}}}


def sweep(database, day, *results, project="default", **fields):
    commit = Commit(f"{day:02}" * 20, None, NASTY, START + timedelta(day))
    fields |= {"started": START + timedelta(day), "commit": commit, "seed": 2**63 - 1}
    run_id = begin_run(database, run := Run(project=project, suite="quick", options={}, **fields))
    return run_id, store(database, Batch(run.uid, list(results), NODES, "finished"))


def fill(database, project="default", first_day=0):
    """Two nights, a comparison of them, and an alert that someone has looked at."""
    renamed = replace(RESULT, case=replace(CASE, former_names=("rectify",)))
    failed = Result(replace(CASE, job=NASTY, known="a bug"), Status.CRASH, NASTY, hardware="cpu A")
    slower = replace(RESULT, metrics={"seconds": 0.6, "speedup": 1.0})
    days = (first_day, first_day + 1)
    good, _ = sweep(database, days[0], renamed, failed, project=project)
    bad, _ = sweep(database, days[1], slower, project=project)
    sides = [sweep(database, day, RESULT, project=project, kind="comparison") for day in days]
    with database.transaction(write=True) as connection:

        def add(table, **row):
            return connection.execute(insert(table).values(row)).inserted_primary_key[0]

        for place, run in enumerate((good, bad)):
            connection.execute(
                tables.Run.__table__.update().filter_by(id=run).values(ordinal=place)
            )
        ours = select(tables.Series).join(tables.Benchmark).filter_by(project=project, job="relu")
        series = connection.execute(ours.where(tables.Series.metric == "seconds")).one()
        culprit = connection.scalar(select(tables.Run.commit_id).filter_by(id=bad))
        (base, (base_result,)), (head, (head_result,)) = sides
        comparison = add(tables.Comparison, purpose="confirm", base_run_id=base, head_run_id=head)
        results = {"base_result_id": base_result, "head_result_id": head_result}
        verdict = {"metric": "seconds", "verdict": "slower", "ratio": 2.0, "samples": [1.9, 2.1]}
        causes = [{"name": NASTY, "head_seconds": 0.3, "head_calls": 1}]
        verdict["details"] = {"explanation": {"causes": causes, "explained": True}}
        row = add(tables.Verdict, comparison_id=comparison, **results, **verdict)
        trace = base64.b64encode(TRACE).decode()
        add(tables.Profile, verdict_id=row, side="head", size=len(trace), trace=trace)
        about = {"project": project, "cause": f"step:{days[1]}", "details": {"why": NASTY}}
        links = {"culprit_commit_id": culprit, "comparison_id": comparison}
        alert = add(tables.Alert, state="accepted", opened_at=START, **about, **links)
        step = {"series_id": series.id, "before": 0.3, "after": 0.6}
        runs = {"before_run_id": good, "after_run_id": bad, "verdict_id": row}
        add(tables.Change, alert_id=alert, benchmark_id=series.benchmark_id, **step, **runs)
        add(tables.ChangePoint, run_id=bad, kind="step", **step)
        for _ in range(2):
            add(tables.AlertEvent, alert_id=alert, at=START, state=None, note=NASTY)
        add(tables.Calibration, node=project, hardware="cpu A", at=START, details={"cv": 0.01})
        if not first_day:
            known = {
                "repository": "https://example.invalid/r",
                "forge": "gitlab",
                "scanned": ["0f"],
            }
            add(tables.Project, name=project, **known)
            file = {"digest": "d", "file_name": "a.csv", "format": "csv", "imported_at": START}
            add(tables.Import, project=project, **file)
