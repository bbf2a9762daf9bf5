"""What evaluating a model on some batches adds up to. Tallies of shards merge by addition."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from benchsys.kinds.model.job import Budget
from benchsys.spec.metrics import Aggregation, MetricSpec
from benchsys.spec.result import Failure

_BINS_PER_E = 500  # latencies are counted in bins of 0.2 %, so memory does not grow with the data


class Sums(dict[str, float]):
    def __missing__(self, name: str) -> float:
        return 0.0

    def add(self, amounts: Mapping[str, float]) -> None:
        for name, amount in amounts.items():
            self[name] += amount


@dataclass
class Tally:
    samples: int = 0
    sums: Sums = field(default_factory=Sums)
    weights: Sums = field(default_factory=Sums)
    """A metric's mean is its sum over its weight."""
    specs: dict[str, MetricSpec] = field(default_factory=dict)
    losses: set[str] = field(default_factory=set)
    """Which of those metrics are losses."""
    classified: set[str] = field(default_factory=set)
    """The prefixes of the outputs that have an accuracy."""
    seconds: Sums = field(default_factory=Sums)
    latencies: Counter[int] = field(default_factory=Counter)
    peak_bytes: int = 0
    warmup_seconds: float = 0.0
    epoch: float | None = None
    notes: tuple[str, ...] = ()
    ran: tuple[str, ...] = ()
    fallback: bool = False
    budget: Budget | None = None
    unsteadiness: float = 0.0
    """The relative distance between two calls on one batch."""
    agreement: dict[str, Sums] = field(default_factory=lambda: defaultdict(Sums))
    """With the reference, by output: the squares `error` and `size`, and the counts `predictions`,
    `flipped`, `lost` and `gained`."""
    hits: dict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    """By accuracy metric, a bit for each prediction: whether it was right."""

    def add(self, metric: str, spec: MetricSpec, total: float, weight: float) -> None:
        self.sums[metric] += total
        self.weights[metric] += weight
        self.specs[metric] = spec

    def value(self, metric: str) -> float:
        mean = self.specs[metric].aggregation is Aggregation.MEAN
        return self.sums[metric] / max(self.weights[metric], 1) if mean else self.sums[metric]

    def add_latency(self, seconds: float) -> None:
        self.latencies[round(_BINS_PER_E * math.log(seconds))] += 1

    def latency(self, share: float) -> float:
        """The time within which this share of the batches was done."""
        left = share * self.latencies.total()
        for position, count in sorted(self.latencies.items()):
            if (left := left - count) <= 0:
                return math.exp(position / _BINS_PER_E)
        raise ValueError("no batch was timed")


Shards = Sequence[Mapping[str, Tally | Failure]]
"""What each shard found, by implementation."""


def merged(found: Shards, impl: str) -> Tally | Failure:
    parts = [shard[impl] for shard in found]
    if failure := next((part for part in parts if isinstance(part, Failure)), None):
        return failure
    shards = [part for part in parts if isinstance(part, Tally)]
    first = next((shard for shard in shards if shard.samples), shards[0])
    alike = ("specs", "losses", "classified", "epoch", "notes", "ran", "fallback", "budget")
    total = Tally(**{name: getattr(first, name) for name in alike})
    for shard in shards:
        total.samples += shard.samples
        total.sums.add(shard.sums)
        total.weights.add(shard.weights)
        total.seconds.add(shard.seconds)
        total.latencies.update(shard.latencies)
        for output, amounts in shard.agreement.items():
            total.agreement[output].add(amounts)
        for metric, bits in shard.hits.items():
            total.hits[metric] += bits
        for name in ("peak_bytes", "warmup_seconds", "unsteadiness"):
            setattr(total, name, max(getattr(total, name), getattr(shard, name)))
    return total
