"""Measuring each node's noise, by comparing code with itself and with known slowdowns."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from benchsys.cluster.nodes import HardwareClass, Node
from benchsys.cluster.scheduler import Scheduler, Work
from benchsys.errors import UnfinishedError
from benchsys.pipeline.discovery import discover_all
from benchsys.pipeline.steps import AbandonedError, Steps, follow
from benchsys.spec.case import Case
from benchsys.spec.diagnosis import Diagnosis, Trial
from benchsys.spec.loading import BUILTIN
from benchsys.spec.request import Request
from benchsys.stats.sequential import StoppingRule
from benchsys.worker.discovery import observe
from benchsys.worker.duels import Pair, duel_kernels

_FILE = f"{BUILTIN}._calibration"
_TYPICAL_COMPARISONS = 40  # judged as strictly as one case in a comparison of twenty


def diagnose(scheduler: Scheduler, threshold: float) -> Iterator[Diagnosis]:
    listings = discover_all(scheduler, [_FILE], Request())
    points = [
        _examine(scheduler, hardware, node, listings[hardware][_FILE].cases, threshold)
        for hardware, nodes in scheduler.active.classes.items()
        for node in nodes
    ]
    if not points:
        raise UnfinishedError(scheduler.active.placement.why_none("cpu"))
    try:
        yield from (found for found in follow(scheduler, points) if isinstance(found, Diagnosis))
    except AbandonedError as error:
        raise UnfinishedError(error.reason) from None


def _examine(
    scheduler: Scheduler,
    hardware: HardwareClass,
    node: Node,
    listed: Sequence[Case],
    threshold: float,
) -> Steps[list[Diagnosis]]:
    (observed,) = yield [Work(observe, None, hardware, node.cores, node_id=node.id)]
    cases = [case for case in listed if case.device == hardware.device]
    plain = {case.job: case for case in cases if not case.params["extra"]}
    # A slowdown right at the threshold is caught half of the time at best, so it gets a lower one.
    rules = [
        StoppingRule(c.params["extra"] / 200 or threshold, _TYPICAL_COMPARISONS) for c in cases
    ]
    here = scheduler.settings.workspace
    done = yield [
        Work(
            duel_kernels,
            (Pair(plain[case.job], case, rule),),
            hardware,
            node_id=node.id,
            rival=here,
        )
        for case, rule in zip(cases, rules, strict=True)
    ]
    trials = []
    for case, rule, part in zip(cases, rules, done, strict=True):
        ((base, head, ratios),) = part.value
        if part.node.id != node.id or not ratios:
            cause = head.message or base.message or "; ".join(head.notes) or "it left the cluster"
            raise UnfinishedError(f"cannot time the {case.job} workload on {node.name}: {cause}")
        found, injected = rule.judge(ratios["seconds"]), case.params["extra"] / 100
        trials.append(Trial(case.job, injected, **vars(found), rounds=len(ratios["seconds"])))
    return [Diagnosis(node.name, hardware.name, trials, asdict(observed.value))]
