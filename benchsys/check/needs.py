"""The arithmetic that an oracle's results need, and the parts of its inputs that they touch."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from benchsys.check.dataflow import Dataflow, Flops
from benchsys.check.float8 import held
from benchsys.check.liveness import Mask, both, fraction, in_lines, negated
from benchsys.check.oracle import evaluate
from benchsys.check.pieces import Axis, Parts
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem

_LINE_BYTES = 32  # a GPU's sector, and half of a CPU's cache line


class Touched(NamedTuple):
    """Fractions of one input."""

    read: float = 1.0
    written: float = 0.0
    updated: float = 0.0
    least: float = 0.0
    """What an implementation is certain to move, even one that packs it beforehand."""


@dataclass(frozen=True)
class Needs:
    flops: Flops = field(default_factory=Flops)
    inputs: tuple[Touched, ...] = ()
    """Empty if nothing is known of them."""
    views: Set[str] = frozenset()
    """The outputs that are inputs, or views of them."""
    linear: bool = False


class _Run(NamedTuple):
    flow: Dataflow
    read: list[Mask]
    changed: list[Mask]
    views: set[str]


def needs_of(problem: Problem, probe: Probe, axis: Axis | None = None) -> Needs:
    """With an axis, the oracle runs in pieces. They differ only if indices or masks steer them."""
    if problem.brief or problem.only:  # a drawn case is not timed
        return Needs()
    if axis is None:
        return _summed(probe, [_run(problem, probe)], (), 1.0)
    steered = not all(x.is_floating_point() for x in probe.inputs)
    parts, pieces = Parts(probe, axis), axis.pieces()[: None if steered else 1]
    runs = (_run(problem, parts[piece]) for piece in pieces)
    return _summed(probe, runs, axis.inputs, axis.length / sum(map(len, pieces)))


def _run(problem: Problem, probe: Probe) -> _Run:
    flow = Dataflow(list(problem.differentiated.values()))
    found, states = evaluate(problem, probe, flow, backward=False), problem.states
    changed: list[Mask] = [False] * len(probe.inputs)
    views, inputs = set[str](), {view.buffer for view in flow.inputs}
    for name, y in found.computed.items():
        if (position := states.get(name)) is not None:
            changed[position] = found.results[name] != held(probe.inputs[position])
            flow.view(y).need(changed[position])
        elif (view := flow.view(y)).buffer in inputs:
            views.add(name)
        else:
            view.need()
    flow.follow_back()
    if not flow.followed:
        flops = flow.flops.written
        flow.flops = Flops(flops, flops, backward=2 * flops)
        flow.reads_all = flow.linear = False
        return _Run(flow, [True] * len(changed), changed, views)
    if not flow.multiplies_all:
        flow.flops.least = flow.flops.least_backward = 0.0
    return _Run(flow, [view.live() for view in flow.inputs], changed, views)


def _summed(probe: Probe, runs: Iterable[_Run], cut: Iterable[int], scale: float) -> Needs:
    """`cut` has the inputs of which each run had another part. The runs share the others."""
    flops, certain, linear, views = Flops(), True, True, set[str]()
    parts: dict[int, list[Touched]] = {position: [] for position in cut}
    shared: dict[int, tuple[Mask, Mask]] = {}
    for run in runs:
        for name, count in vars(run.flow.flops).items():
            vars(flops)[name] += count * scale
        certain, linear = certain and run.flow.reads_all, linear and run.flow.linear
        views |= run.views
        for position, (read, changed) in enumerate(zip(run.read, run.changed, strict=True)):
            if position in parts:
                parts[position].append(_touched(read, changed, probe.inputs[position].itemsize))
            else:
                before = shared.get(position, (False, False))
                shared[position] = _either(before[0], read), _either(before[1], changed)
    for position, masks in shared.items():
        parts[position] = [_touched(*masks, probe.inputs[position].itemsize)]
    inputs = []
    for position, x in enumerate(probe.inputs):
        mean = Touched(*(sum(own) / len(own) for own in zip(*parts[position], strict=True)))
        # A sparse format holds no zeros, and integers may hold fewer bits than their dtype.
        dense = fraction(held(x) != 0) if x.is_floating_point() else 1 / 8
        inputs.append(mean._replace(least=mean.least * dense * certain))
    return Needs(flops, tuple(inputs), views, linear)


def _either(first: Mask, second: Mask) -> Mask:
    return negated(both(negated(first), negated(second)))


def _touched(read: Mask, changed: Mask, itemsize: int) -> Touched:
    least = fraction(_either(read, changed))
    read, changed = (in_lines(mask, max(_LINE_BYTES // itemsize, 1)) for mask in (read, changed))
    updated = fraction(both(read, changed))
    return Touched(fraction(read) - updated, fraction(changed) - updated, updated, least)
