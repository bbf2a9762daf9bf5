"""The steps of one point, whatever its kind, its device and its number of sides."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchsys.cluster.nodes import HardwareClass, Node
from benchsys.cluster.scheduler import Work
from benchsys.kinds.kind import Split
from benchsys.kinds.registry import spec_of
from benchsys.pipeline.on_worker import (
    Checked,
    Evidence,
    PointTask,
    check_point,
    join_point,
    time_point,
)
from benchsys.pipeline.runner import Runner, Steps
from benchsys.spec.causes import Explanation
from benchsys.spec.compilation import Compilation
from benchsys.spec.metrics import SECONDS, SPEEDUP, Aggregation, MetricSpec
from benchsys.spec.result import Result
from benchsys.stats.ratios import estimate
from benchsys.worker.messages import Workspace
from benchsys.worker.schedules import Key, Timed


@dataclass(frozen=True)
class Measured:
    """One case on one side."""

    result: Result
    shards: Sequence[Mapping[str, Any]] = ()
    """The evidence of its side, as its kind left it."""
    ratios: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """On the head of a comparison: by metric, its time over the base's in each round."""
    compilation: Compilation = field(default_factory=Compilation)
    explanations: Mapping[str, Explanation] = field(default_factory=dict)
    """By metric, for those that were profiled."""


def first_work(
    runner: Runner,
    hardware: HardwareClass,
    task: PointTask,
    workspaces: tuple[Workspace | None, Workspace | None],
    node: Node | None = None,
) -> Work:
    """The check of the whole point, which its kind may answer with a `Split`."""
    lead, nodes = task.head[0], runner.active.classes.get(hardware, ())
    widest = node.cores if node else max((n.cores for n in nodes), default=lead.threads)
    cores = max(lead.threads, min(lead.threads + lead.loaders, widest))
    slots = sum(n.slots(hardware.device, cores) for n in nodes)
    options = replace(task.options, wanted_shards=runner.options.shards, slots=slots)
    family = lead.job, lead.choices is None
    item = replace(task, options=options)
    return Work(check_point, item, hardware, cores, family, node.id if node else None, *workspaces)


def run_point(
    runner: Runner,
    hardware: HardwareClass,
    task: PointTask,
    workspaces: tuple[Workspace | None, Workspace | None] = (None, None),
    node: Node | None = None,
) -> Steps[dict[Key, Measured]]:
    """Check, judge and time. The `workspaces`, the head's and the base's, replace the runner's."""
    lead, work = task.head[0], first_work(runner, hardware, task, workspaces, node)
    done = yield [work]
    if isinstance(split := done[0].value, Split):
        done = yield [replace(work, item=part) for part in work.item.shards(split)]
    checked: list[Checked] = [part.value for part in done]

    evidence: Evidence = {side: [shard.evidence[side] for shard in checked] for side in task.sides}
    if any(map(task.kind.needs_joining, evidence.values())):
        done += yield [replace(work, function=join_point, item=(task, evidence))]
        evidence = done[-1].value
    results = {
        (side, case.impl): task.kind.judge(case, evidence[side], runner.timed)
        for side, cases in task.sides.items()
        for case in cases
    }
    timed, where = checked[0].timed, done[0]
    if timed is None and any(task.groups(results)):
        done += yield [replace(work, function=time_point, item=(task, results), cores=lead.threads)]
        timed, where = done[-1].value, done[-1] if task.base else where

    def measured(key: Key, own: Timed) -> Measured:
        result = replace(
            _summarised(results[key], own),
            duration=sum(part.seconds for part in done),
            node=where.node.name,
            hardware=hardware.name,
        )
        return Measured(result, evidence[key[0]], own.ratios, own.compilation, own.explanations)

    return {key: measured(key, (timed or {}).get(key, Timed())) for key in results}


def _summarised(result: Result, timed: Timed) -> Result:
    """With estimates, intervals and rates. A result that is not right keeps no time."""
    if timed.failure:
        result = replace(result, power={}, blind=(), while_timed=True, **vars(timed.failure))
    samples = timed.samples if result.status.timed else {}
    estimates = {name: estimate(values) for name, values in samples.items()}
    metrics, rates = {}, dict[str, float]()
    for name, value in (result.metrics | timed.metrics).items():
        spec = spec_of(result, name) or MetricSpec()
        if spec.aggregation is Aggregation.RATE:
            rates |= {name: value / estimates[SECONDS].value} if value and samples else {}
        elif timed.failure and spec.aggregation is Aggregation.WORST:
            continue  # the errors of the check that it passed
        elif result.status.timed or not spec.timing:
            metrics[name] = value
    metrics |= {name: found.value for name, found in estimates.items()} | rates
    if samples and result.case.impl == result.case.baseline:
        metrics[SPEEDUP] = 1.0
    metrics |= timed.compilation.metrics()
    return replace(
        result,
        metrics={name: value for name, value in metrics.items() if math.isfinite(value)},
        intervals={name: found.interval for name, found in estimates.items() if found.interval},
        samples=samples | timed.compilation.seconds,
        notes=(*result.notes, *timed.compilation.notes(), *timed.notes),
    )
