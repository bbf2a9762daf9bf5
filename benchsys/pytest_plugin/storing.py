"""Storing a session's timings as one run."""

import os
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import pytest

from benchsys.cluster.local_pool import local_pool
from benchsys.cluster.nodes import Node
from benchsys.errors import BenchsysError
from benchsys.kinds.pytest_tests.naming import IMPL, KIND
from benchsys.pipeline.options import Options
from benchsys.pipeline.runner import Runner
from benchsys.pipeline.stored import spool_of
from benchsys.pytest_plugin.job_files import as_usage_error
from benchsys.pytest_plugin.observer import Quiet
from benchsys.report.numbers import plural
from benchsys.revisions.history import arrange
from benchsys.revisions.provenance import provenance
from benchsys.settings import find_project
from benchsys.spec.case import IN_SESSION, Case
from benchsys.spec.job import DEFAULT_SUITES
from benchsys.spec.metrics import CONTROL, SECONDS, MetricSpec
from benchsys.spec.result import Result, Run, Status
from benchsys.store.database import Database
from benchsys.store.recorder import Recorder, deliver
from benchsys.store.writing import begin_run


class Destination:
    """Made before any test runs, so that a bad database or setting costs no work."""

    def __init__(self, config: pytest.Config, seed: int) -> None:
        start = config.invocation_params.dir
        given = config.option.benchsys_db or os.environ.get("BENCHSYS_DB")
        with as_usage_error():
            project = self._project = find_project(start)
            folder = start if given else project.root
            self._database = Database(given or project.settings.db, folder, True)
        config.add_cleanup(self._database.close)
        # Detection expects the same cases of runs that asked alike, and of no others.
        option = config.option
        asked = option.keyword, option.markexpr, *(option.deselect or ()), *(option.ignore or ())
        self._options = Options(seed=seed, paths=tuple(config.args), select=(*filter(None, asked),))
        self._run = Run(
            project=project.settings.project,
            suite=DEFAULT_SUITES[0],
            seed=seed,
            options={},
            **provenance(project.root),  # now, since a test may write into the working tree
        )

    def store(self, records: Sequence[Mapping[str, Any]], session: pytest.Session) -> str:
        """Returns what to tell the user."""
        if not records:
            return "nothing was stored, since no test used benchsys_timer"
        cut_short = session.shouldstop or session.shouldfail or session.config.getoption("lf", None)
        whole = not cut_short and session.exitstatus != pytest.ExitCode.INTERRUPTED
        try:
            number = self._write(records, "finished" if whole else "interrupted")
        except BenchsysError as error:
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR
            return f"not stored: {error}"
        return f"stored {plural(len(records), 'result')} as run {number} in {self._database.name}"

    def _write(self, records: Sequence[Mapping[str, Any]], state: str) -> int:
        project, database = self._project, self._database
        with local_pool() as pool:  # the same probe as a sweep's, so the same hardware classes
            runner = Runner(project, self._options, pool, Quiet())
        (node,) = runner.active.nodes.values()
        results = [runner.stamped(_result(record, node)) for record in records]
        options = replace(self._options, files=tuple(dict.fromkeys(r.case.file for r in results)))
        run = replace(self._run, options=asdict(options), planned=len(results))
        deliver(database, spool_of(project))
        number = begin_run(database, run)
        recorder = Recorder(database, run.uid, spool_of(project), runner.active.facts, Quiet().warn)
        for result in results:
            recorder.add(result)
        recorder.close(state)
        recorder.wait(project.settings.db_wait)
        arrange(project, database)
        return number


def _result(record: Mapping[str, Any], node: Node) -> Result:
    case = Case(impl=IMPL, kind=KIND, timer=IN_SESSION, **record["case"])
    times = {SECONDS: record["seconds"], CONTROL: record["control"]}
    medians = {name: statistics.median(seconds) for name, seconds in times.items() if seconds}
    return Result(
        case,
        Status(record["status"]),
        record["message"],
        metrics=record["numbers"] | medians,
        specs=dict.fromkeys(record["numbers"], MetricSpec()),
        samples={name: [median] for name, median in medians.items()},
        cause=record["cause"],
        duration=record["duration"],
        hardware=node.class_for(case.device).name,
        node=node.name,
    )
