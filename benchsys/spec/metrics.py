"""What a metric declares about itself."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum


class Direction(StrEnum):
    LOWER = "lower"
    HIGHER = "higher"
    NONE = "none"


class Aggregation(StrEnum):
    """How a result's one value comes about."""

    ONCE = "once"
    WORST = "worst"
    """The largest over all inputs."""
    MEAN = "mean"
    """Over the samples, however they were batched and sharded."""
    SUM = "sum"
    ROUNDS = "rounds"
    """An estimate with an interval, from one observation in each round."""
    BEFORE_ROUNDS = "before rounds"
    """Once, when a case is about to be timed."""
    COMPILATION = "compilation"
    """After the rounds, in processes of its own, for a case that uses `torch.compile`."""
    RATE = "rate"
    """The check gives the work of one call, and that is divided by the call's time."""


@dataclass(frozen=True)
class MetricSpec:
    unit: str = ""
    direction: Direction = Direction.NONE
    aggregation: Aggregation = Aggregation.ONCE
    watched: bool = False
    """Whether a change in its history raises an alert."""
    compared: bool = False
    """Whether a comparison calls a change in its one value `slower` or `faster`."""
    main: bool = False
    """Whether the dashboard lists its series without being asked."""
    threshold: float | None = None
    """The smallest relative change that counts, in place of the project's."""
    noise: float = 0.0
    floor: float = 0.0
    """The relative and the absolute change that equal runs may show."""
    speedup: str = ""
    """For a time, the metric that holds the baseline's time over it."""

    @property
    def timing(self) -> bool:
        """Whether it tells a speed, which a wrong result must not keep."""
        return self.unit in ("s", "1/s") or self.aggregation is Aggregation.RATE

    def least_change(self, before: float, threshold: float) -> float:
        """The smallest change that counts, in the metric's unit."""
        return max(max(self.threshold or threshold, self.noise) * abs(before), self.floor)


ACCURACY_THRESHOLD = 0.002
ROUNDING_NOISE = (
    2.0  # a worst element's error varies twofold with the seed alone, so it must triple
)

SECONDS, SPEEDUP, CONTROL = "seconds", "speedup", "control_seconds"
END_TO_END = "end_to_end_seconds"
"""On a card, the time that the caller waits for one call. Its `seconds` leave the host out."""
COLD, WARM = "cold_compile_seconds", "warm_compile_seconds"
GRAPHS, GRAPH_BREAKS, RECOMPILATIONS = "graphs", "graph_breaks", "recompilations"
_COMPILE_TIME = MetricSpec(
    "s", Direction.LOWER, Aggregation.COMPILATION, watched=True, threshold=0.5, floor=0.1
)
_EVENTS = replace(_COMPILE_TIME, unit="count", threshold=1e-6, floor=0.5)  # each one counts
COMPILATION = {
    COLD: _COMPILE_TIME,
    WARM: _COMPILE_TIME,
    GRAPHS: MetricSpec("count", Direction.NONE, Aggregation.COMPILATION),
    GRAPH_BREAKS: _EVENTS,
    RECOMPILATIONS: _EVENTS,
}
TIMES = {
    SECONDS: MetricSpec(
        "s", Direction.LOWER, Aggregation.ROUNDS, watched=True, main=True, speedup=SPEEDUP
    ),
    SPEEDUP: MetricSpec("ratio", Direction.HIGHER, Aggregation.ROUNDS),
    CONTROL: MetricSpec("s", Direction.NONE, Aggregation.ROUNDS),
    **COMPILATION,
}
"""What the pipeline measures of every kind of job, through its `Timing` service."""
ALLOCATED = MetricSpec("B", Direction.LOWER, watched=True, compared=True, floor=64 << 10)
"""An allocator's peak. It is exact, but a scalar or an index tensor more is no finding."""


def plain_spec(unit: str, direction: Direction) -> MetricSpec:
    """For a metric of which nothing else is known, such as an imported one."""
    threshold = ACCURACY_THRESHOLD if unit == "fraction" else None
    return MetricSpec(unit, direction, watched=direction is not Direction.NONE, threshold=threshold)


def metric_name(metric: str | None) -> str:
    """As reports show it, and as a search finds it."""
    name = re.sub(r"(^|_)seconds$", r"\1time", metric or "").replace("end_to_end", "end-to-end")
    return name.removesuffix("_bytes").replace("_", " ")
