"""The verdicts on the values of two runs that were not paired."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from benchsys.pipeline.matching import Match
from benchsys.spec.comparison import Verdict
from benchsys.spec.diff import DiffRow, Evidence
from benchsys.spec.metrics import CONTROL, Aggregation, Direction, MetricSpec
from benchsys.spec.result import Result
from benchsys.stats.unpaired import FEWEST_RUNS, Pair, Range, Side, ranges

Histories = Mapping[tuple[int | None, str], Sequence[float]]
"""By result id and metric."""
_CONTROL_MOVED = math.log(1.1)
_SINGLE = f"a single value, and under {FEWEST_RUNS} other runs to tell its noise"


def is_speed(spec: MetricSpec) -> bool:
    return spec.timing or spec.unit.endswith("/s")


@dataclass(frozen=True)
class Values:
    """One metric of a case that is right on both sides."""

    base: Result
    head: Result
    metric: str
    spec: MetricSpec
    threshold: float
    leading: bool
    """Whether it stands for the case's speed."""

    @property
    def both(self) -> tuple[float, float]:
        return self.base.metrics[self.metric], self.head.metrics[self.metric]

    @property
    def least_change(self) -> float:
        return self.spec.least_change(self.both[0], self.threshold)

    @property
    def changed(self) -> bool:
        return abs(self.both[1] - self.both[0]) > self.least_change

    @property
    def counted(self) -> bool:
        events = self.spec.aggregation is Aggregation.COMPILATION
        return not self.spec.timing and (self.spec.compared or events)

    @property
    def noisy(self) -> bool:
        """Whether it needs a range, and can have one."""
        return not self.counted and (min(self.both) > 0 or max(self.both) < 0)


def rows_for(
    measured: Sequence[Values], histories: Histories, every: Sequence[Match]
) -> Iterator[DiffRow]:
    """`every` has all the runs' cases, however few of them were chosen."""
    noisy, machines = [one for one in measured if one.noisy], _machine_ratios(every)
    controls = [_drift_of_control(one, machines) for one in noisy]
    pairs = [_pair(one, control, histories) for one, control in zip(noisy, controls, strict=True)]
    for one, control, found in zip(noisy, controls, ranges(pairs), strict=True):
        row = _row(one, found)
        if row.verdict is Verdict.INCONCLUSIVE and control and abs(control) > _CONTROL_MOVED:
            moved = f"the control workload's time moved by {math.expm1(control):+.0%}"
            row = replace(row, message=row.message or moved)
        yield row
    yield from (_row(one, None) for one in measured if not one.noisy)


def _control(base: Result, head: Result) -> float | None:
    old, new = (result.metrics.get(CONTROL, 0.0) for result in (base, head))
    return math.log(new) - math.log(old) if min(old, new) > 0 else None


def _machine_ratios(matches: Sequence[Match]) -> dict[tuple[str, str], float]:
    """Between two hardware classes the control differs by nature: by its median over the cases."""
    found = defaultdict(list)
    for base, head in matches:
        if base and head and (control := _control(base, head)) is not None:
            found[base.hardware, head.hardware].append(control)
    return {pair: statistics.median(own) for pair, own in found.items() if pair[0] != pair[1]}


def _drift_of_control(one: Values, machines: Mapping[tuple[str, str], float]) -> float | None:
    if not is_speed(one.spec) or (control := _control(one.base, one.head)) is None:
        return None
    return control - machines.get((one.base.hardware, one.head.hardware), 0.0)


def _pair(one: Values, control: float | None, histories: Histories) -> Pair:
    name, spec = one.metric, one.spec
    sign = 1 if spec.unit == "s" else -1

    def side(result: Result) -> Side:
        controls = [time**sign for time in histories.get((result.id, CONTROL), ()) if time > 0]
        own = result.samples.get(name, ()), result.intervals.get(name)
        found = Side(result.metrics[name], *own, histories.get((result.id, name), ()), controls)
        return found if found.value > 0 else found.negated()

    score = spec.aggregation is Aggregation.MEAN or spec.unit == "fraction"
    return Pair(side(one.base), side(one.head), not score, control and sign * control)


def _row(one: Values, found: Range | None) -> DiffRow:
    (old, new), direction = one.both, one.spec.direction
    ratio = new / old if old and 0 <= new / old < math.inf else None
    least = min(one.least_change / abs(old), 1e9) if old else None
    row = DiffRow(one.base, one.head, Verdict.INCONCLUSIVE, one.metric, ratio, threshold=least)
    if found:
        row = replace(row, low=found.low, high=found.high, evidence=found.evidence)
    if one.leading and ratio and old > 0:
        figures = [figure for figure in (ratio, row.low, row.high) if figure]
        value, *ends = figures if direction is Direction.HIGHER else [1 / x for x in figures]
        row = replace(row, speedup=(value, *sorted(ends)))
    if one.counted:
        row, sure, same = replace(row, evidence=Evidence.EXACT), True, not one.changed
    elif found:
        sure = not found.low <= 1 <= found.high
        same = max(1 - found.low, found.high - 1) <= (least or 0)
    elif one.noisy:
        return replace(row, message=_SINGLE)
    elif old != new:
        return replace(row, message="a change from, to or through 0 has no range to judge it by")
    else:
        sure, same = False, True
    if same:
        return replace(row, verdict=Verdict.SAME)
    if direction is Direction.NONE:
        return replace(row, message="neither way is known to be better")
    if sure and one.changed:
        worse = (new > old) == (direction is Direction.LOWER)
        return replace(row, verdict=Verdict.SLOWER if worse else Verdict.FASTER)
    return row
