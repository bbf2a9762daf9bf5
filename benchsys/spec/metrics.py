"""The unit of each metric, and which way is better."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

CONTROL = "control_seconds"


class Direction(StrEnum):
    LOWER = "lower"
    HIGHER = "higher"
    NONE = "none"


@dataclass(frozen=True)
class Meaning:
    unit: str
    direction: Direction


_MEANINGS = {
    CONTROL: Meaning("s", Direction.NONE),
    "seconds": Meaning("s", Direction.LOWER),
    "speedup": Meaning("ratio", Direction.HIGHER),
    "gflops": Meaning("GFLOP/s", Direction.HIGHER),
    "gbytes_per_second": Meaning("GB/s", Direction.HIGHER),
    "memory_bytes": Meaning("B", Direction.LOWER),
    "samples_per_second": Meaning("1/s", Direction.HIGHER),
    "loss": Meaning("", Direction.LOWER),
    "accuracy": Meaning("fraction", Direction.HIGHER),
    "error_percent": Meaning("%", Direction.LOWER),
    "distance": Meaning("ratio", Direction.LOWER),
    "flipped": Meaning("count", Direction.LOWER),
    "samples": Meaning("count", Direction.NONE),
    "correct": Meaning("count", Direction.HIGHER),
    "error": Meaning("ratio", Direction.LOWER),
    "error_sigmas": Meaning("sigma", Direction.LOWER),
}


def meaning(metric: str, own: Iterable[tuple[str, str]] = ()) -> Meaning:
    """Decided by how the name ends: `backward_seconds` is measured like `seconds`."""
    declared = {name: Meaning("", Direction(direction)) for name, direction in own}
    for ending, found in (*declared.items(), *_MEANINGS.items()):
        if metric == ending or metric.endswith(f"_{ending}"):
            return found
    return Meaning("", Direction.NONE)
