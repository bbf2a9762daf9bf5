"""The unit of each metric, and which way is better."""

from dataclasses import dataclass
from enum import StrEnum


class Direction(StrEnum):
    LOWER = "lower"
    HIGHER = "higher"
    NONE = "none"


@dataclass(frozen=True)
class Meaning:
    unit: str
    direction: Direction


_MEANINGS = {
    "control_seconds": Meaning("s", Direction.NONE),
    "seconds": Meaning("s", Direction.LOWER),
    "speedup": Meaning("ratio", Direction.HIGHER),
    "gflops": Meaning("GFLOP/s", Direction.HIGHER),
    "gbytes_per_second": Meaning("GB/s", Direction.HIGHER),
    "memory_bytes": Meaning("B", Direction.LOWER),
    "error": Meaning("ratio", Direction.LOWER),
    "error_sigmas": Meaning("sigma", Direction.LOWER),
}


def meaning(metric: str) -> Meaning:
    """Decided by how the name ends: `backward_seconds` is measured like `seconds`."""
    for ending, found in _MEANINGS.items():
        if metric == ending or metric.endswith(f"_{ending}"):
            return found
    return Meaning("", Direction.NONE)
