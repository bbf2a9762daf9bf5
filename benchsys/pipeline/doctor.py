"""Measuring each node's noise, by comparing code with itself and with known slowdowns.

It also measures the limits of each hardware class again.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TypeVar

from benchsys.cluster.nodes import HardwareClass, Node
from benchsys.cluster.scheduler import Work
from benchsys.devices.cpu import CPU
from benchsys.devices.registry import DEVICES
from benchsys.errors import UnfinishedError
from benchsys.pipeline.discovery import discover_all
from benchsys.pipeline.on_worker import Checked, PointTask, check_point
from benchsys.pipeline.runner import AbandonedError, Runner, Steps
from benchsys.spec.case import Case
from benchsys.spec.comparison import HEAD
from benchsys.spec.diagnosis import Diagnosis, Trial
from benchsys.spec.loading import BUILTIN
from benchsys.spec.metrics import SECONDS
from benchsys.spec.request import Request
from benchsys.spec.roofline import LARGEST_WORKING_SET, Limits, LimitsKey
from benchsys.stats.sequential import StoppingRule
from benchsys.worker.discovery import observe
from benchsys.worker.limits import Wanted, measure_limits
from benchsys.worker.schedules import Timed

T = TypeVar("T")
_DTYPES = ("float64", "float32", "float16", "bfloat16", "float8", "int8")
_FILE = f"{BUILTIN}._calibration"
_TYPICAL_COMPARISONS = 40  # judged as strictly as one case in a comparison of twenty


def diagnose(runner: Runner, threshold: float) -> Iterator[Diagnosis]:
    listings = discover_all(runner.scheduler, [_FILE], Request())
    points = [
        _examine(runner, hardware, node, listings[hardware][_FILE].cases, threshold)
        for hardware, nodes in runner.active.classes.items()
        for node in nodes
    ]
    return _run(runner, points)


def limits_anew(
    runner: Runner, stored: Mapping[LimitsKey, Limits]
) -> Iterator[tuple[LimitsKey, Limits]]:
    """With one thread, and with each number that has been used."""
    points = [
        _limits(hardware, threads)
        for hardware, nodes in runner.active.classes.items()
        for threads in {1, *(key.threads for key in stored if key.hardware == hardware.name)}
        if any(node.cores >= threads for node in nodes)
    ]
    return _run(runner, points)


def _limits(hardware: HardwareClass, threads: int) -> Steps[list[tuple[LimitsKey, Limits]]]:
    device = DEVICES[hardware.device]
    case = Case(file=_FILE, job="limits", device=device.name, threads=threads)
    powers = (1 << n for n in range(LARGEST_WORKING_SET.bit_length()))
    sizes = {size for size in powers if size >= device.smallest_working_set(threads)}
    dtypes = {*_DTYPES, "tf32"} if device.has_tf32 else {*_DTYPES}
    (done,) = yield [Work(measure_limits, Wanted(case, dtypes, sizes), hardware, threads)]
    if not isinstance(done.value, Limits):
        raise UnfinishedError(f"cannot measure the limits of {hardware.name}: {done.value}")
    return [(LimitsKey(hardware.name, threads), done.value)]


def _run(runner: Runner, points: Sequence[Steps[list[T]]]) -> Iterator[T]:
    if not points:
        raise UnfinishedError(runner.active.placement.why_none(CPU.name))
    try:
        yield from runner.run(points)
    except AbandonedError as error:
        raise UnfinishedError(error.reason) from None


def _examine(
    runner: Runner, hardware: HardwareClass, node: Node, listed: Sequence[Case], threshold: float
) -> Steps[list[Diagnosis]]:
    (observed,) = yield [Work(observe, None, hardware, node.cores, node_id=node.id)]
    cases = [case for case in listed if case.device == hardware.device]
    plain = {case.job: case for case in cases if not case.params["extra"]}
    # A slowdown right at the threshold is caught half of the time at best, so it gets a lower one.
    rules = [
        StoppingRule(c.params["extra"] / 200 or threshold, _TYPICAL_COMPARISONS) for c in cases
    ]
    tasks = (
        PointTask((case,), (plain[case.job],), rules={case.impl: rule})
        for case, rule in zip(cases, rules, strict=True)
    )
    done = yield [Work(check_point, task, hardware, node_id=node.id) for task in tasks]
    trials = []
    for case, rule, part in zip(cases, rules, done, strict=True):
        checked: Checked = part.value
        timed = checked.timed or {}
        ratios = timed.get((HEAD, case.impl), Timed()).ratios.get(SECONDS)
        if part.node.id != node.id or not ratios:
            causes = [side[case.impl].message for side in checked.evidence.values()]
            causes += [
                own.failure.message if own.failure else "; ".join(own.notes)
                for own in timed.values()
            ]
            cause = next(filter(None, causes), "it left the cluster")
            raise UnfinishedError(f"cannot time the {case.job} workload on {node.name}: {cause}")
        found, injected = rule.judge(ratios), case.params["extra"] / 100
        trials.append(Trial(case.job, injected, **vars(found), rounds=len(ratios)))
    return [Diagnosis(node.name, hardware.name, trials, asdict(observed.value))]
