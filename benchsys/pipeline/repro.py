"""Replaying one case, here and without Ray."""

from dataclasses import replace
from pathlib import Path

from benchsys.cluster.local_pool import local_pool
from benchsys.cluster.scheduler import Abandoned, Done, Work
from benchsys.errors import UnfinishedError, UsageError
from benchsys.kinds.registry import KINDS
from benchsys.pipeline.discovery import discover_all
from benchsys.pipeline.on_worker import write_script
from benchsys.pipeline.plan import Plan, make_plan
from benchsys.pipeline.sweep import Sweep
from benchsys.spec.case import ID_LENGTH, Case, choices_in
from benchsys.spec.result import Outcome

_SHORTEST_PREFIX = 6


def replay(sweep: Sweep, case_id: str, script: Path | None) -> Outcome:
    with local_pool() as pool:
        sweep.connect(pool)
        plan = _plan_of(sweep, case_id)
        sweep.run = replace(sweep.run, planned=1)
        outcome = sweep.execute(plan, thorough=True)
        if script and plan.entries and any(result.status.failed for result in outcome.results):
            entry, failure = plan.entries[0], outcome.results[0]
            if not KINDS[failure.case.kind].writes_scripts:
                raise UsageError(f"no stand-alone script can be written for a {failure.case.kind}")
            work = Work(
                write_script, (failure, script.resolve()), entry.hardware, failure.case.threads
            )
            sweep.runner.scheduler.add(work)
            for event in sweep.runner.scheduler.drain():
                if isinstance(event, Abandoned) or (isinstance(event, Done) and event.value):
                    cause = event.reason if isinstance(event, Abandoned) else event.value
                    raise UnfinishedError(f"cannot write {script}: {cause}")
    return outcome


def _plan_of(sweep: Sweep, case_id: str) -> Plan:
    def wanted(case: Case) -> bool:
        by_prefix = _SHORTEST_PREFIX <= len(case_id) < ID_LENGTH and case.id.startswith(case_id)
        return by_prefix or case.id == case_id

    request = sweep.options.request(sweep.project.settings)
    request = replace(request, suite=None, random=0, choices=choices_in(case_id))
    plan = make_plan(
        discover_all(sweep.runner.scheduler, sweep.files, request), sweep.runner.active, wanted
    )
    broken = [result for result in plan.settled if result.case.is_file]
    plan.settled = [result for result in plan.settled if not result.case.is_file]
    if plan.size > 1:
        raise UsageError(f"{plan.size} cases start with {case_id}: give more of the id")
    if not plan.size:
        causes = [f"{result.case.file}: {result.message}" for result in broken]
        missing = (
            f"no case has the id {case_id}: name its job file after the id, and repeat any "
            "--set or --threads that it was run with"
        )
        raise UsageError("\n".join([*causes, missing]))
    return plan
