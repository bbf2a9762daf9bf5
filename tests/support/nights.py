"""A history written night by night, without running anything."""

from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

from benchsys.pipeline.options import Options
from benchsys.revisions.git import Repository
from benchsys.settings import find_project
from benchsys.spec.alert import State
from benchsys.spec.case import Case
from benchsys.spec.result import Result, Run, Status
from benchsys.store import alerts, writing
from benchsys.store.database import Database
from benchsys.tracking.detection import detect


class Nights:
    def __init__(self, project, address=".benchsys/results.db"):
        self.project, self.database, self.count = project, Database(address, project.root), 0

    def add(self, jobs, commit=None, node="a", hardware="cpu", packages=None, case=None, **run):
        """A job's value is its seconds, its metrics, or its status."""
        self.count += 1
        known = Repository(self.project.root).commit(commit) if isinstance(commit, str) else commit
        origin = {"commit": known} if known else {}
        usual = {"suite": "quick", "options": asdict(Options(seed=1)), "state": "finished"}
        started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=self.count)
        run = Run(project="default", seed=1, started=started, **usual | origin | run)
        results = []
        for job, value in jobs.items():
            declared = replace(Case(file="jobs/job.py", job=job, impl="mine"), **case or {})
            result = Result(declared, Status.PASS, hardware=hardware, node=node)
            if isinstance(value, str):
                results.append(replace(result, status=Status(value), message="3 elements are off"))
            else:
                metrics = value if isinstance(value, dict) else {"seconds": value}
                results.append(replace(result, metrics=metrics))
        number = writing.begin_run(self.database, run)
        nodes = {node: {"packages": packages or {"torch": "2.12"}}}
        writing.store(self.database, writing.Batch(run.uid, results, nodes))
        return number

    def extend(self, **series):
        return [
            self.add(dict(zip(series, night, strict=True)))
            for night in zip(*series.values(), strict=True)
        ]

    def detect(self):
        return detect(find_project(self.project.root), self.database)

    def alerts(self):
        """After detecting: each one's state, and its jobs."""
        self.detect()
        found = sorted(alerts.load(self.database, "default"), key=lambda alert: alert.id)
        return [(a.state.value, sorted({c.benchmark.case.job for c in a.changes})) for a in found]

    def triage(self, number, state):
        alerts.triage(self.database, "default", [number], State(state), None)
