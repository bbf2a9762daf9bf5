"""What evaluating a model on some batches adds up to. Tallies of shards merge by addition."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from benchsys.spec.model import Budget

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
    seconds: Sums = field(default_factory=Sums)
    latencies: Counter[int] = field(default_factory=Counter)
    peak_bytes: int = 0
    warmup_seconds: float = 0.0
    epoch: float | None = None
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

    def add_latency(self, seconds: float) -> None:
        self.latencies[round(_BINS_PER_E * math.log(seconds))] += 1

    def latency(self, share: float) -> float:
        """The time within which this share of the batches was done."""
        left = share * self.latencies.total()
        for position, count in sorted(self.latencies.items()):
            if (left := left - count) <= 0:
                return math.exp(position / _BINS_PER_E)
        raise ValueError("no batch was timed")


def merged(shards: Sequence[Tally]) -> Tally:
    first = next((shard for shard in shards if shard.samples), shards[0])
    total = Tally(epoch=first.epoch, ran=first.ran, fallback=first.fallback, budget=first.budget)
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
