"""Sweeps whose results are stored as they arrive, resuming one, and storing a comparison."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from benchsys.cluster.connect import pool_at
from benchsys.cluster.pool import Pool
from benchsys.errors import UsageError
from benchsys.pipeline.options import Options
from benchsys.pipeline.runner import Observer
from benchsys.pipeline.sweep import Sweep
from benchsys.revisions.history import arrange
from benchsys.settings import Project
from benchsys.spec.comparison import Comparison
from benchsys.spec.result import Outcome, Result, Run
from benchsys.store import calibrations, comparisons, reading, writing
from benchsys.store.database import Database, UnavailableError
from benchsys.store.recorder import Recorder, deliver

_CHANGEABLE = ("nodes", "excluded_nodes", "labels", "timeout")


def spool_of(project: Project) -> Path:
    return project.root / ".benchsys" / "spool"


def options_of(run: Run) -> Options:
    if run.kind == "import":
        raise UsageError(
            f"run {run.id} was imported from {run.options['file']}, so benchsys cannot run it again"
        )
    return TypeAdapter(Options).validate_python(run.options)


def resumed(
    project: Project,
    database: Database,
    run_id: int | None,
    observer: Observer,
    changes: Mapping[str, Any],
) -> Sweep:
    """The sweep that finishes a stored run: by default, the latest."""
    deliver(database, spool_of(project))
    run = reading.run(database, project.settings.project, run_id)
    options = replace(options_of(run), suite=run.suite)
    if fixed := [
        k for k, v in changes.items() if k not in _CHANGEABLE and v != getattr(options, k)
    ]:
        raise UsageError(
            f"a resumed run keeps its own cases and seed: leave out {', '.join(fixed)}"
        )
    options = replace(options, **changes)
    sweep = Sweep(project, options, observer)
    sweep.resume(run)
    return sweep


def run_and_store(sweep: Sweep, database: Database, address: str | None) -> Outcome:
    with contextlib.ExitStack() as stack:
        return sweep_and_store(sweep, database, stack.enter_context(pool_at(address)), stack.close)


def sweep_and_store(
    sweep: Sweep, database: Database, pool: Pool, swept: Callable[[], None] = lambda: None
) -> Outcome:
    """`swept` is called when the pool is no longer needed, before any wait for the database."""
    project = sweep.project
    database.patiently(lambda: deliver(database, spool_of(project)))
    sweep.connect(pool, timed=True, withheld=database.secrets, stored=True)
    try:
        outcome, recorder = _recorded(sweep, database)
    finally:
        sweep.disconnect(pool)
    swept()
    try:
        recorder.wait(0.0 if outcome.run.state == "interrupted" else project.settings.db_wait)
        database.patiently(lambda: arrange(project, database))
    except UnavailableError as error:
        run = replace(outcome.run, state="incomplete")
        outcome = replace(outcome, run=run, problems=[*outcome.problems, str(error)])
    results = [
        replace(r, id=recorder.ids.get((r.case.id, r.hardware), r.id)) for r in outcome.results
    ]
    return replace(outcome, results=results)


def _recorded(sweep: Sweep, database: Database) -> tuple[Outcome, Recorder]:
    plan = sweep.plan()
    last_results = database.patiently(lambda: reading.last_results(database, sweep.run.project))
    compiled = database.patiently(lambda: reading.compile_times(database, sweep.run.project))
    sweep.limits |= (limits := database.patiently(lambda: calibrations.limits(database)))
    earlier = database.patiently(lambda: _begun(sweep, database, plan.size))
    recorder = Recorder(
        database,
        sweep.run.uid,
        spool_of(sweep.project),
        sweep.runner.active.facts,
        sweep.observer.warn,
    )
    state = "interrupted"
    try:
        outcome = sweep.execute(plan, earlier, last_results, recorder.add, compile_times=compiled)
        state = outcome.run.state
    finally:
        recorder.close(state)
    with contextlib.suppress(UnavailableError):  # the next run measures them again
        calibrations.save_limits(database, sweep.limits, limits)
    return outcome, recorder


def _begun(sweep: Sweep, database: Database, planned: int) -> list[Result]:
    """The results that the run has so far."""
    if sweep.run.id is None:
        sweep.run = replace(sweep.run, id=writing.begin_run(database, sweep.run))
        return []
    writing.reopen_run(database, sweep.run.id, planned)
    return reading.results(database, sweep.run.id)


def stored(database: Database, comparison: Comparison) -> Comparison:
    """A database that is away costs the record, and not the report."""
    try:
        return comparisons.save(database, comparison)
    except UnavailableError as error:
        problems, head = [*comparison.problems, f"not stored: {error}"], comparison.head
        head = replace(head, state="incomplete") if head.state == "finished" else head
        return replace(comparison, head=head, problems=problems)


def stored_outcome(database: Database, run: Run) -> Outcome:
    return Outcome(run, reading.results(database, run.id), reading.nodes(database, run.id))
