"""Measuring each node's noise, by comparing code with itself and with known slowdowns."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from benchsys.cluster.nodes import Lane, Node
from benchsys.cluster.scheduler import Scheduler, Work
from benchsys.errors import UnfinishedError
from benchsys.spec.case import Case
from benchsys.spec.diagnosis import Diagnosis, Trial
from benchsys.spec.loading import BUILTIN
from benchsys.spec.request import Request
from benchsys.stats.sequential import Plan
from benchsys.worker.duels import Pair, duel_kernels
from benchsys.worker.inquiries import observe
from benchsys.workflows.courses import AbandonedError, Course, follow
from benchsys.workflows.discovery import discover_all

_FILE = f"{BUILTIN}._calibration"
_TYPICAL_COMPARISONS = 40  # judged as strictly as one case in a comparison of twenty


def diagnose(scheduler: Scheduler, threshold: float) -> Iterator[Diagnosis]:
    listings = discover_all(scheduler, [_FILE], Request())
    courses = [
        _examine(scheduler, lane, node, listings[lane][_FILE].cases, threshold)
        for lane, nodes in scheduler.fleet.lanes.items()
        for node in nodes
    ]
    if not courses:
        raise UnfinishedError(scheduler.fleet.placement.why_none("cpu"))
    try:
        yield from (found for found in follow(scheduler, courses) if isinstance(found, Diagnosis))
    except AbandonedError as error:
        raise UnfinishedError(error.reason) from None


def _examine(
    scheduler: Scheduler, lane: Lane, node: Node, listed: Sequence[Case], threshold: float
) -> Course[list[Diagnosis]]:
    (observed,) = yield [Work(observe, None, lane, node.cores, node_id=node.id)]
    cases = [case for case in listed if case.device == lane.device]
    plain = {case.job: case for case in cases if not case.params["extra"]}
    # A slowdown right at the threshold is caught half of the time at best, so it gets a lower one.
    plans = [Plan(c.params["extra"] / 200 or threshold, _TYPICAL_COMPARISONS) for c in cases]
    here = scheduler.orders.workspace
    done = yield [
        Work(duel_kernels, (Pair(plain[case.job], case, plan),), lane, node_id=node.id, rival=here)
        for case, plan in zip(cases, plans, strict=True)
    ]
    trials = []
    for case, plan, part in zip(cases, plans, done, strict=True):
        ((base, head, ratios),) = part.value
        if part.node.id != node.id or not ratios:
            cause = head.message or base.message or "; ".join(head.notes) or "it left the cluster"
            raise UnfinishedError(f"cannot time the {case.job} workload on {node.name}: {cause}")
        found, injected = plan.judge(ratios["seconds"]), case.params["extra"] / 100
        trials.append(Trial(case.job, injected, **vars(found), rounds=len(ratios["seconds"])))
    return [Diagnosis(node.name, lane.hardware, trials, asdict(observed.value))]
