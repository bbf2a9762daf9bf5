"""Histories that are awkward to chart, written without running anything."""

from dataclasses import replace

from benchsys.spec.forge import Forge
from benchsys.spec.metrics import Direction, MetricSpec
from benchsys.spec.result import Result, Status
from benchsys.store import ordering

from support.dashboard import client_for, record
from support.stores import CASE, NODES

RUNS, STOPPED, SKIPPED, FAILED = 90, 40, 35, 20
"""Run ids. After `STOPPED`, the job `steps` no longer reports its metric `early`."""


def _result(job, impl="mine", unit="", **metrics):
    specs = {name: MetricSpec(unit, Direction.HIGHER) for name in metrics if name != "seconds"}
    case = replace(CASE, job=job, impl=impl)
    return Result(case, Status.PASS, metrics=metrics, specs=specs, hardware="cpu A", node="one")


def _night(run):
    seconds = (2.0 if run > 60 else 2e-6) * (1 + run / 1000)
    early = {"early": float(run)} if run <= STOPPED else {}
    steps = _result(
        "steps", seconds=seconds, signed=run - 50.0, zero=0.0, p=max(1e-4**run, 5e-324), **early
    )
    status = {SKIPPED: Status.SKIPPED, FAILED: Status.CRASH}.get(run)
    yield replace(steps, status=status, metrics={}, message="no tile") if status else steps
    yield _result("steps", "other", seconds=3 * seconds, signed=1.0)
    if run > RUNS - 2:
        yield _result("units", "bytes", "MB/s", speed=25_000.0 + run)
        yield _result("units", "items", "items/s", speed=7.0)
        yield _result("units", "more bytes", "MB/s", speed=20_000.0)
        for count in (11, 26):
            yield from (_result(f"of {count}", f"i{n}", seconds=n + 1.0) for n in range(count))


def fill(database):
    """Gives the path of each series, by job, implementation and metric."""
    with database.atomic():
        runs = [record(database, list(_night(run)), NODES).id for run in range(1, RUNS + 1)]
        ordering.save(database, "default", {}, {run: run - 1 for run in runs}, Forge())
        record(database, list(_night(1)), NODES, dirty=True)
    listed = client_for(database).get("/api/series?metric=*").json["series"]
    return {(one["job"], one["impl"], one["metric"]): f"/series/{one['id']}" for one in listed}
